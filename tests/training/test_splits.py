import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slid_batch.errors import UsageError
from slid_batch.storage import Location
from slid_batch.training.dataset import build_dataset
from slid_batch.training.folds import deal_folds
from slid_batch.training.hashing import keys_of
from slid_batch.training.recordings import Recordings
from slid_batch.training.sampling import even_quotas, rows_taken, stratified_quotas
from slid_batch.training.split_memory import remembered_test
from slid_batch.training.splits import choose_test, hold_out
from slid_batch.training.voices import Voices
from tests.training.tables import recordings_of, speakers


def dataset(rows, group_by=None, voices=None):
    """`rows` may have a `content` column, which is equal for byte-identical recordings."""
    recordings = Recordings(
        features=None,
        file_bounds=None,
        ids=pa.chunked_array([rows["recording_id"].tolist()]),
        keys=keys_of(rows["recording_id"]),
        file_keys=keys_of(rows.get("path", rows["recording_id"])),
        audio_keys=keys_of(rows.get("content", rows["recording_id"]).astype(str)),
        feature_keys=keys_of(rows["recording_id"]),
        segments=np.full(len(rows), 2),
        labels={label: pd.Categorical(rows[label]) for label in ("language", "speaker")},
    )
    return build_dataset(
        recordings, target="language", languages=(), group_by=group_by, find_voices=lambda _: voices
    )


def held_speakers(rows, test):
    return set(rows["speaker"][test])


def voices_of(rows):
    codes, names = pd.factorize(rows["speaker"])
    return Voices(rows["recording_id"].tolist(), np.eye(len(names), dtype="f4")[codes], 0.6)


corpora = st.lists(
    st.tuples(st.integers(0, 25), st.sampled_from("abcd"), st.integers(0, 400)),
    min_size=8,
    max_size=80,
)


@settings(max_examples=150)
@given(corpora, st.integers(0, 9), st.sampled_from([0.1, 0.2, 0.5, 0.9]))
def test_no_speaker_and_no_copy_crosses_any_split(corpus, seed, share):
    rows = pd.DataFrame(corpus, columns=["speaker", "language", "content"]).astype(str)
    rows["recording_id"] = rows.index.astype(str)
    try:
        data = dataset(rows)
        test = choose_test(data, share=share, seed=seed)
    except UsageError:
        return
    train = np.flatnonzero(~test)
    held = hold_out(data, ~test, share=0.1, salt="validation")
    splits = [(train, np.flatnonzero(test)), (np.flatnonzero(~test & ~held), np.flatnonzero(held))]
    splits += [(train[a], train[b]) for a, b in deal_folds(data, train, count=3, seed=seed)]
    assert not (held & test).any()
    for fitted, scored in splits:
        assert set(rows["language"][fitted]) == set(data.labels)
        for column in ("speaker", "content"):
            assert not set(rows[column][fitted]) & set(rows[column][scored])


@given(st.lists(st.integers(2, 30), min_size=2, max_size=5), st.integers(0, 99))
def test_two_speakers_are_enough_for_a_test_and_three_for_folds(counts, seed):
    rows = recordings_of(speakers(**dict(zip("abcde", counts, strict=False))))
    data = dataset(rows)
    test = choose_test(data, share=0.2, seed=seed)
    assert set(rows["language"][test]) == set(data.labels)
    folds = deal_folds(data, np.flatnonzero(~test), count=3, seed=seed)
    assert bool(folds) == (sum(count > 2 for count in counts) > 1)


def test_the_hash_alone_keeps_sides_whatever_the_order_and_size_of_the_corpus():
    small = recordings_of(speakers(de=100, it=100))
    large = recordings_of(speakers(de=400, es=50, it=300), each=3).sample(frac=1, random_state=0)
    before, after = (
        held_speakers(rows, choose_test(dataset(rows), share=0.2, seed=42))
        for rows in (small, large)
    )
    assert before == after & set(small["speaker"])
    assert len(after) / 750 == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_speaker_keeps_its_side_while_a_small_corpus_grows(tmp_path, seed, named):
    sides = {}
    for size in range(2, 12):
        rows = recordings_of(speakers(de=size, it=size), each=size)
        data = dataset(rows if named else rows.assign(speaker=None), voices=voices_of(rows))
        test = remembered_test(data, Location.parse(tmp_path), share=0.2, seed=seed)
        for speaker, side in zip(rows["speaker"], test, strict=True):
            assert sides.setdefault(speaker, side) == side


