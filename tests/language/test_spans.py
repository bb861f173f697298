"""The channels of a call: heard end to end, and put back on one timeline."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slid_batch.language.verdict import Choice
from slid_batch.speech.tape import EndToEnd, Tape
from slid_batch.stages.spans import Stretch, spans_of
from tests.conversations import RATE

CHOICE = Choice(("de", "en"), ("de", "en"), 0.7)


def spans(*channels):
    """Channel 0 speaks German and channel 1 English, at these seconds."""
    stretches = [
        Stretch(channel, np.rint(np.array([turn]) * RATE).astype(int), np.eye(2)[channel], False)
        for channel, turns in enumerate(channels)
        for turn in turns
    ]
    found = spans_of(stretches, CHOICE)
    return list(zip(found["language"], found["start"], found["end"], strict=True))


def test_who_began_first_holds_the_timeline():
    assert spans([[0, 6], [12, 15]], [[4, 10]]) == [("de", 0, 6), ("en", 6, 10), ("de", 12, 15)]


def test_a_word_put_into_a_pause_is_no_span():
    assert spans([[0, 6], [8, 15]], [[6.5, 7]]) == [("de", 0, 15)]


def test_a_hold_is_in_its_span_but_not_in_its_speech():
    speech = np.array([[0, 6], [600, 604]]) * RATE
    found = spans_of([Stretch(None, speech, np.eye(2)[0], False)], CHOICE)
    assert (found["end"], list(found["speech_seconds"])) == ([604], [10])


def test_a_call_of_two_words_has_a_span():
    assert spans([[0, 0.6]], [[1, 1.8]]) == [("en", 1, 1.8)]


TURNS = st.sets(st.integers(0, 200), min_size=2).map(
    lambda edges: np.array(sorted(edges)[: len(edges) // 2 * 2]).reshape(-1, 2) / 4
)


@given(TURNS, TURNS)
def test_spans_are_in_order_and_apart(first, second):
    found = spans(first, second)
    assert found
    assert all(start < end for _, start, end in found)
    assert all(one[2] <= other[1] and one[0] != other[0] for one, other in pairwise(found))


def test_a_tape_of_tracks_has_silence_for_a_breath_past_their_ends():
    tracks = [np.full(RATE, value, np.float32) for value in (1, 2)]
    sound = EndToEnd(tracks, gap=RATE)
    speech = np.array([[0, RATE], [sound.stride, sound.stride + RATE]])
    heard = Tape.around(sound, speech)[:]
    assert np.array_equal(heard, np.r_[tracks[0], np.zeros(2 * RATE // 5), tracks[1]])
    assert [(track, own.tolist()) for track, own in sound.by_track(speech)] == [
        (0, [[0, RATE]]),
        (1, [[0, RATE]]),
    ]
