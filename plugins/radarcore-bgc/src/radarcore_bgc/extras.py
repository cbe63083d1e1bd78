"""Open3D, which only SOR, ROR and the 3-D view need."""

from types import ModuleType

from radarcore import InputError


def import_open3d(purpose: str) -> ModuleType:
    try:
        import open3d
    except (ImportError, OSError) as error:  # OSError: a system library such as libusb is missing
        raise InputError(f"{purpose} needs Open3D ({error}); pip install 'radarcore-bgc[open3d]'") from error
    return open3d
