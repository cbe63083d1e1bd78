"""What data holds (survey.py), and what looks wrong with it (checks.py)."""
