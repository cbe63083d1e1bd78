# What `radarcore bench` runs.
score: pd
faults:
  - {corruption: radar-dropout, severities: [1, 3]}
  - {corruption: map-noise, severities: [0.01, 0.1]}
  - {corruption: pose-error, severities: [0.2, 0.5]}
