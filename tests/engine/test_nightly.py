"""What a scheduled run needs: limits on time, audio that comes and goes, and tidy folders."""

import json
import os
import shutil
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

import slid_batch
from slid_batch.engine.store import Store
from slid_batch.stages.stored_features import find_features
from tests.helpers import assert_same_tables, ledger, slid, spoil, table, write_voice
from tests.servers import on_opening_audio, with_startup_code


@pytest.fixture
def corpus(tmp_path):
    for index in range(6):
        write_voice(tmp_path / f"corpus/{['de', 'it'][index % 2]}/{index}.wav", 2, seed=index)
    return tmp_path / "corpus"


@pytest.fixture
def out(tmp_path, corpus, client):
    slid_batch.extract(corpus, tmp_path / "out", layout="{language}", client=client)
    return tmp_path / "out"


def test_max_runtime_takes_the_newest_and_accounts_for_the_rest(tmp_path, client):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    for index in range(80):
        write_voice(corpus / f"{index * 7 % 80}.wav", 1.2, seed=index)
    slid_batch.extract(corpus, tmp_path / "warm", client=client)
    slow = f"if str(arguments[0]).startswith({str(corpus)!r}): time.sleep(0.1)"
    client.run(exec, on_opening_audio(slow), {})
    summary = slid_batch.extract(corpus, out, max_runtime="2s", client=client)
    newest_first = ledger(out).loc[[f"{index * 7 % 80}.wav" for index in reversed(range(80))]]
    assert 0 < summary.processed < 80
    assert (
        list(newest_first.status) == ["ok"] * summary.processed + ["deferred"] * summary.postponed
    )
    corpus = corpus.rename(tmp_path / "quick")
    assert slid_batch.extract(corpus, out, client=client).processed == summary.postponed
    assert set(ledger(out).status) == {"ok"}
    assert '"max_runtime"' not in (out / ".slid/state.json").read_text()


@pytest.mark.parametrize("runtime", ["soon", "-5m", "0", "nan"])
def test_a_bad_runtime_is_refused(tmp_path, corpus, runtime):
    with pytest.raises(slid_batch.UsageError, match="max_runtime"):
        slid_batch.extract(corpus, tmp_path / "out", max_runtime=runtime)


def test_keep_missing_is_remembered_and_outlasts_new_settings(corpus, out, client):
    before = table(out, "features/mfcc44")
    shutil.rmtree(corpus / "de")
    (corpus / "it/1.wav").unlink()
    summary = slid_batch.extract(corpus, out, keep_missing=True, client=client)
    assert (summary.kept_missing, summary.deleted) == (4, 0)
    assert table(out, "features/mfcc44").equals(before)
    slid_batch.extract(corpus, out, config={"slicing": {"seconds": 1}}, client=client)
    counts = table(out, "features/mfcc44").recording_id.value_counts()
    assert sorted(counts) == [1, 1, 1, 1, 2, 2]
    found = find_features(Store.existing(out), "mfcc44")
    assert (len(found.files), found.description.settings["slicing"]["seconds"]) == (1, 1)
    with pytest.raises(slid_batch.SlidError, match="Is the share mounted"):
        slid_batch.extract(corpus, out, keep_missing=False, client=client)


def test_keep_missing_keeps_the_transcripts_too(tmp_path, corpus, client):
    manifest, out = corpus / "list.csv", tmp_path / "out"
    manifest.write_text("path,text,speaker\nde/0.wav,null,a\nit/1.wav,uno,b\nde/2.wav,zwei,c")
    slid_batch.extract(manifest, out, keep_missing=True, client=client)
    (corpus / "it/1.wav").unlink()
    manifest.write_text("path,text,speaker\nit/1.wav,uno,z\nde/2.wav,two,c")
    assert slid_batch.extract(manifest, out, client=client).due == 0
    assert list(ledger(out).status + ledger(out).speaker) == ["oka", "okc", "okz"]
    assert list(table(out, "metadata").text) == ["null", "two", "uno"]


