"""An example plugin for radarcore."""
