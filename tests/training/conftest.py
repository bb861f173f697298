import pytest

import slid_batch
from tests.training.tables import planted, recordings_of, speakers, write_features


@pytest.fixture(scope="session")
def trained(tmp_path_factory, client):
    """Every kind of model, on languages that overlap a little: OUT, its rows and the summary."""
    recordings = recordings_of(speakers(de=20, es=20, it=20))
    values = planted(recordings, language=0.7)
    out = write_features(tmp_path_factory.mktemp("trained"), recordings, values, per_part=50)
    return out, recordings, values, slid_batch.train(out, client=client)
