import numpy as np
import pytest
import soundfile

from tests.helpers import voice, write_voice
from tests.results import turn, verdict, write_results

ODD = "it/=SUM(A1) <script> é'$(x) |.wav"


@pytest.fixture
def lhotse():
    import lhotse  # It imports torch, which collecting the tests should not wait for.

    return lhotse


@pytest.fixture
def out(tmp_path):
    """A mono talk with overlap, a two-channel call, an oddly named file and two unusable ones."""
    corpus = tmp_path / "corpus"
    for seed, name in enumerate(("en/talk.wav", "en/silent.wav", "en/broken.wav")):
        write_voice(corpus / name, 20, seed)
    (corpus / "it").mkdir()
    call = np.column_stack([voice(6, seed, 8000) for seed in (4, 5)])
    soundfile.write(corpus / "it/talk.wav", call, 8000)
    soundfile.write(corpus / ODD, voice(3, 6, 44_100), 44_100)
    turns = [
        turn("en/talk.wav", 0, 12),
        turn("en/talk.wav", 11, 15, "S2", "de", 0.8),
        turn("en/talk.wav", 16, 17, "S1", None, 0.4),
        turn("it/talk.wav", 0, 4, "S1", "it", channel=0),
        turn("it/talk.wav", 3, 6, "S2", "it", channel=1),
        turn(ODD, 1, 3, "S1", "it"),
    ]
    speech = [turn("en/talk.wav", 0, 6.9), turn("en/talk.wav", 7.1, 15), *turns[2:]]
    measures = [
        ("en/talk.wav", None, 0, 30),
        ("it/talk.wav", 0, 0.02, 30),
        ("it/talk.wav", 1, 0, 5),
    ]
    columns = ("recording_id", "channel", "clipping", "snr_db")
    return write_results(
        corpus,
        tmp_path / "out",
        layout="{language}",
        statuses={"en/silent.wav": "no_speech", "en/broken.wav": "failed"},
        turns=turns,
        speech=speech,
        identify=[
            verdict("en/talk.wav", "en", 0.75),
            verdict("it/talk.wav", "it"),
            verdict(ODD, "de"),
        ],
        quality=[dict(zip(columns, row, strict=True)) for row in measures],
    )
