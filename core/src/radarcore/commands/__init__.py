"""The core's commands. Each returns a `Result`; `radarcore.cli` adds `--json` and prints it."""
