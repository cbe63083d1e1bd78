# Sections 6.7 and 6.9 of the BGC paper.
faults:
  - {corruption: mixed-faults, severities: [1]}
  - {corruption: spherical-noise, severities: [0.15]}
