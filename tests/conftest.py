import os
from pathlib import Path

import pytest

os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    AWS_EC2_METADATA_DISABLED="true",
)
if "PYTEST_XDIST_WORKER" in os.environ:
    # Each process has one core to itself.
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("LENSFINDER_REAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LENSFINDER_REAL_DATA does not name a folder of real images")
    return Path(folder)
