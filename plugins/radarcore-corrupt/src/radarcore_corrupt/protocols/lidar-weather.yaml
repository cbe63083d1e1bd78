faults:
  - {corruption: fog, severities: [0.01, 0.03, 0.06]}
  - {corruption: rain, severities: [10, 50, 150]}
  - {corruption: snow, severities: [1, 2.5, 10]}
  - {corruption: missing-beams, severities: [0.25, 0.5, 0.75]}
  - {corruption: crosstalk, severities: [0.01, 0.03, 0.1]}
  - {corruption: motion-distortion, severities: [10, 20, 30]}
