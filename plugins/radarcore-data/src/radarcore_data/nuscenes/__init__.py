"""nuScenes (Caesar et al. 2020): its five radars or its LiDAR, without the devkit."""
