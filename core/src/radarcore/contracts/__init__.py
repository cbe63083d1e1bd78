"""What the packages pass to each other.

Metres, seconds and radians; x forward, y left, z up. A box is `x y z length width height yaw`, at its centre.
"""
