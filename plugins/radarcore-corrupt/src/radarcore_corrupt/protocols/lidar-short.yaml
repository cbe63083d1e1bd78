# What `radarcore bench` runs.
faults:
  - {corruption: lidar-noise, severities: [0.05, 0.1]}
  - {corruption: lidar-outliers, severities: [0.05, 0.1]}
  - {corruption: lidar-dropping, severities: [0.4, 0.75]}
