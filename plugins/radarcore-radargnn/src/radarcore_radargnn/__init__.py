"""The RadarGNN graph detector, which IRGNN and MGSF extend."""
