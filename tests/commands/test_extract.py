import csv
import os
import shutil
import subprocess
import sys

import dask.dataframe
import duckdb
import numpy as np
import pyarrow.parquet
import pytest
import soundfile

import slid_batch
from tests.helpers import assert_same_tables, ledger, slid, table, voice, write_voice
from tests.oracle import assert_agrees, librosa_file


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    root = tmp_path_factory.mktemp("sample")
    manifest = slid("sample", root / "corpus").stdout.strip()
    slid("extract", manifest, root / "out", "--workers", "2")
    return manifest, root / "out"


@pytest.mark.parametrize("folder", ["recordings", "features/mfcc44"])
def test_four_readers_see_the_same_table(sample, folder):
    path = sample[1] / folder
    expected = table(sample[1], folder)
    frames = [
        pyarrow.parquet.read_table(path).to_pandas(),
        dask.dataframe.read_parquet(path).compute(scheduler="sync"),
        duckdb.sql(f"from read_parquet('{path}/**/*.parquet', hive_partitioning = true)").df(),
    ]
    assert set(expected.language.dropna()) >= {"en", "es", "fr", "it", "ru"}
    for frame in frames:
        assert sorted(frame.columns) == sorted(expected.columns)
        assert sorted(frame.recording_id) == sorted(expected.recording_id)


def test_one_worker_and_a_remote_scheduler_give_the_same_tables(sample, tmp_path, client):
    slid("extract", sample[0], tmp_path / "one", "--workers", "1")
    slid("extract", sample[0], tmp_path / "remote", "--scheduler", client.scheduler.address)
    assert_same_tables(tmp_path / "one", sample[1])
    assert_same_tables(tmp_path / "remote", sample[1])


def test_lossless_real_speech_agrees_with_librosa_from_file_to_table(sample, tmp_path, client):
    (corpus := tmp_path / "corpus").mkdir()
    for index, path in enumerate(ledger(sample[1]).path[::4]):
        samples, _ = soundfile.read(path)
        channels = np.c_[samples, np.roll(samples, 2) / 2] if index % 3 == 0 else samples
        rate, kind = [(16_000, "wav"), (22_050, "flac"), (8_000, "wav")][index // 2 % 3]
        soundfile.write(corpus / f"{index}.{kind}", channels, rate)
    slid_batch.extract(corpus, tmp_path / "out", client=client)
    features = table(tmp_path / "out", "features/mfcc44")
    for path in corpus.iterdir():
        rows = features[features.recording_id == path.name]
        assert_agrees(rows.loc[:, "mfcc_mean_01":"zcr_var"], librosa_file(path))


def test_times_are_those_of_the_original_file(tmp_path, client):
    soundfile.write(tmp_path / "late.flac", np.pad(voice(5.5), 160_000), 16_000)
    slid_batch.extract(tmp_path / "late.flac", tmp_path / "out", client=client)
    rows = table(tmp_path / "out", "features/mfcc44")
    np.testing.assert_allclose(rows[["start", "end"]], [[10, 14], [14, 15.5]], atol=0.1)
    assert ledger(tmp_path / "out").duration["late.flac"] == 25.5


def test_awkward_files_get_their_status_and_length(corpora, tmp_path):
    done = slid("extract", corpora / "awkward/audio", tmp_path, status=1)
    assert "over the budget of 5%" in done.stderr
    rows = ledger(tmp_path)
    with open(corpora / "awkward/expected.csv") as file:
        expected = [row for row in csv.DictReader(file) if row["status"] != "ignored"]
    assert dict(rows.status) == {row["recording_id"]: row["status"] for row in expected}
    for row in filter(lambda row: row["seconds"], expected):
        assert rows.duration[row["recording_id"]] == pytest.approx(float(row["seconds"]), abs=0.25)
    assert rows.reason[rows.status != "ok"].notna().all()
    assert (
        np.isfinite(table(tmp_path, "features/mfcc44").loc[:, "mfcc_mean_01":"zcr_var"]).all().all()
    )


def test_odd_names_stay_text(tmp_path, client):
    names = ["x=1 [a]/b*%20.wav", os.fsdecode(b"caf\xe9/a::b.wav"), "x/=SUM(A1).wav"]
    for name in names:
        write_voice(tmp_path / "in [1]" / name)
    out = tmp_path / "out [1]"
    slid_batch.extract(tmp_path / "in [1]", out, layout="{language}", client=client)
    assert set(table(out, "features/mfcc44").language) == {"x=1 [a]", "caf\\xe9", "x"}
    assert slid_batch.extract(tmp_path / "in [1]", out, client=client).relabelled == 0


def test_corpus_and_out_may_be_urls(sample, tmp_path):
    from distributed import Client

    manifest = slid_batch.sample(f"memory://{tmp_path}/corpus")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, threads_per_worker=2, set_as_default=False, **loopback) as threads:
        first = slid_batch.extract(manifest, f"memory://{tmp_path}/out", client=threads)
        again = slid_batch.extract(manifest, f"memory://{tmp_path}/out", client=threads)
    assert first.stages[0].statuses == {"ok": len(ledger(sample[1]))}
    assert again.processed == 0


