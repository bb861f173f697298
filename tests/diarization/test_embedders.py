import subprocess
import sys

import numpy as np
import onnx
import pytest
from transformers import audio_utils

from slid_batch.diarization.embedders import embed_voice, load_embedder
from slid_batch.diarization.models import SAME_VOICE, embedder_version
from slid_batch.diarization.neural import diarize
from slid_batch.diarization.wespeaker import fbank
from slid_batch.errors import UsageError
from slid_batch.pretrained import Pretrained
from tests.conversations import RATE, unseen_speakers
from tests.diarization.references import Loop
from tests.helpers import read_audio


def plug_in(folder, shape="batch, frames, 80"):
    """Save a model whose embedding is each band's variance, less the mean of those."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 14]>
        voice (float[{shape}] feats) => (float[batch, bands] embs) {{
            squares = Mul(feats, feats)
            variances = ReduceMean<axes = [1], keepdims = 0>(squares)
            level = ReduceMean<axes = [1]>(variances)
            embs = Sub(variances, level)
        }}""")
    onnx.save(model, folder / "voice.onnx")
    return Pretrained(str(folder), None, ("voice.onnx",))


def test_fbank_is_kaldis(dialogue):
    samples = dialogue.samples[: 3 * RATE] + 0.01
    filters = audio_utils.mel_filter_bank(
        257, 80, 20, 8000, RATE, mel_scale="kaldi", triangularize_in_mel_space=True
    )
    expected = audio_utils.spectrogram(
        *(samples * 2**15, np.hamming(400), 400, 160, 512),
        power=2,
        center=False,
        preemphasis=0.97,
        remove_dc_offset=True,
        mel_filters=filters,
        log_mel="log",
    )
    np.testing.assert_allclose(fbank(samples), expected.T, atol=0.01)


def test_a_plug_in_gets_mean_normalised_frames(tmp_path, dialogue, dialogue_speech):
    source = plug_in(tmp_path)
    embedder, sound = load_embedder(source), dialogue.samples[RATE : 3 * RATE]
    variances = fbank(sound).var(axis=0)
    np.testing.assert_allclose(embedder(sound), variances - variances.mean(), atol=1e-3)
    found = diarize(dialogue.samples, dialogue_speech, embedder, fewest=2, most=2)
    assert found.embeddings.shape == (2, 80)
    assert embedder_version(source) != embedder_version()


@pytest.mark.parametrize("shape", ["batch, frames, 64", "batch, 98, 80"])
def test_a_model_with_another_input_is_refused(tmp_path, shape):
    with pytest.raises(UsageError, match="not a WeSpeaker-style embedder"):
        load_embedder(plug_in(tmp_path, shape))


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "voice.onnx").write_text("<html>")
    with pytest.raises(UsageError, match="not a WeSpeaker-style embedder"):
        load_embedder(Pretrained(str(tmp_path), None, ("voice.onnx",)))


def test_the_version_needs_no_heavy_import():
    program = (
        "import sys; from slid_batch.diarization.models import embedder_version as version;"
        "print(version(), *{'torch', 'numba', 'onnxruntime', 'scipy'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == [embedder_version()]


def test_a_voice_does_not_depend_on_gain_or_pauses(voices, embedder):
    samples = read_audio(voices["fr"][0])
    changed = np.pad(samples / 100, 3 * RATE)
    assert embed_voice(samples, embedder) @ embed_voice(changed, embedder) > 0.9


@pytest.mark.parametrize("length", [0, 1, 300, RATE])
def test_even_silence_has_a_unit_vector(embedder, length):
    assert np.linalg.norm(embed_voice(np.zeros(length, np.float32), embedder)) == pytest.approx(1)


def test_a_long_recording_costs_a_minute(dialogue, embedder):
    loop = Loop(dialogue, 500)
    embed_voice(loop, embedder)
    assert sum(loop.reads) <= 60 * RATE


def test_the_threshold_tells_unseen_voices_apart(corpora, embedder):
    speakers = unseen_speakers(corpora, "speakers").values()
    firsts, lasts = (
        np.stack([embed_voice(read_audio(p[i]), embedder) for p in speakers]) for i in (0, -1)
    )
    is_match = firsts @ lasts.T > SAME_VOICE
    assert is_match.diagonal().mean() > 0.85
    assert is_match[~np.eye(len(is_match), dtype=bool)].mean() < 0.02
