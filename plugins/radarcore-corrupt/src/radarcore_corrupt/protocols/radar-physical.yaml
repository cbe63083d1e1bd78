faults:
  - {corruption: multipath, severities: [0.1, 0.3, 0.6]}
  - {corruption: interference, severities: [5, 10, 20]}
  - {corruption: rain-attenuation, severities: [10, 50, 150]}
  - {corruption: doppler-aliasing, severities: [0.02, 0.1, 0.3]}
  - {corruption: ego-speed-error, severities: [0.25, 0.5, 1.0]}
  - {corruption: misalignment, severities: [1, 2, 5]}
  - {corruption: sensor-loss, severities: [1]}
