"""RadarScenes (Schumann et al. 2021) in its native layout, cut into frames as RadarGNN does."""
