"""Sensor faults, stress protocols and risk analysis for radarcore."""
