from radarcore.testing import conformance_tests

test_conformance = conformance_tests(
    "ops", optional=["triton", "torch-cluster", "detectron2", "torch-scatter"]
)
