"""The commands that read and write data."""
