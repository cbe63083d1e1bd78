"""`radarcore bench --plugin bgc`: conditioners against known surfaces, with no detector."""
