from pathlib import Path

import pandas as pd
import pytest
import soundfile

from slid_batch.commands.sample import sample
from slid_batch.errors import UsageError
from slid_batch.storage import Location


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Path(sample(tmp_path_factory.mktemp("sample"))).parent


def test_the_manifest_lists_every_recording_within_the_size_limit(corpus):
    recordings = {file.relative_to(corpus).as_posix() for file in corpus.rglob("*.opus")}
    assert set(pd.read_csv(corpus / "manifest.csv")["path"]) == recordings
    assert sum(file.stat().st_size for file in corpus.rglob("*")) <= 1_500_000


def test_sentences_are_labelled_and_credited(corpus):
    sentences = pd.read_csv(corpus / "manifest.csv").dropna()
    assert sentences["language"].value_counts().to_dict() == dict.fromkeys(
        ["en", "es", "fr", "it", "ru"], 6
    )
    assert all(3 <= soundfile.info(corpus / path).duration <= 10 for path in sentences["path"])
    assert sentences.query("language in ['en', 'es']")["speaker"].nunique() == 1
    credit = (corpus / "LICENSE.md").read_text()
    assert all(f"`{speaker}`" in credit for speaker in sentences["speaker"])


def test_each_dialogue_has_two_voices_and_two_languages(corpus):
    turns = pd.read_csv(corpus / "turns.csv")
    manifest = pd.read_csv(corpus / "manifest.csv")
    assert set(turns["path"]) == set(manifest["path"][manifest["language"].isna()])
    assert (turns["end"] - turns["start"]).min() >= 4
    for path, own in turns.groupby("path"):
        assert own["speaker"].nunique() == own["language"].nunique() == 2
        duration = soundfile.info(corpus / path).duration
        assert duration == pytest.approx(own["end"].max() + 0.5, abs=0.03)


def test_the_rttm_agrees_with_the_table_of_turns(corpus):
    turns = pd.read_csv(corpus / "turns.csv")
    rttm = pd.read_csv(corpus / "reference.rttm", sep=" ", header=None)
    assert list(rttm[1] + ".opus") == list(turns["path"])
    assert list(rttm[3] + rttm[4]) == pytest.approx(list(turns["end"]), abs=0.002)
    assert list(rttm[7]) == list(turns["speaker"])


def test_a_rerun_restores_what_is_missing_and_touches_nothing_else(tmp_path):
    manifest = Path(sample(tmp_path))
    manifest.unlink()
    written = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.opus")}
    sample(tmp_path)
    assert manifest.exists()
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.opus")} == written


@pytest.mark.parametrize("name", ["manifest.csv", "en"])
def test_a_file_of_the_user_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=name):
        sample(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_text() == "mine"


def test_a_url_works_like_a_folder(tmp_path):
    manifest = Location.parse(sample(f"memory://{tmp_path.name}"))
    assert manifest.read_bytes().startswith(b"path,language,speaker,gender\n")
    manifest.parent.remove_tree()
