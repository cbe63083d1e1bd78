# Figures 5, 6 and 9 and table 3 of the RadarsBEV paper, and wrong poses.
score: pd
faults:
  - {corruption: radar-dropout, severities: [1, 2, 3, 4]}
  - {corruption: map-noise, severities: [0.01, 0.0316, 0.1, 0.316, 1]}  # an SNR of 20, 15, 10, 5 and 0 dB
  - {corruption: coarse-azimuth, severities: [2.3163, 4.6326, 9.2652]}
  - {corruption: map-interference, severities: [20, 40]}
  - {corruption: pose-error, severities: [0.2, 0.5]}
