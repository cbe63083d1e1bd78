"""A spinning LiDAR in streets of boxes and cylinders, so that the true surfaces are known exactly."""
