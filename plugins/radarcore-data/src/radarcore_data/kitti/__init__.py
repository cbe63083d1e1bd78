"""The KITTI object benchmark (Geiger et al. 2012), whose layout View-of-Delft shares."""
