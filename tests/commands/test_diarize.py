"""`slid diarize`, and the turns of `slid run`."""

import numpy as np
import pandas as pd
import pytest

import slid_batch
from tests import sounds
from tests.helpers import SAMPLE, ledger, prompts, slid, table, write_audio

RATE = 16_000


def call(*turns):
    """Return a channel for each of two sides, and the middle of each turn in seconds."""
    starts = np.cumsum([RATE // 2] + [len(clip) + RATE // 2 for _, clip in turns])
    channels = np.random.default_rng(0).normal(0, 1e-4, (starts[-1], 2))
    for start, (side, clip) in zip(starts, turns, strict=False):
        channels[start : start + len(clip), side] += clip
    return channels, (starts[:-1] + starts[1:]) / 2 / RATE


def at(turns, moments, column):
    return [turns[column][(turns.start < t) & (t < turns.end)].item() for t in moments]


def test_a_dialogue_gets_turns_and_the_rest_get_none(tmp_path):
    write_audio(tmp_path / "in/silence.wav", np.zeros(5 * RATE))
    write_audio(tmp_path / "in/music.wav", sounds.sound(sounds.chords, 3, 12))
    write_audio(tmp_path / "in/blip.wav", prompts("en")[0][RATE : RATE * 3 // 2])
    (tmp_path / "in/talk.opus").symlink_to(SAMPLE / "dialogues/en-it.opus")
    slid("diarize", tmp_path / "in", tmp_path / "out", "--workers", 1)
    turns, speakers = table(tmp_path / "out", "turns"), table(tmp_path / "out", "speakers")
    assert set(turns.recording_id) == {"talk.opus"}
    assert at(turns, [3, 9, 14, 20, 26], "speaker") == ["S1", "S2", "S1", "S2", "S1"]
    assert turns[["channel", "language"]].isna().all(axis=None)
    assert list(map(np.linalg.norm, speakers.embedding)) == pytest.approx([1, 1])
    statuses = ledger(tmp_path / "out", "diarize").status
    assert list(statuses) == ["too_short", "no_speech", "no_speech", "ok"]


@pytest.mark.parametrize("method", ["neural", "kmeans"])
def test_a_given_count_is_honoured(tmp_path, client, method):
    for count in (1, 3):
        talk = SAMPLE / "dialogues/it-fr.opus"
        slid_batch.diarize(talk, tmp_path, method=method, speakers=count, client=client)
        assert table(tmp_path, "turns").speaker.nunique() == count
    assert (tmp_path / "speech").exists() == (method == "neural")
    with pytest.raises(slid_batch.UsageError, match="speakers is 3, and must not exceed"):
        slid_batch.diarize(talk, tmp_path, max_speakers=2)


@pytest.mark.parametrize("name", ["voices.onnx", "models/voices.onnx"])
def test_a_mistyped_embedder_is_not_looked_for_online(tmp_path, name):
    with pytest.raises(slid_batch.UsageError, match="there is no embedder"):
        slid_batch.diarize(SAMPLE / "dialogues/it-fr.opus", tmp_path, embedder=name)


def test_parties_are_told_apart_by_channel_however_alike_they_sound(tmp_path, client):
    channels, middles = call(*((turn % 2, clip) for turn, clip in enumerate(prompts("it")[:4])))
    write_audio(tmp_path / "call.wav", channels + 0.05 * channels[:, ::-1])
    for options in ({}, {"channels": "split", "speakers": 2}):
        slid_batch.diarize(tmp_path / "call.wav", tmp_path / "out", client=client, **options)
        turns = table(tmp_path / "out", "turns")
        assert at(turns, middles, "speaker") == ["S1", "S2", "S1", "S2"]
        assert at(turns, middles, "channel") == [0, 1, 0, 1]
        assert turns.overlap_seconds.sum() < 0.5


def test_run_names_short_turns_and_follows_a_speaker_who_switches(tmp_path, client):
    italian, english, russian = map(prompts, ("it", "en", "ru"))
    spoken = [english[0], italian[0], english[1], italian[1][: RATE * 6 // 5]]
    spoken += [russian[0], italian[2], russian[1]]
    channels, middles = call(*((turn % 2, clip) for turn, clip in enumerate(spoken)))
    write_audio(tmp_path / "call.wav", channels)
    job = {"corpus": tmp_path / "call.wav", "out": tmp_path / "out", "client": client}
    slid_batch.run(**job, model="base")
    turns = table(tmp_path / "out", "turns")
    assert at(turns, middles, "language") == ["en", "it", "en", "it", "ru", "it", "ru"]

    assert slid_batch.diarize(**job).processed == 0
    pd.testing.assert_frame_equal(table(tmp_path / "out", "turns"), turns)
    slid_batch.extract(tmp_path / "call.wav", tmp_path / "alone", client=client)
    features = [table(tmp_path / name, "features/mfcc44") for name in ("out", "alone")]
    pd.testing.assert_frame_equal(*features, check_exact=True)


def test_run_decodes_and_detects_once_and_equals_the_separate_jobs(tmp_path, client):
    def count_calls():
        from unittest.mock import patch

        from slid_batch.audio import decode
        from slid_batch.speech import detection

        for module, name in ((decode, "decode"), (detection, "detect_speech")):
            patch.object(module, name, wraps=getattr(module, name)).start()

    def counted():
        from unittest.mock import patch

        from slid_batch.audio import decode
        from slid_batch.speech import detection

        counts = decode.decode.call_count, detection.detect_speech.call_count
        patch.stopall()
        return counts

    talk = SAMPLE / "dialogues/en-it.opus"
    client.run(count_calls)
    try:
        slid_batch.run(talk, tmp_path / "once", model="tiny", client=client)
    finally:
        counts = np.sum(list(client.run(counted).values()), axis=0)
    assert list(counts) == [1, 1]

    slid_batch.diarize(talk, tmp_path / "steps", client=client)
    slid_batch.identify(talk, tmp_path / "steps", model="tiny", client=client)
    slid_batch.run(talk, tmp_path / "steps", client=client)
    for folder in ("turns", "languages", "language_spans", "recordings"):
        pd.testing.assert_frame_equal(*(table(tmp_path / out, folder) for out in ("once", "steps")))
