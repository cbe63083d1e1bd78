"""Figures and intervals, from the records of cells."""
