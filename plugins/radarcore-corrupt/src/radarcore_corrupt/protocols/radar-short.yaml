# What `radarcore bench` runs.
faults:
  - {corruption: position-noise, severities: [0.2, 0.5]}
  - {corruption: doppler-noise, severities: [0.5, 1.0]}
  - {corruption: point-dropout, severities: [0.2, 0.4]}
