# Tables 4 and 7 of the MGSF paper.
score: fg_f1
keep_graph: true
faults:
  - {corruption: rcs-noise, severities: [3, 10, 20]}
  - {corruption: position-noise, severities: [0.1, 0.2, 0.5, 1.0]}
  - {corruption: doppler-noise, severities: [0.5, 1.0, 2.0]}
  - {corruption: polar-jitter, severities: [0.2, 0.5, 1.0]}
  - {corruption: point-dropout, severities: [0.1, 0.2, 0.4]}
