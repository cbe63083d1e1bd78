"""RadarsBEV: fusing the range-azimuth maps of any number of radars."""
