# Table 1 of the BGC paper.
faults:
  - {corruption: lidar-dropping, severities: [0.25, 0.40, 0.50, 0.60, 0.75]}
  - {corruption: lidar-outliers, severities: [0.01, 0.03, 0.05, 0.10]}
  - {corruption: lidar-noise, severities: [0.01, 0.03, 0.05, 0.10]}
  - {corruption: yaw-drift, severities: [0.2, 0.5, 1.0]}
  - {corruption: translation-drift, severities: [0.2, 0.5, 1.0]}