def test_a_script_needs_no_main_guard_and_keeps_its_environment(tmp_path):
    write_voice(tmp_path / "a.wav")
    (tmp_path / "job.py").write_text(
        "import os, slid_batch\n"
        "print(slid_batch.extract('a.wav', 'out', workers=1).processed)\n"
        "print(os.environ.get('OPENBLAS_NUM_THREADS'))"
    )
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_NUM_THREADS"}
    output = subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, env=environment)
    assert output.split() == [b"1", b"None"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["extract", "nowhere", "out"], "does not exist"),
        (["extract", ".", "."], "is the corpus"),
        (["extract", ".", "a.wav"], "OUT must be a folder"),
        (["extract", ".", ""], "a path is empty"),
        (["extract", ".", "out", "--workers", "0"], "bad setting cluster.workers"),
        (["extract", ".", "out", "--features", "mfcc"], "bad setting extract.features"),
        (["extract", ".", "out", "--layout", "{lang}"], "must use {language}"),
        (["extract", ".", "out", "--config", "none.toml"], "cannot read the configuration"),
        (["status", "out"], "holds no results"),
    ],
)
def test_bad_usage_is_one_message_and_writes_nothing(tmp_path, arguments, message):
    write_voice(tmp_path / "a.wav")
    assert message in slid(*arguments, status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["a.wav"]


def test_status_names_failures(tmp_path, client):
    write_voice(tmp_path / "corpus/a.wav")
    (tmp_path / "corpus/b.mp3").touch()
    shutil.copy(tmp_path / "corpus/b.mp3", tmp_path / "corpus/c.mp3")
    slid_batch.extract(tmp_path / "corpus", tmp_path / "out", failure_budget=1, client=client)
    text = slid("status", tmp_path / "out").stdout
    assert "mfcc44: 1 ok, 2 failed" in text
    assert "b.mp3 and 1 more: failed, the file is empty" in text


def test_help_imports_no_heavy_library():
    script = "import sys, slid_batch.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pyarrow", "dask", "pydantic", "fsspec"} & set(modules)


def test_a_program_that_logs_hears_nothing_from_the_local_cluster(tmp_path):
    write_voice(tmp_path / "corpus" / "a.wav")
    program = (
        "import logging, slid_batch; logging.basicConfig(level=logging.INFO); "
        "slid_batch.extract('corpus', 'out', workers=1)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "1 of 1 files" in done.stderr
    assert "distributed" not in done.stderr


def test_a_linked_manifest_is_read_where_the_link_is(tmp_path, client):
    write_voice(tmp_path / "corpus" / "a.wav")
    (tmp_path / "ab12").write_text("path\na.wav")
    (tmp_path / "corpus" / "list.csv").symlink_to(tmp_path / "ab12")
    slid_batch.extract(tmp_path / "corpus" / "list.csv", tmp_path / "out", client=client)
    assert ledger(tmp_path / "out").status.to_dict() == {"a.wav": "ok"}


def test_slips_with_labels_links_and_arguments_are_caught(tmp_path, client):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    for name in "ab":
        write_voice(corpus / "march" / f"{name}.wav")
    (corpus / "latest").symlink_to(corpus / "march")

    def extract_with(*languages):
        (corpus / "l.csv").write_text(
            "path,language\nmarch/a.wav,{}\nmarch/b.wav,{}".format(*languages)
        )
        return slid_batch.extract(corpus / "l.csv", out, client=client)

    with pytest.raises(slid_batch.UsageError, match="'01' and '1'"):
        extract_with("1", "01")
    assert "'Cantonese' and 'yue' count as" in extract_with("yue", "Cantonese").warnings[0]
    summary = slid_batch.extract(corpus, out, client=client)
    assert summary.recordings == 2
    assert "2 of the recordings lose their language" in summary.warnings[0]
    with pytest.raises(slid_batch.UsageError, match="CORPUS first"):
        slid_batch.extract(out, corpus)
    assert not (corpus / "runs").exists()
    next(out.glob("features/*/*/*.parquet")).write_bytes(b"")
    assert slid_batch.extract(corpus, out, client=client).processed == 2
