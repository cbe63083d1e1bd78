"""Multi-GSO spectral filtering (MGSF) of radar graphs."""
