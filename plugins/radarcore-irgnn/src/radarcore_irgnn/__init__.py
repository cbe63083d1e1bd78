"""IRGNN, the invariant radar graph detector, for radarcore."""
