"""How good is a radar or LiDAR detector, how fast, and at what fault must it stop being trusted?"""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that plugins register without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
