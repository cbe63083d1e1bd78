"""The commands `stress`, `corrupt` and `compare`."""
