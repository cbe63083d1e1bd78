from radarcore.testing import conformance_tests

test_conformance = conformance_tests(
    "mmdet3d", optional=["pointpillars", "second", "voxel-rcnn", "cbgs-second-multihead"]
)
