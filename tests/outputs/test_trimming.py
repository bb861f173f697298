import re

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from slid_batch.outputs.ids import safe_ids
from slid_batch.outputs.trimming import cut_at_pauses, remove_overlap

TENTH = 1600
RANGES = st.lists(st.tuples(st.integers(0, 200), st.integers(1, 100)), max_size=8).map(
    lambda pairs: np.array(pairs, np.int64).reshape(-1, 2).cumsum(axis=1) * TENTH
)


def depth(ranges):
    samples = np.zeros(300 * TENTH, np.int8)
    for start, end in ranges:
        samples[start:end] += 1
    return samples


@given(RANGES)
def test_only_overlap_and_slivers_are_removed(ranges):
    pieces, sources, _ = remove_overlap(ranges)
    assert (np.clip(pieces, ranges[sources, :1], ranges[sources, 1:]) == pieces).all()
    lost = (depth(ranges) == 1) - depth(pieces)
    assert lost.min() == 0
    assert "1" * 3 not in "".join(map(str, lost[::TENTH]))


@given(RANGES, RANGES, st.integers(10, 60), st.integers(0, 60))
def test_cutting_loses_no_speech_and_leaves_nothing_too_long(ranges, speech, longest, shortest):
    longest, shortest = longest * TENTH, shortest * TENTH
    pieces, sources, forced = cut_at_pauses(
        ranges, speech, speech[:0], longest=longest, shortest=shortest
    )
    assert all(0 < end - start <= longest for start, end in pieces)
    spoken = depth(speech) > 0
    for row, whole in enumerate(ranges):
        lost = depth([whole]) - depth(pieces[sources == row])
        assert lost.min() == 0
        assert not lost[spoken].any()
    cuts = pieces[:-1, 1][sources[1:] == sources[:-1]]
    assert np.count_nonzero(spoken[cuts] & spoken[cuts - 1]) <= forced


def test_the_longest_pause_is_chosen_and_long_silence_goes():
    speech = np.array([[50, 110], [114, 130], [132, 170], [900, 930]]) * TENTH
    pieces, _, forced = cut_at_pauses(
        np.array([[0, 1000 * TENTH]]), speech, speech[:0], longest=100 * TENTH
    )
    assert (pieces / TENTH).tolist() == [[47.5, 112], [112, 172.5], [897.5, 932.5]]
    assert forced == 0


@given(st.lists(st.text("aAw1/._- é日ß½\n\0=|"), unique=True))
def test_ids_are_safe_distinct_and_stable(names):
    def ids_of(names):
        return safe_ids(pa.chunked_array([names], pa.string())).to_pylist()

    ids = ids_of(names)
    assert all(re.fullmatch("[A-Za-z0-9][A-Za-z0-9_-]{0,63}", each) for each in ids)
    assert len({each.lower() for each in ids}) == len(names)
    assert ids_of(names[1:]) == ids[1:]
