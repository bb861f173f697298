from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from slid_batch.diarization import merging
from slid_batch.diarization.embedders import embed_voice
from slid_batch.diarization.evidence import Evidence
from slid_batch.diarization.neural import THRESHOLD, diarize
from slid_batch.diarization.resegmentation import reassign
from slid_batch.diarization.vectors import unit
from slid_batch.speech.detection import Speech
from slid_batch.speech.runs import length_of, overlapped, runs_of
from slid_batch.speech.segmenter import FRAME, WINDOW_FRAMES, window_starts
from tests import sounds
from tests.conversations import RATE, built_conversations, splice
from tests.diarization.references import Loop, detect, error_rate, labelled_conversations, score
from tests.helpers import SAMPLE, read_audio


def test_a_dialogue_has_its_two_speakers_every_time(dialogue, dialogue_speech, embedder):
    first, again = (diarize(dialogue.samples, dialogue_speech, embedder) for _ in range(2))
    assert first.speaker_count == 2
    assert error_rate([score(dialogue, first)]) < 0.05
    for field in ("ranges", "speakers", "embeddings"):
        assert np.array_equal(getattr(first, field), getattr(again, field))


def test_embeddings_find_the_speakers_elsewhere(dialogue, dialogue_speech, embedder, voices):
    found = diarize(dialogue.samples, dialogue_speech, embedder).embeddings
    assert found.dtype == np.float32
    assert np.linalg.norm(found, axis=1) == pytest.approx(1)
    known = np.stack([embed_voice(read_audio(paths[0]), embedder) for paths in voices.values()])
    matches = [list(voices)[row] for row in (found @ known.T).argmax(axis=1)]
    assert matches == list(dict.fromkeys(speaker for *_, speaker in dialogue.turns))


@pytest.mark.parametrize(
    ("fewest", "most", "count"), [(1, 1, 1), (2, 2, 2), (3, None, 3), (7, 7, 7), (1, 5, 2)]
)
def test_bounds_are_honoured(dialogue, dialogue_speech, embedder, fewest, most, count):
    found = diarize(dialogue.samples, dialogue_speech, embedder, fewest=fewest, most=most)
    assert found.speaker_count == len(found.embeddings) == count


def test_two_at_once_are_both_marked(voices, embedder):
    first, second = (splice({code: voices[code]}, 0, seconds=12).samples for code in ("en", "it"))
    samples = np.pad(first, (0, len(second) - 4 * RATE))
    samples[-len(second) :] += second
    found = diarize(samples, detect(samples), embedder)
    assert found.speaker_count == 2
    assert 1 < length_of(overlapped(found.ranges)) / RATE < 4


@pytest.mark.parametrize("name", ["ru-en", "es-ru"])
def test_two_women_on_one_line_are_two(embedder, name):
    samples = read_audio(SAMPLE / f"dialogues/{name}.opus")
    assert diarize(samples, detect(samples), embedder).speaker_count == 2


def test_one_voice_is_one_speaker(voices, embedder):
    for code, paths in voices.items():
        samples = splice({code: paths}, 1, seconds=25).samples
        assert diarize(samples, detect(samples), embedder).speaker_count == 1, code


def test_silence_music_and_half_a_second_have_no_turns(dialogue, embedder):
    music = sounds.sound(sounds.chords, 0)
    for samples in (np.zeros(5 * RATE, np.float32), music, dialogue.samples[RATE : 3 * RATE // 2]):
        found = diarize(samples, detect(samples), embedder, fewest=2)
        assert found.ranges.shape == (0, 2)
        assert found.embeddings.shape == (0, embedder.dimensions)


def test_thresholds_do_not_depend_on_the_embedders_scale(dialogue, dialogue_speech, embedder):
    def narrow(sound):
        return np.r_[unit(embedder(sound)), 5]  # Every cosine is over 0.92.

    narrow.spread = None
    found = diarize(dialogue.samples, dialogue_speech, narrow)
    assert found.speaker_count == 2
    assert error_rate([score(dialogue, found)]) < 0.05


def test_long_audio_is_read_in_windows_and_keeps_its_labels(dialogue, embedder, monkeypatch):
    monkeypatch.setattr(merging, "_BLOCK", 32)  # As many levels of blocks as several hours have.
    loop = Loop(dialogue, 8)
    found = diarize(loop, loop.speech(), embedder)
    assert found.speaker_count == 2
    assert loop.accuracies(found.ranges[:, 0], found.speakers).min() > 0.9
    assert max(loop.reads) < 5 * RATE


@settings(max_examples=25)
@given(
    st.integers(0, 2**32), st.integers(31, 1500), st.sampled_from([2, 10, 80]), st.integers(1, 4)
)
def test_any_segmentation_gives_turns_over_all_its_speech(
    dialogue, embedder, seed, frames, run, count
):
    random = np.random.default_rng(seed)
    bits = random.choice([0, 1, 1, 2, 4, 3, 6], frames).astype(np.uint8).repeat(run)[:frames]
    windows = [(start, bits[start : start + WINDOW_FRAMES]) for start in window_starts(frames)]
    speech = Speech(runs_of(bits) * FRAME, windows)
    found = diarize(dialogue.samples, speech, embedder, fewest=count, most=count)
    heard = np.count_nonzero(bits) * FRAME
    assert found.speaker_count == count if heard > 3 * RATE else found.speaker_count <= count
    for start, end in speech.ranges if heard > RATE // 2 else []:
        assert np.any((found.ranges[:, 0] <= start) & (start < found.ranges[:, 1]))
        assert np.any((found.ranges[:, 0] < end) & (end <= found.ranges[:, 1]))


def _scores(conversations, embedder):
    return [score(c, diarize(c.samples, detect(c.samples), embedder)) for c in conversations]


def test_real_conversations(corpora, embedder):
    assert error_rate(_scores(labelled_conversations(corpora / "conversations"), embedder)) < 0.11


def test_simulated_conversations(corpora, embedder):
    some = islice(labelled_conversations(corpora / "simulated-conversations"), 1, 10, 4)
    scores = _scores(some, embedder)
    assert error_rate(scores) < 0.06
    assert sum(row[4] for row in scores) >= 2


def test_telephone_conversations(corpora, embedder):
    calls = built_conversations(corpora, "speakers", 3, seed=7, seconds=30, telephone=True)
    assert error_rate(_scores(calls, embedder)) < 0.07


@pytest.mark.parametrize(("pieces", "count"), [(40, 2), (1000, 1)])
def test_one_odd_piece_is_a_speaker_only_in_a_short_recording(pieces, count):
    vectors = unit(np.random.default_rng(0).normal(0, 0.07, (pieces, 64)) + np.eye(64)[0])
    vectors[-1] = np.eye(64)[1]
    evidence = Evidence.of_pieces(
        vectors, np.full(pieces, 1.4), csr_array((pieces, 3)), spread=0.35
    )
    labels = merging.merge(evidence, threshold=THRESHOLD, fewest=1, most=None)
    assert reassign(evidence, labels, fewest=1).max() + 1 == count
