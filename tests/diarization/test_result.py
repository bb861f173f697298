import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slid_batch.diarization.result import Diarization

stretches = st.lists(
    st.tuples(st.integers(0, 80), st.integers(1, 20), st.integers(0, 4)), min_size=1, max_size=15
)


def joined(rows, pause=0):
    starts, lengths, labels = np.array(rows).T
    ranges = np.column_stack([starts, starts + lengths])
    return Diarization.joining(ranges, labels, pause=pause, embeddings=np.eye(5, dtype=np.float32))


def activity(ranges, labels):
    active = np.zeros((5, 100), bool)
    for (start, end), label in zip(ranges, labels, strict=True):
        active[label, start:end] = True
    return active


@given(stretches)
def test_turns_are_sorted_numbered_by_appearance_and_keep_their_embedding(rows):
    found = joined(rows)
    assert np.all(np.diff(found.ranges[:, 0]) >= 0)
    assert list(dict.fromkeys(found.speakers)) == list(range(found.speaker_count))
    labels = found.embeddings.argmax(axis=1)[found.speakers]
    given_ranges = [(start, start + length) for start, length, _ in rows]
    expected = activity(given_ranges, [label for *_, label in rows])
    assert np.array_equal(activity(found.ranges, labels), expected)


def test_only_short_pauses_are_bridged():
    assert joined([(0, 5, 1), (8, 2, 1), (14, 2, 1)], pause=3).ranges.tolist() == [
        [0, 10],
        [14, 16],
    ]


def test_no_turns():
    assert Diarization.empty().speaker_count == 0
