"""The detectors that mmdet3d lacks. Importing this registers their parts with it."""

from radarcore_mmdet3d.heads.multi_group import GroupHead, MultiGroupHead
from radarcore_mmdet3d.heads.refinement import VoxelRCNNHead
from radarcore_mmdet3d.heads.voxel_rcnn import VoxelRCNN

__all__ = ["GroupHead", "MultiGroupHead", "VoxelRCNN", "VoxelRCNNHead"]
