from radarcore import Register, hookimpl

RADARCORE_HOOKS = 1


@hookimpl
def register_models(register: Register) -> None:
    register("dbscan", "radarcore_dbscan.detector:DopplerDBSCAN", "Clusters of returns that move.")


@hookimpl
def register_gsos(register: Register) -> None:
    register("same-scan", "radarcore_dbscan.gso:SAME_SCAN", "Links returns of the same moment.")


@hookimpl
def register_corruptions(register: Register) -> None:
    register("doppler-notch", "radarcore_dbscan.fault:DOPPLER_NOTCH", "Slow returns read as static (m/s).")
