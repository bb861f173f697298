import os
import signal
import uuid

import pytest
from hypothesis import settings

from tests.helpers import CORPORA

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
os.environ |= {"PYANNOTE_METRICS_ENABLED": "0"}
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
os.environ |= {"AWS_ACCESS_KEY_ID": "test-key-id-1234", "AWS_SECRET_ACCESS_KEY": "test/secret+5678"}

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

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


@pytest.fixture(scope="session")
def s3_server():
    import fsspec.config

    from tests.servers import S3

    server = S3()
    os.environ["AWS_ENDPOINT_URL"] = server.endpoint
    # This travels with each location, to workers that started before the server.
    fsspec.config.conf["s3"] = {"endpoint_url": server.endpoint}
    yield server
    server.close()


@pytest.fixture
def s3(s3_server):
    """The server, with a new `bucket` and a file system `fs`."""
    import fsspec

    s3_server.fault = lambda *_: None
    s3_server.fs = fsspec.filesystem("s3", use_listings_cache=False)
    s3_server.bucket = f"s3://{uuid.uuid4().hex}"
    s3_server.fs.mkdir(s3_server.bucket)
    s3_server.requests.clear()
    return s3_server
