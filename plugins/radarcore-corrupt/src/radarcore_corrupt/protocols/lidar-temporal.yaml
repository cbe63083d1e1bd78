faults:
  - {corruption: dropped-frames, severities: [0.05, 0.1, 0.3]}
  - {corruption: stale-frames, severities: [0.05, 0.1, 0.3]}
  - {name: blackout, corruption: dropped-frames, severities: [1], burst: {frames: 3, every: 15}}
  - {name: crosstalk-burst, corruption: crosstalk, severities: [0.1, 0.3], burst: {frames: 3, every: 15}}
  - {corruption: range-bias, severities: [0.1, 0.2, 0.5]}