@pytest.mark.parametrize("seed", range(5))
def test_few_speakers_are_split_alike_by_name_and_by_voice(seed):
    rows = recordings_of(speakers(es=2, fr=2, it=3), each=5)
    unnamed = dataset(rows.assign(speaker=None), voices=voices_of(rows))
    assert unnamed.groups.grouped_by == "voice"
    by_name, by_voice = (choose_test(d, share=0.2, seed=seed) for d in (dataset(rows), unnamed))
    assert np.array_equal(by_name, by_voice)


def test_unnamed_recordings_join_the_named_speaker_that_they_sound_like():
    rows = recordings_of(speakers(de=3, it=3), each=4)
    voices = voices_of(rows)
    voices = voices._replace(recording_ids=voices[0][:-1], embeddings=voices[1][:-1])
    partly = rows.assign(speaker=rows["speaker"].where(rows.index % 2 == 0))
    data = dataset(partly, voices=voices)
    groups = data.groups.codes
    assert np.array_equal(pd.factorize(groups[:-1])[0], pd.factorize(rows["speaker"][:-1])[0])
    # The last one has neither a name nor a voice, and could be anyone.
    assert (groups[-1], data.ungrouped_recordings) == (-1, 1)
    assert dataset(partly, "speaker").ungrouped_recordings == 12


@pytest.mark.parametrize("seed", range(10))
def test_a_stray_recording_is_not_a_language_s_whole_test(seed):
    rows = pd.concat(
        [recordings_of(speakers(de=2, it=2), 30), recordings_of([("x", "de"), ("y", "it")], 1)]
    )
    assert choose_test(dataset(rows), share=0.2, seed=seed).sum() == 60


def test_one_speaker_a_language_is_refused_with_the_counts():
    with pytest.raises(UsageError, match=r"too few speakers.*de has 1, it has 5"):
        choose_test(dataset(recordings_of(speakers(de=1, it=5))), share=0.2, seed=0)


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=40), st.integers(1, 500), st.integers(1, 8)
)
def test_quotas_fill_the_budget_with_distinct_rows_of_their_own_recordings(sizes, budget, least):
    segments = np.array(sizes)
    quotas = even_quotas(segments.copy(), keys_of(list(map(str, sizes))), budget, least=least)
    assert min(budget, segments.sum()) <= quotas.sum() < budget + least
    assert np.all((quotas == 0) | (quotas >= np.minimum(segments, least)))
    rows = rows_taken(segments, quotas)
    assert np.all(np.diff(rows) > 0)
    owners = np.repeat(np.arange(len(sizes)), segments)[rows]
    assert np.array_equal(np.bincount(owners, minlength=len(sizes)), quotas)


def test_a_sample_keeps_proportions_and_rare_languages():
    data = dataset(recordings_of(speakers(de=3000, es=1000, it=2)))
    quotas = stratified_quotas(data.recordings, data.codes, data.used, 400)
    assert np.bincount(data.codes, quotas).tolist() == [299, 99, 8]


@pytest.mark.parametrize(("group_by", "groups"), [("recording", 6), ("voice", 11), ("speaker", 12)])
def test_a_file_stays_on_one_side_unless_all_its_speakers_are_named(group_by, groups):
    rows = recordings_of(speakers(de=6, it=6))
    rows["path"] = [f"call-{row // 4}.wav" for row in range(len(rows))]
    voices = voices_of(rows)
    rows.loc[0, "speaker"] = None
    codes = dataset(rows, group_by, voices).groups.codes
    assert len(set(codes) - {-1}) == groups
    assert group_by == "speaker" or len(set(codes[:4])) == 1
