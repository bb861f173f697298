from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from slid_batch.errors import UsageError
from slid_batch.training.dataset import build_dataset
from slid_batch.training.splits import split_dataset


def split_rows(rows, values, *, test_share=0.2, folds=3, seed=42):
    data = build_dataset(rows, values, target="language")
    return data, split_dataset(data, test_share=test_share, folds=folds, seed=seed)


def most_testable_languages(voices):
    """By trying every set of test speakers."""
    known = {(speaker, language) for speaker, language in voices if speaker and language}
    speakers = {speaker for speaker, _ in known}
    return max(
        len({language for speaker, language in known if speaker in test})
        for size in range(len(speakers) + 1)
        for test in combinations(speakers, size)
        if {x for speaker, x in known if speaker not in test} == {x for _, x in known}
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    pairs=st.lists(
        st.tuples(
            st.sampled_from([*"ABCDEFGH", None]), st.sampled_from(["de", "es", "it", "nan", None])
        ),
        min_size=6,
        max_size=24,
    ),
    test_share=st.floats(0.01, 0.99),
    folds=st.integers(2, 6),
    seed=st.integers(0, 99),
)
def test_no_speaker_crosses_any_split(make_rows, pairs, test_share, folds, seed):
    testable = most_testable_languages(pairs)
    assume(testable >= 2)
    data, split = split_rows(*make_rows(pairs), test_share=test_share, folds=folds, seed=seed)

    assert sorted([*split.train, *split.test]) == list(range(len(data.codes)))
    assert len(set(data.codes[split.test])) == testable
    assert len(set(split.validation)) == len(split.validation)
    for fold in split.folds:
        assert sorted([*fold.train, *fold.validation]) == list(split.train)
    for trained_on, scored in [(split.train, split.test), *split.folds]:
        assert not set(data.groups[trained_on]) & set(data.groups[scored])
        assert data.groups[scored].min() >= 0
        assert len(set(data.codes[trained_on])) == len(data.labels)


def test_each_language_gives_its_share_to_the_test_and_to_each_fold(make_rows, voices):
    data, split = split_rows(*make_rows(voices(de=30, it=15)))

    def speakers(rows):
        return [len(set(data.groups[rows][data.codes[rows] == code])) for code in (0, 1)]

    assert speakers(split.test) == [6, 3]
    assert [speakers(fold.validation) for fold in split.folds] == [[8, 4]] * 3


def test_the_split_follows_the_seed_and_not_the_order_of_rows(make_rows, voices):
    rows, values = make_rows(voices(de=10, it=10))
    order = np.random.default_rng(1).permutation(len(rows))
    data, split = split_rows(rows, values)
    shuffled_data, shuffled_split = split_rows(rows.iloc[order], values[order])
    assert shuffled_data.fingerprint == data.fingerprint
    assert list(shuffled_split.test) == list(split.test)
    assert list(shuffled_split.validation) == list(split.validation)
    assert list(split_rows(rows, values, seed=7)[1].test) != list(split.test)


def test_without_speakers_recordings_stay_whole(make_rows):
    data, split = split_rows(*make_rows([(None, "de"), (None, "it")], recordings=10))
    assert data.grouped_by == "recording"
    assert len(split.folds) == 3
    for trained_on, scored in [(split.train, split.test), *split.folds]:
        assert not set(data.recordings[trained_on]) & set(data.recordings[scored])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([], "no segments"),
        ([("A", None), ("B", None)], "no recording has a language.*--layout"),
        ([("A", "de"), ("B", "de"), ("C", None)], "the language de.*at least two"),
        ([("A", "de"), ("B", "de"), ("C", "it")], "too few speakers.*de has 2, it has 1"),
        ([("A", "de"), (None, "de"), (None, "it")], r"it has 0.*with none \(4\)"),
    ],
)
def test_data_that_cannot_be_scored_is_refused_with_what_is_needed(make_rows, pairs, message):
    with pytest.raises(UsageError, match=message):
        split_rows(*make_rows(pairs))
