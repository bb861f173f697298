"""Reruns do only what is out of date, and end with the tables of a fresh run."""

import itertools
import random
import shutil

import pyarrow.parquet as pq
import pytest

import slid_batch
from slid_batch import FailureBudgetError, SlidError, UsageError
from slid_batch.engine import run
from slid_batch.engine.store import Store
from slid_batch.stages.catalogue import read_table
from slid_batch.stages.mfcc44 import Mfcc44Stage
from slid_batch.storage import Location
from tests.helpers import assert_same_tables, ledger, table, write_voice


class Site:
    """A corpus with a manifest, and its OUT."""

    def __init__(self, root, client):
        self.root, self.client, self.out = root, client, root / "out"
        self.manifest = root / "corpus/list.csv"
        self.labels, self.seeds = {}, itertools.count()
        for index in range(6):
            self.put(f"{index}.wav", ["German", "it"][index % 2])

    def put(self, name, language):
        seed = next(self.seeds)
        write_voice(self.root / "corpus" / name, 1.5 + seed % 5, seed)
        self.labels[name] = language

    def extract(self, out=None, **options):
        rows = [f"{name},{language},s{language}" for name, language in self.labels.items()]
        self.manifest.write_text("\n".join(["path,language,speaker", *rows]))
        return slid_batch.extract(self.manifest, out or self.out, client=self.client, **options)

    def assert_fresh(self, **options):
        fresh = self.root / f"fresh{next(self.seeds)}"
        self.extract(fresh, **options)
        assert_same_tables(self.out, fresh)


@pytest.fixture
def site(tmp_path, client):
    site = Site(tmp_path, client)
    site.extract()
    return site


def test_nothing_changed_needs_no_cluster_and_rewrites_nothing(site, monkeypatch):
    files = {path: path.stat().st_mtime_ns for path in site.out.rglob("*.parquet")}
    monkeypatch.setattr(run, "connect", None)
    assert site.extract().processed == 0
    assert files == {path: path.stat().st_mtime_ns for path in site.out.rglob("*.parquet")}


def test_only_new_and_changed_files_are_decoded(site):
    site.put("new.wav", "fr")
    site.put("0.wav", "German")
    site.labels["1.wav"] = "Spanish"
    del site.labels["2.wav"]
    summary = site.extract()
    assert (summary.processed, summary.relabelled, summary.deleted) == (2, 1, 1)
    features = table(site.out, "features/mfcc44").set_index("recording_id")
    assert features.loc["1.wav", ["language", "speaker"]].tolist() == ["es", "sSpanish"]
    site.assert_fresh()


def test_random_edits_converge(site):
    chance = random.Random(1)
    for _ in range(8):
        for _ in range(3):
            name, language = f"{chance.randrange(9)}.wav", chance.choice(["de", "", "a/b", "nan"])
            action = chance.choice(["put", "relabel", "delete"])
            if action == "put":
                site.put(name, language)
            elif name in site.labels and action == "relabel":
                site.labels[name] = language
            else:
                site.labels.pop(name, None)
        site.extract(allow_deletions=True)
        site.assert_fresh()


def test_new_settings_redo_the_stage_and_are_remembered(site):
    config = {"slicing": {"seconds": 2}}
    assert site.extract(config=config).processed == 6
    assert site.extract().processed == 0
    site.assert_fresh(config=config)


@pytest.mark.parametrize("folder", ["features", "features/mfcc44/language=it", "recordings"])
def test_files_deleted_from_out_are_restored(site, folder):
    shutil.rmtree(site.out / folder)
    site.extract()
    site.assert_fresh()


def test_a_stop_between_any_two_file_operations_loses_and_repeats_nothing(site, monkeypatch):
    site.put("0.wav", "fr")
    site.labels["1.wav"] = "es"
    before = shutil.copytree(site.out, site.root / "before")
    site.extract(fresh := site.root / "fresh")
    budget = None

    def stopping(operation):
        def wrapper(*files):
            nonlocal budget
            if (
                budget is not None
                and files[-1].name.endswith(".parquet")
                and (budget := budget - 1) < 0
            ):
                raise KeyboardInterrupt
            operation(*files)

        return wrapper

    monkeypatch.setattr(Location, "move_to", stopping(Location.move_to))
    monkeypatch.setattr(Location, "remove", stopping(Location.remove))
    for allowed in itertools.count():
        budget = allowed
        out = shutil.copytree(before, site.root / f"out{allowed}")
        try:
            site.extract(out)
            break
        except KeyboardInterrupt:
            budget = None
        rows = read_table(Store.existing(out), *Mfcc44Stage.tables)[1].to_pandas()
        assert not rows.duplicated(["recording_id", "segment"]).any()
        assert set(rows.recording_id) >= set(site.labels) - {"0.wav"}
        assert site.extract(out).processed <= 1
        assert_same_tables(out, fresh)
    assert allowed >= 8


def test_a_missing_mount_is_not_a_deletion(site):
    for file in site.manifest.parent.glob("*.wav"):
        file.unlink()
    with pytest.raises(SlidError, match=r"6 of the 6 recordings .* Is the share mounted"):
        site.extract()
    assert (ledger(site.out).status == "ok").sum() == 6


def test_another_corpus_is_refused_and_a_moved_one_decodes_nothing(site, client):
    moved = shutil.copytree(site.manifest.parent, site.root / "moved") / "list.csv"
    assert slid_batch.extract(moved, site.out, client=client).processed == 0
    assert ledger(site.out).path["0.wav"] == str(moved.with_name("0.wav"))
    for name in site.labels:
        write_voice(site.root / "other" / name, 1.1)
    with pytest.raises(UsageError, match="Choose another OUT"):
        slid_batch.extract(site.root / "other", site.out, client=client)


def test_an_emptied_table_keeps_its_schema_and_other_people_s_files_stay(site):
    schema = pq.read_table(site.out / "features/mfcc44").schema
    theirs = site.out / "features/mfcc44/language=it/_notes.txt"
    theirs.write_text("mine")
    site.labels.clear()
    site.extract(allow_deletions=True)
    emptied = pq.read_table(site.out / "features/mfcc44")
    assert (len(emptied), emptied.schema) == (0, schema)
    assert theirs.read_text() == "mine"


def test_a_failed_file_is_tried_again_only_when_it_changes_or_on_request(site):
    site.labels["late.wav"] = "de"
    with pytest.raises(FailureBudgetError, match="1 of the 1 files"):
        site.extract()
    assert ledger(site.out).reason["late.wav"] == "there is no such file"
    assert site.extract().processed == 0
    assert site.extract(retry_failed=True, failure_budget=1).failed == 1
    site.put("late.wav", "de")
    site.extract()
    assert ledger(site.out).status["late.wav"] == "ok"


def test_a_newer_format_is_refused(site):
    state = site.out / ".slid/state.json"
    state.write_text(state.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(SlidError, match="Upgrade slid-batch"):
        site.extract()
