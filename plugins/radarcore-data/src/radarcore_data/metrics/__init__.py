"""The official metrics, on the CPU and on any subset of frames."""
