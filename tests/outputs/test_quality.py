import numpy as np
import pytest
import soundfile

from slid_batch.config.settings import Settings
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.stage import Result, with_needs
from slid_batch.engine.store import Store
from slid_batch.outputs.trimming import cut_at_pauses
from slid_batch.speech.quality import measure_quality
from slid_batch.stages.quality import QualityStage
from slid_batch.stages.speech import SpeechStage
from slid_batch.storage import Location
from tests.helpers import table, voice

RATE = 16_000
SPEECH = np.array([[RATE, 4 * RATE]])


def noisy(snr_db, seed=0):
    spoken = voice(3, seed)
    noise = np.random.default_rng(seed).standard_normal(5 * RATE) * spoken.std()
    return (np.pad(spoken, RATE) + noise / 10 ** (snr_db / 20)).astype(np.float32)


@pytest.mark.parametrize("snr_db", [0, 10, 30])
def test_the_ratio_is_found_even_beside_digital_silence(snr_db):
    quality = measure_quality(np.pad(noisy(snr_db), (0, 70 * RATE)), SPEECH)
    assert quality.snr_db == pytest.approx(snr_db, abs=0.5)
    assert quality.clipping < 0.005


@pytest.mark.parametrize("gain", [1, 0.2])
def test_clipping_is_found_at_any_level(gain):
    loud = 4 * noisy(30)
    share = np.mean(np.abs(loud[RATE : 4 * RATE]) >= 1)
    assert share <= measure_quality(gain * loud.clip(-1, 1), SPEECH).clipping < 1.5 * share


def test_unbroken_speech_is_cut_at_a_lull_and_not_at_a_consonant():
    samples, whole = voice(10), np.array([[0, 10 * RATE]])
    samples[4 * RATE : round(4.2 * RATE)] *= 0.01
    samples[6 * RATE : round(6.06 * RATE)] = 0
    lulls = measure_quality(samples, whole).lulls
    assert (lulls / RATE).tolist() == [[4, 4.2]]
    pieces, _, forced = cut_at_pauses(whole, whole, lulls, longest=7 * RATE)
    assert ((pieces / RATE).tolist(), forced) == ([[0, 4.1], [4.1, 10]], 0)


def test_each_channel_is_measured_by_itself(tmp_path, client):
    class KnownSpeech(SpeechStage):
        models = ()

        def identity(self):
            return {"known": True}

        def load(self):
            speech, windows = (each.folder for each in self.tables)
            rows = {
                speech: {"channel": [0, 1], "start": [1.0, 1.0], "end": [4.0, 4.0]},
                windows: {"channel": [], "first_frame": [], "voices": []},
            }
            return lambda given: Result(rows=rows)

    soundfile.write(tmp_path / "call.wav", np.column_stack([noisy(10), noisy(25, 1)]), RATE)
    stage = QualityStage(Settings())
    stage.needs = (KnownSpeech(Settings()),)
    stages, store = with_needs([stage]), Store(Location.parse(tmp_path / "out"))
    tables, corpus = (
        {each.name: each.tables for each in stages},
        Location.parse(tmp_path / "call.wav"),
    )
    run_stages(Request("test", corpus, store, stages, tables, Settings(), client))
    assert table(tmp_path / "out", "quality").snr_db.tolist() == pytest.approx([10, 25], abs=0.5)
