"""Ranges and tapes, against masks."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from slid_batch.speech.runs import bridge, intersect, overlapped, overlaps, runs_of, without
from slid_batch.speech.tape import EndToEnd, Tape

masks = arrays(bool, 30, fill=st.nothing())


@given(masks, masks, masks)
def test_operations_on_ranges_are_those_on_their_masks(a, b, c):
    first, second, everything = runs_of(a), runs_of(b), np.concatenate([*map(runs_of, (a, b, c))])
    np.testing.assert_array_equal(intersect(first, second), runs_of(a & b))
    np.testing.assert_array_equal(without(first, second), runs_of(a & ~b))
    np.testing.assert_array_equal(bridge(everything, gap=0), runs_of(a | b | c))
    np.testing.assert_array_equal(overlapped(everything), runs_of(np.sum([a, b, c], axis=0) > 1))
    assert overlaps(first, second).tolist() == [b[start:end].sum() for start, end in first]


@given(masks.filter(np.any), st.integers(0, 30), st.integers(0, 30))
def test_a_tape_reads_as_the_samples_that_it_keeps(mask, start, length):
    samples = np.arange(30, dtype=np.float32)
    tape, window = Tape(samples, runs_of(mask)), slice(start, start + length)
    np.testing.assert_array_equal(tape[window], samples[mask][window])
    assert tape.place_of(np.flatnonzero(mask)).tolist() == list(range(len(tape)))


def test_any_window_of_a_track_or_the_silence_beside_it_can_be_read():
    tracks = [np.arange(first, first + 5, dtype=np.float32) for first in (1, 11, 21)]
    sound = EndToEnd(tracks, gap=6)
    whole = np.r_[tracks[0], np.zeros(6), tracks[1], np.zeros(6), tracks[2]]
    for first, last in (0, 7), (9, 18), (20, 27):
        for start, end in combinations(range(first, last + 1), 2):
            np.testing.assert_array_equal(sound[start:end], whole[start:end])
