import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slid_batch
from slid_batch import SlidError, UsageError
from slid_batch.engine import lock
from slid_batch.engine.store import Store
from slid_batch.storage import Location
from slid_batch.training.comparison import compare
from slid_batch.training.model_folder import load_model
from slid_batch.training.validation_speakers import heard_in_training
from tests.helpers import slid, table, write_voice
from tests.training.tables import dataset_in, planted, recordings_of, speakers, write_features

EVERYONE = recordings_of(speakers(de=30, es=30, it=30, fr=30))
VALUES = planted(EVERYONE).reshape(len(EVERYONE), 2, -1)
NUMBERS = EVERYONE["speaker"].str[2:].astype(int)
THREE = EVERYONE[EVERYONE["language"] != "fr"]
FIRST = THREE[NUMBERS[THREE.index] < 20]
QUICK = {"model": "nb", "tune": False, "cross_gender": False}


def store(out, rows):
    """Make `rows` the corpus. Each has the features of the row of EVERYONE with its index."""
    for folder in ("recordings", "features"):
        shutil.rmtree(out / folder, ignore_errors=True)
    write_features(out, rows, np.concatenate(VALUES[rows.index]))


def sides(out, version):
    split = pd.read_parquet(out / f"models/nightly/versions/{version}/split.parquet")
    return (set(split["recording_id"][split["side"] == side]) for side in ("train", "test"))


def in_use(out):
    return load_model(Location.parse(out / "models" / "nightly")).card.version


def mislabelled(out):
    """The speakers that the model in use trained on, with German and Spanish swapped."""
    rows, is_trained = FIRST.copy(), FIRST["recording_id"].isin(next(sides(out, 1)))
    rows.loc[is_trained, "language"] = rows["language"].replace({"de": "es", "es": "de"})
    return rows


@pytest.fixture(scope="module")
def night(client):
    def night(out, rows=None, **train):
        if rows is not None:
            store(out, rows)
        return slid_batch.retrain(out, config={"train": QUICK | train}, client=client)

    return night


@pytest.fixture(scope="module")
def first_night(tmp_path_factory, night):
    result = night(out := tmp_path_factory.mktemp("first"), FIRST)
    assert (result.outcome, result.in_use, in_use(out)) == ("promoted", 1, 1)
    return out


@pytest.fixture
def out(tmp_path, first_night):
    return shutil.copytree(first_night, tmp_path / "out")


def test_only_a_change_to_labelled_data_retrains(out, night):
    unlabelled = EVERYONE[EVERYONE["language"] == "fr"].assign(language=None, label=None)
    assert night(out, pd.concat([unlabelled, FIRST[::-1]])).outcome == "unchanged"
    result = night(out, THREE)
    assert (result.outcome, result.in_use, in_use(out)) == ("promoted", 2, 2)

    # Those who decided are in neither model's training, nor in the new one's test.
    (old_train, _), (train, test) = sides(out, 1), sides(out, 2)
    deciding = set(THREE["recording_id"]) - train - test
    assert len(deciding) == result.comparison.recordings > 0
    names = THREE.set_index("recording_id")["speaker"]
    assert set(names[list(deciding)]).isdisjoint(names[list(old_train | train | test)])

    slid_batch.models(out, "nightly", use=1)
    assert (night(out).outcome, in_use(out)) == ("unchanged", 1), "going back must last"


def test_a_worse_model_is_kept_out_of_use_and_not_trained_again(out, night):
    result = night(out, mislabelled(out))
    assert (result.outcome, result.candidate, in_use(out)) == ("rejected", 2, 1)
    assert result.comparison.overall.new < 0.5 < result.comparison.overall.in_use
    record = json.loads((out / "models/nightly/versions/2/promotion.json").read_text())
    assert (record["outcome"], record["compared_with"]) == ("rejected", 1)
    assert night(out).outcome == "unchanged"
    assert night(out, model="lda").candidate == 3


def test_languages_may_come_but_go_only_on_purpose(out, night):
    added = night(out, EVERYONE).comparison
    assert (in_use(out), added.known_to_both.in_use) == (2, 1)
    assert added.overall.in_use < added.overall.new
    lost = night(out, THREE)
    assert (lost.outcome, lost.reason) == ("rejected", "no labelled recording is left of fr.")
    assert night(out, languages="de,es,it").outcome == "promoted"


def test_a_new_language_does_not_hide_a_loss_on_the_old_ones():
    truth = ["de", "es", "fr", "fr", "fr"]
    old = pd.DataFrame(np.eye(2)[[0, 1, 0, 0, 0]], columns=["de", "es"])
    new = pd.DataFrame(np.eye(3)[[0, 0, 2, 2, 2]], columns=["de", "es", "fr"])
    comparison = compare(new, old, truth, np.arange(5))
    assert (comparison.overall.new, comparison.overall.in_use) == (0.8, 0.4)
    assert not comparison.is_no_worse


