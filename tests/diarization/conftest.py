import pytest

from slid_batch.diarization.embedders import load_embedder
from tests.conversations import splice
from tests.diarization.references import detect
from tests.helpers import SAMPLE


@pytest.fixture(scope="session")
def embedder():
    return load_embedder()


@pytest.fixture(scope="session")
def voices():
    """The bundled sample's files by language, each of which has one speaker."""
    return {code: sorted((SAMPLE / code).glob("*.opus")) for code in ("en", "it", "fr", "ru")}


@pytest.fixture(scope="session")
def dialogue(voices):
    """A woman and a man on the telephone."""
    return splice({code: voices[code] for code in ("en", "it")}, 0, seconds=40)


@pytest.fixture(scope="session")
def dialogue_speech(dialogue):
    return detect(dialogue.samples)
