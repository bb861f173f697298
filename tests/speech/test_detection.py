import numpy as np
import pytest

from slid_batch.audio.samples import Audio
from slid_batch.speech.detection import detect_speech
from slid_batch.speech.parties import parties_of
from slid_batch.speech.runs import length_of, overlaps
from slid_batch.speech.segmenter import MODEL, Segmenter
from tests import sounds
from tests.helpers import prompts

RATE = 16_000


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(*MODEL.fetch())


@pytest.mark.parametrize("kind", [kind for kind in sounds.KINDS if kind is not sounds.sweep])
def test_tones_music_and_noise_are_no_speech(segmenter, kind):
    for seed in range(5000, 5006):
        assert length_of(detect_speech(sounds.sound(kind, seed), segmenter).ranges) < RATE / 2


@pytest.mark.parametrize("gain", [1, 0.003])
def test_speech_is_found_between_ringing_and_hold_music(segmenter, gain):
    words = prompts("es")[0]
    before, after = sounds.sound(sounds.ring, 1, 17), sounds.sound(sounds.chords, 2, 21)
    ranges = detect_speech(gain * np.r_[before, words, after], segmenter).ranges
    [inside] = overlaps(np.array([[len(before), len(before) + len(words)]]), ranges)
    assert inside > 0.8 * len(words)
    assert length_of(ranges) - inside < RATE


def stereo(left, right):
    return Audio((left + right) / 2, RATE, 2, tracks=(left, right))


@pytest.fixture(scope="module")
def sides():
    """Two people who take turns, and overlap for a second."""
    first, second = prompts("it")[0], prompts("fr")[0]
    tracks = np.random.default_rng(0).normal(0, 1e-4, (2, len(first) + len(second))).astype("f4")
    tracks[0, : len(first)] += first
    tracks[1, len(first) - RATE : -RATE] += second
    return *tracks, len(first)


@pytest.mark.parametrize(("leak", "delay"), [(0, 0), (0.1, 0), (0.05, 2400)])
def test_a_call_is_split_and_loses_its_crosstalk(sides, leak, delay):
    left, right, change = sides
    echoes = [leak * np.roll(track, delay) for track in (right, left)]
    parties = parties_of(stereo(left + echoes[0], right + echoes[1]), "auto")
    assert list(parties) == [0, 1]
    assert np.std(parties[0][:change]) > 0.95 * np.std(left[:change])
    assert np.std(parties[1][change - RATE : change]) > 0.9 * np.std(right[change - RATE : change])
    assert np.std(parties[1][: change - 2 * RATE]) < 0.01 * np.std(left[:change])


@pytest.mark.parametrize(("leak", "gain"), [(0.5, 1), (0.03, 0.06)])
def test_split_gives_each_voice_one_channel_despite_loud_crosstalk(sides, leak, gain):
    left, right, change = sides
    parties = parties_of(stereo(left + leak * right, gain * (right + leak * left)), "split")
    first, last = slice(change - 2 * RATE), slice(change + RATE, None)
    for own, other, when in ((0, 1, first), (1, 0, last)):
        assert np.std(parties[own][when]) > 0.95 * gain**own * np.std(sides[own][when])
        assert np.std(parties[other][when]) < 0.02 * np.std(parties[own][when])


@pytest.mark.parametrize("gain", [1, -1, 0.9, 0.71, 0.5, 0])
def test_split_hears_copies_of_one_channel_once(sides, gain):
    both = sides[0] + sides[1]
    hiss = np.random.default_rng(0).normal(0, 1e-4, len(both)).astype("f4")
    parties = parties_of(stereo(both, gain * both + hiss), "split")
    assert [key for key, own in parties.items() if np.std(own[:]) > 0.02 * np.std(both)] == [0]


def test_other_stereo_is_mixed(sides):
    left, right, _ = sides
    both, host = left + right, np.r_[np.zeros_like(left), prompts("en")[0]]
    panned = [np.pad(track, (0, len(host) - len(track))) + host for track in (left, right)]
    for tracks in [
        (both, both),
        (both, -both),
        (both, 0 * both),
        (both, np.roll(both, 40)),
        panned,
    ]:
        assert list(parties_of(stereo(*tracks), "auto")) == [None]
    assert list(parties_of(stereo(left, right), "mix")) == [None]


def test_speech_has_syllables_even_when_clipped_or_in_noise(segmenter):
    words = prompts("fr")[0]
    hiss = np.random.default_rng(0).normal(0, words.std(), len(words)).astype("f4")
    for samples in (np.clip(300 * words, -1, 1), words + hiss):
        assert length_of(detect_speech(samples, segmenter).ranges) > 0.7 * len(words)
