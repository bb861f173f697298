"""The Python API for notebooks, and the curation job, against one real run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import slid_batch
from slid_batch.errors import DecodeError, UsageError
from tests.helpers import SAMPLE, read_audio, table
from tests.training.tables import planted, recordings_of, write_features

JOB = Path(__file__).parents[2] / "jobs" / "curate_for_asr.py"
CALL = SAMPLE / "dialogues/en-it.opus"


@pytest.fixture(scope="module")
def curated(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("curated")
    (folder / "calls").mkdir()
    shutil.copy(CALL, folder / "calls")
    places = [folder / name for name in ("calls", "out", "dest")]
    settings = (JOB.parents[1] / "conf/curate-for-asr.toml").read_text()
    (folder / "quick.toml").write_text(f'{settings}\n[identify]\nmodel = "base"')
    options = ["--config", folder / "quick.toml", "--scheduler", client.scheduler.address]
    subprocess.run([sys.executable, JOB, *places, *options], check=True)
    return folder


def test_each_curated_segment_is_one_speakers_in_its_folders_language(curated):
    truth = pd.read_csv(SAMPLE / "turns.csv").query("path == 'dialogues/en-it.opus'")
    for language, own in truth.groupby("language"):
        manifest = curated / f"dest/language={language}/manifest.jsonl"
        lines = [json.loads(line) for line in manifest.read_text().splitlines()]
        assert len({line["speaker"] for line in lines}) == 1
        assert sum(line["duration"] for line in lines) > 0.7 * (own.end - own.start).sum()
        for line in lines:
            assert soundfile.info(line["audio_filepath"]).duration == line["duration"]
            start, end = (int(time) / 1000 for time in line["id"].split("-")[-2:])
            assert ((own.start - 0.4 < start) & (end < own.end + 0.4)).any()
    page = (curated / "out/report.html").read_text()
    assert "Italian" in page
    assert "<audio" not in page


def test_one_file_or_array_gives_the_jobs_rows(curated):
    import torch

    threads = torch.get_num_threads()
    results = slid_batch.open_results(curated / "out")
    found = slid_batch.diarize_audio(CALL, with_languages=True, config=curated / "quick.toml")
    assert torch.get_num_threads() == threads
    pd.testing.assert_frame_equal(found.turns, results["turns"].iloc[:, 1:], atol=0.01)
    heard = slid_batch.identify_audio(read_audio(CALL), 16_000, model="base")
    pd.testing.assert_frame_equal(heard.spans, results["language_spans"].iloc[:, 1:], atol=0.01)
    assert next(iter(heard.candidates)) == results["languages"].candidates[0][0]["language"]
    assert slid_batch.identify_audio(np.zeros(16_000), 8000, model="base").outcome == "no_speech"


def test_an_array_may_be_of_integers_with_its_channels_either_way():
    stereo = np.tile((read_audio(CALL)[: 8 * 16_000 : 2] * 2**15).astype(np.int16), (2, 1))
    rows, columns, floats = (
        slid_batch.diarize_audio(each, 8000, method="kmeans").turns
        for each in (stereo, stereo.T, stereo[0] / 2**15)
    )
    assert 6 < rows.end.max() <= 8
    assert rows.equals(columns)
    assert rows.equals(floats)
    assert slid_batch.diarize_audio([], 8000, method="kmeans").status == "too_short"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(99),), "sample_rate is None"),
        ((np.zeros((20, 99)), 8000), r"shape \(20, 99\)"),
        (([1, 2], 8000), "holds int64"),
        ((CALL, 8000), "knows its own rate"),
        ((SAMPLE,), "is not a file"),
        ((JOB,), "curate_for_asr.py: "),
    ],
)
def test_what_is_not_one_recording_is_refused(arguments, message):
    with pytest.raises((UsageError, DecodeError), match=message):
        slid_batch.diarize_audio(*arguments, method="kmeans")


def test_frames_are_exact_where_a_kill_has_left_parts_behind(curated, tmp_path, client):
    out = shutil.copytree(curated / "out", tmp_path / "out")
    results = slid_batch.open_results(out)
    counts = {name: len(table(out, name)) for name in results.tables}
    assert {"recordings", "features/mfcc44", "turns", "speakers", "quality"} <= counts.keys()
    for file in list(out.rglob("*.parquet")):
        if "recordings" not in file.parts:
            shutil.copy(file, file.with_stem(f"{file.stem}-1"))
    assert len(table(out, "turns")) == 2 * counts["turns"]
    for name, count in counts.items():
        frame = results[name]
        assert len(frame) == count > 0
        lazy = results.dask(name).compute().reset_index(drop=True)
        pd.testing.assert_frame_equal(lazy, frame, check_dtype=False, check_column_type=False)
    features = results.dask("mfcc44")
    assert len(features) == features.language.value_counts().compute()["und"]
    with pytest.raises(UsageError, match="It has: recordings, "):
        results.pandas("turn")


def test_a_feature_set_has_the_columns_that_its_settings_gave(tmp_path):
    rows = recordings_of([("ann", "de")])
    write_features(tmp_path, rows, planted(rows, columns=3), name="encoder")
    frame = slid_batch.open_results(tmp_path)["encoder"]
    assert frame.filter(regex=r"^value_\d+$").count().tolist() == [4, 4, 4]