@pytest.mark.parametrize("clue", ["id", "audio", "features", "name"])
def test_one_clue_is_enough_to_trace_a_speaker_who_was_trained_on(out, client, clue):
    """Each speaker keeps one link to the past, on a recording that has lost its label."""
    links, others = (FIRST[n::2].copy() for n in (0, 1))
    was_trained = links["recording_id"].isin(next(sides(out, 1))).to_numpy()
    links["language"], others["recording_id"] = None, "new " + others["recording_id"]
    links["digest"] = links["recording_id"] + ("" if clue == "audio" else " edited")
    others["digest"] = others["recording_id"]
    links["recording_id"] += "" if clue == "id" else " moved"
    rows = pd.concat([links, others])
    rows["speaker"] += "" if clue == "name" else " renamed"
    values = VALUES[rows.index] + np.float32(1)
    if clue == "features":
        values[: len(links)] = VALUES[links.index]
    fresh = write_features(out.parent / "fresh", rows, np.concatenate(values))
    split = Location.parse(out / "models/nightly/versions/1/split.parquet")
    data = dataset_in(fresh, client)
    ids = np.array(data.recordings.ids)[heard_in_training(data, split) & data.used]
    assert set(ids) == set(others["recording_id"][was_trained])


def test_a_new_split_is_not_judged_on_speakers_of_the_old_training(out, night):
    result = night(out, seed=7, test_share=0.5)
    (_, unheard), (train, _) = sides(out, 1), sides(out, 2)
    assert 0 < result.comparison.recordings <= len(unheard - train)


def test_with_no_speaker_left_to_judge_on_nothing_is_trained(out, night):
    result = night(out, FIRST[FIRST["recording_id"].isin(next(sides(out, 1)))])
    assert (result.outcome, result.candidate, result.in_use) == ("waiting", None, 1)


def test_few_speakers_both_decide_and_test_and_the_result_says_so(tmp_path, night):
    few = THREE[NUMBERS[THREE.index] < 4]
    night(tmp_path, few[1:])
    result = night(tmp_path, few)
    assert (result.outcome, result.also_tested_on) == ("promoted", ("de", "es", "it"))


def test_a_corpus_without_labels_waits_unless_it_has_lost_them(tmp_path, out, night):
    unlabelled = FIRST.assign(language=None)
    assert night(tmp_path / "new", unlabelled).outcome == "waiting"
    with pytest.raises(UsageError, match="no recording has a language"):
        night(out, unlabelled)


def test_it_takes_over_from_slid_train_and_may_change_the_features(tmp_path, client, night):
    store(tmp_path, FIRST)
    slid_batch.train(tmp_path, name="nightly", config={"train": QUICK}, client=client)
    assert slid_batch.retrain(tmp_path, client=client).outcome == "unchanged"
    write_features(tmp_path, FIRST, planted(FIRST, language=0, columns=5), name="encoder")
    comparison = night(tmp_path, features="encoder").comparison
    assert (comparison.overall.in_use, comparison.is_no_worse, in_use(tmp_path)) == (1, False, 1)


@pytest.mark.parametrize("outcome", ["promoted", "rejected"])
def test_a_kill_at_any_write_leaves_no_unpromoted_model_in_use(out, night, monkeypatch, outcome):
    """Each copy is the models as a kill before one of the writes would leave them."""
    store(out, THREE if outcome == "promoted" else mislabelled(out))
    copies, create = [], Location.create

    def copy_and_create(file):
        if Path(file.path).is_relative_to(out / "models"):
            copies.append(shutil.copytree(out, out.parent / f"killed-{len(copies)}"))
        return create(file)

    with monkeypatch.context() as patch:
        patch.setattr(Location, "create", copy_and_create)
        assert night(out).outcome == outcome
    assert {in_use(copy) for copy in copies} == ({1, 2} if outcome == "promoted" else {1})
    for copy in {copies[2], copies[-3], copies[-1]}:
        shutil.rmtree(copy / ".slid/retraining/nightly/.slid")
        assert night(copy).outcome == outcome
        assert (in_use(copy) > 1) == (outcome == "promoted")


def test_what_cannot_be_compared_is_refused(out, night):
    for settings, message in [
        ({"model": "nb,lda"}, "one kind of model"),
        ({"group_by": "recording"}, "unseen speakers"),
        ({"target": "label"}, "cannot be compared"),
    ]:
        with pytest.raises(UsageError, match=message):
            night(out, **settings)
    workshop = Store(Location.parse(out / ".slid/retraining/nightly"))
    with lock.hold(workshop, "other"), pytest.raises(SlidError, match="another run"):
        night(out)
    shutil.rmtree(out / "models/nightly/versions")
    with pytest.raises(UsageError, match="which speakers"):
        night(out)


def test_the_nightly_job_refreshes_and_then_trains(tmp_path, client):
    rows = ["path,language,speaker"]
    for index in range(8):
        write_voice(tmp_path / f"{index}.wav", seconds=5, seed=index)
        rows.append(f"{index}.wav,{['de', 'it'][index % 2]},{index}")
    manifest, out = tmp_path / "list.csv", tmp_path / "out"
    manifest.write_text("\n".join(rows[:-1]))
    slid_batch.extract(manifest, out, client=client)
    done = slid("retrain", out, "--model", "nb", "--scheduler", client.scheduler.address)
    assert "version 1 promoted" in done.stdout

    manifest.write_text("\n".join(rows))
    night = runpy.run_path(str(Path(__file__).parents[2] / "jobs" / "nightly.py"))["night"]
    night(manifest, out, "nightly", config={"identify": {"model": "nightly"}}, client=client)
    assert len(table(out, "recordings/stage=turns")) == 8
    assert len(slid_batch.models(out).versions) == 2
