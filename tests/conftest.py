import os

import pytest
from hypothesis import settings

from tests.helpers import CORPORA

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
os.environ |= {"PYANNOTE_METRICS_ENABLED": "0"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    if not CORPORA.is_dir():
        pytest.skip("needs real speech: set SLID_CORPORA to the folder of evaluation corpora")
    return CORPORA


@pytest.fixture(scope="session")
def client():
    from slid_batch.config.settings import ClusterSettings
    from slid_batch.engine.cluster import connect

    with connect(ClusterSettings(workers=2)) as client:
        yield client