def test_a_copy_with_new_times_is_known_by_its_content(tmp_path, corpus, out, client):
    copy = shutil.copytree(corpus, tmp_path / "copy", copy_function=shutil.copyfile)
    write_voice(copy / "de/0.wav", 2, seed=99)  # Of the same size.
    assert slid_batch.extract(copy, out, client=client).processed == 1
    slid_batch.extract(copy, tmp_path / "fresh", layout="{language}", client=client)
    assert_same_tables(out, tmp_path / "fresh")


def test_a_file_that_grows_while_it_is_read_waits_for_the_next_run(tmp_path, corpus, client):
    upload, out = corpus / "upload.wav", tmp_path / "out"
    write_voice(upload, 3)
    whole = upload.read_bytes()
    upload.write_bytes(whole[:20])
    grow = f"if name == 'upload.wav': os.truncate({str(upload)!r}, 30)"
    done = slid(
        "extract", corpus, out, env=with_startup_code(tmp_path / "x", on_opening_audio(grow))
    )
    assert "1 left for the next run" in done.stdout
    assert ledger(out).reason["upload.wav"] == "it is still being written"
    upload.write_bytes(whole)
    patient = {"nightly": {"settle_time": "5m"}}
    assert slid_batch.extract(corpus, out, config=patient).postponed == 1
    os.utime(upload, (time.time() - 400,) * 2)
    assert slid_batch.extract(corpus, out, client=client).processed == 1
    assert ledger(out).duration["upload.wav"] == 3


def test_a_dry_run_gives_each_reason_and_writes_nothing(tmp_path, corpus, out):
    write_voice(corpus / "de/new.wav", 60)
    write_voice(corpus / "de/0.wav", 2, seed=50)
    (corpus / "it/1.wav").unlink()
    spoil(corpus)
    files = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    plan = json.loads(slid("extract", corpus, out, "--dry-run", "--json", "--layout", "").stdout)
    assert {work["reason"]: (work["files"], work["example"]) for work in plan["work"]} == {
        "new": (1, "de/new.wav"),
        "changed": (1, "de/0.wav"),
        "relabelled or moved": (4, "de/2.wav"),
        "deleted": (1, "it/1.wav"),
    }
    summary = slid_batch.extract(corpus, out, config={"slicing": {"seconds": 2}}, dry_run=True)
    assert "other settings: 4, 0.1 min of audio (mfcc44)" in str(summary)
    assert files == {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    assert slid_batch.extract(corpus, tmp_path / "none", dry_run=True).due == 6
    assert not (tmp_path / "none").exists()


def test_a_hundred_nights_leave_few_files_and_folders(tmp_path, corpus, out, client):
    (out / "runs/notes.txt").write_text("mine")
    for night in range(100):
        write_voice(corpus / f"{['de', 'it'][night % 2]}/night{night}.wav", 1.1, seed=night)
        slid_batch.extract(corpus, out, client=client)
    slid_batch.extract(corpus, fresh := tmp_path / "fresh", layout="{language}", client=client)
    assert_same_tables(out, fresh)
    for folder in ("recordings", "features"):
        nightly, single = (len(list((o / folder).rglob("*.parquet"))) for o in (out, fresh))
        assert nightly <= 3 * single
    assert len(list((out / "runs").iterdir())) == 60 + 1


def test_metrics_follow_each_run(corpus, out, client):
    def metrics():
        families = text_string_to_metric_families((out / "metrics.prom").read_text())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    assert metrics()["slid_run_success",] == 1
    assert metrics()["slid_audio_seconds", "mfcc44"] == pytest.approx(12)
    (corpus / "de/page.wav").write_text("<html>")
    with pytest.raises(slid_batch.FailureBudgetError):
        slid_batch.extract(corpus, out, client=client)
    assert metrics()["slid_run_success",] == 0
    assert metrics()["slid_recordings", "mfcc44", "failed"] == 1
