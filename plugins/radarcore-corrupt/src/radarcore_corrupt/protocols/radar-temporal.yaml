faults:
  - {corruption: dropped-frames, severities: [0.05, 0.1, 0.3]}
  - {corruption: stale-frames, severities: [0.05, 0.1, 0.3]}
  - {name: blackout, corruption: dropped-frames, severities: [1], burst: {frames: 3, every: 15}}
  - {name: interference-burst, corruption: interference, severities: [10, 20], burst: {frames: 3, every: 15}}
  - {corruption: sensor-skew, severities: [0.02, 0.05, 0.1]}
  - {corruption: range-bias, severities: [0.2, 0.5, 1.0]}
  - {corruption: doppler-bias, severities: [0.2, 0.5, 1.0]}
