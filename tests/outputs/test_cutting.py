"""Cut audio, and what an export may and may not touch."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import slid_batch
from slid_batch.corpus.reading import read_corpus
from slid_batch.errors import FailureBudgetError, SlidError, UsageError
from slid_batch.outputs import cutting
from slid_batch.storage import Location
from tests.helpers import slid, write_voice
from tests.outputs.conftest import ODD
from tests.results import write_results


def pieces(dest):
    rows = pd.read_csv(dest / "audio.csv")
    assert {dest / path for path in rows.path} == set(dest.rglob("*-*.wav"))
    return rows


def test_pieces_are_the_speakers_own_samples_and_a_corpus_themselves(out, tmp_path, client):
    dest = tmp_path / "dest"
    slid_batch.export(out, dest, format="audio", client=client)
    rows = pieces(dest).set_index(["source_recording_id", "source_start"])
    talk, _ = soundfile.read(tmp_path / "corpus/en/talk.wav")
    piece, rate = soundfile.read(dest / rows.path["en/talk.wav", 12])
    assert np.array_equal(piece, talk[12 * rate : 15 * rate])
    call, _ = soundfile.read(tmp_path / "corpus/it/talk.wav", start=3 * 8000)
    piece, _ = soundfile.read(dest / rows.path["it/talk.wav", 3])
    assert np.corrcoef(piece[::2], call[:, 1])[0, 1] > 0.99
    again = read_corpus(Location.parse(dest / "audio.csv"), layout="", out=Location.parse(out))
    assert len(again.recordings["file_version"].drop_null()) == 6


def test_the_commands_work_on_real_turns(tmp_path, client, lhotse):
    manifest = slid_batch.sample(tmp_path / "sample")
    dialogue, out = tmp_path / "sample/dialogues/en-it.opus", tmp_path / "out"
    slid_batch.diarize(dialogue, out, method="kmeans", speakers=2, client=client)
    slid(
        "export",
        out,
        tmp_path / "dest",
        "--format",
        "audio",
        "--scheduler",
        client.scheduler.address,
    )
    assert pieces(tmp_path / "dest").speaker.nunique() == 2
    # The sample is Opus, which Lhotse decodes at another rate than we do.
    slid_batch.export(out, tmp_path / "dest", format="lhotse")
    lhotse.validate(lhotse.load_manifest(tmp_path / "dest/recordings.jsonl.gz"), read_data=True)
    result = slid_batch.evaluate(
        out, rttm=os.path.join(os.path.dirname(manifest), "reference.rttm")
    )
    assert [each.recording_id for each in result.turns.recordings] == ["en-it.opus"]


def test_a_second_export_replaces_its_own_files_and_no_others(out, tmp_path, client):
    dest = tmp_path / "dest"
    slid_batch.export(out, dest, format="audio", client=client)
    slid_batch.export(out, dest, format="rttm")
    mine, draft = dest / "audio/mine.wav", dest / f"audio/.{'0' * 32}.tmp"
    mine.touch()
    draft.touch()
    slid_batch.export(out, dest, format="audio", languages="de", client=client)
    assert len(pieces(dest)) == 1
    assert len(os.listdir(dest / "audio")) == 2
    assert mine.exists()
    assert (dest / "turns.rttm").exists()


def test_a_changed_or_spoilt_file_costs_only_itself(out, tmp_path, client):
    dest, spoilt = tmp_path / "dest", tmp_path / "corpus" / ODD
    slid_batch.export(out, dest, format="audio", client=client)
    write_voice(tmp_path / "corpus/en/talk.wav", 20, seed=9)
    before = spoilt.stat()
    spoilt.write_bytes(bytes(before.st_size))
    os.utime(spoilt, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(FailureBudgetError, match="2 of the 3") as caught:
        slid_batch.export(out, dest, format="audio", client=client)
    summary = caught.value.summary
    assert set(summary.faults) == {"en/talk.wav", ODD}
    assert summary.dropped_hours["could not be cut"] * 3600 == pytest.approx(17)
    assert set(pieces(dest).source_recording_id) == {"it/talk.wav"}


def test_an_export_over_its_budget_says_what_it_lost_and_why(out, tmp_path):
    write_voice(tmp_path / "corpus/en/talk.wav", 19)
    done = slid("export", out, tmp_path / "dest", "--format", "audio", "--workers", 1, status=1)
    assert "dropped 15.0 s: could not be cut" in done.stdout
    assert "The first is en/talk.wav: the file has changed" in done.stderr


@pytest.mark.parametrize("format", ["nemo", "lhotse", "kaldi"])
def test_a_name_that_is_not_utf8_is_cut_and_never_pointed_at(tmp_path, client, format):
    corpus, dest = tmp_path / "corpus", tmp_path / "dest"
    write_voice(corpus / "a.wav", 3)
    (corpus / "a.wav").rename(corpus / os.fsdecode("Grüße.wav".encode("latin-1")))
    write_voice(corpus / "Grüße.wav", 2)
    out = write_results(corpus, tmp_path / "out", identify=[])
    summary = slid_batch.export(out, dest, format=format)
    assert summary.hours * 3600 == pytest.approx(2)
    assert "dropped 3.0 s: its file's name is not UTF-8; use --cut-audio" in str(summary)
    summary = slid_batch.export(out, dest, format=format, cut_audio=True, client=client)
    assert summary.hours * 3600 == pytest.approx(5)
    summary = slid_batch.export(out, dest, format="csv")
    assert (summary.segments, "will not open" in str(summary)) == (2, True)


def test_a_file_that_kills_its_worker_costs_only_itself(out, tmp_path):
    from distributed import WorkerPlugin

    from slid_batch.config.settings import ClusterSettings
    from slid_batch.engine.cluster import connect

    class Brittle(WorkerPlugin):
        def setup(self, worker):
            from slid_batch.outputs import cutting  # The worker's own.

            cut = cutting._cut_recording
            cutting._cut_recording = lambda row, *rest: (
                os._exit(1) if row["recording_id"] == "it/talk.wav" else cut(row, *rest)
            )

    with connect(ClusterSettings(workers=1)) as client:
        client.register_plugin(Brittle())
        summary = slid_batch.export(
            out, tmp_path / "d", format="audio", failure_budget=1, client=client
        )
    assert list(summary.faults) == ["it/talk.wav"]
    assert len(pieces(tmp_path / "d")) == 4


def test_a_missing_mount_leaves_the_last_export(out, tmp_path, client):
    slid_batch.export(out, tmp_path / "dest", format="audio", client=client)
    for folder in (tmp_path / "corpus").iterdir():
        shutil.rmtree(folder)
    with pytest.raises(SlidError, match="Check the mount"):
        slid_batch.export(out, tmp_path / "dest", format="audio", client=client)
    assert len(pieces(tmp_path / "dest")) == 6


def test_nothing_of_the_users_is_written_over(out, tmp_path, client):
    for folder in ("taken", "linked", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "taken/audio.csv").write_text("mine")
    (tmp_path / "linked/audio").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "shortcut").symlink_to(tmp_path / "corpus")
    refusals = {
        "taken": "in the way",
        "taken/audio.csv": "is a file",
        "linked": "is a link",
        "shortcut/new": "only read",
        ".": "only read",
        "out/turns/new": "where results are kept",
    }
    for dest, message in refusals.items():
        with pytest.raises(UsageError, match=message):
            slid_batch.export(out, tmp_path / dest, format="audio", client=client)
    assert (tmp_path / "taken/audio.csv").read_text() == "mine"
    assert not os.listdir(tmp_path / "elsewhere")


def test_dest_may_be_a_url(out):
    import fsspec

    for languages in (None, "de"):
        slid_batch.export(out, "memory://exports/a", format="csv", languages=languages)
    assert len(pd.read_csv("memory://exports/a/segments.csv")) == 1
    fsspec.filesystem("memory").rm("/exports", recursive=True)


def test_whole_recordings_are_sorted_into_a_folder_for_each_language(out, tmp_path, client):
    slid_batch.export(out, tmp_path / "dest", format="audio", by="recording", client=client)
    rows = pieces(tmp_path / "dest")
    assert list(map(os.path.dirname, rows.path)) == ["audio/en", "audio/de", "audio/it"]


def test_a_folder_for_each_language_takes_one_decoding_of_each_file(
    out, tmp_path, client, monkeypatch
):
    dest, plans, cut_audio = tmp_path / "dest", [], cutting.cut_audio
    monkeypatch.setattr(
        cutting, "cut_audio", lambda work, *rest: plans.append(work) or cut_audio(work, *rest)
    )
    summary = slid_batch.export(out, dest, format="audio", per_language=True, client=client)
    assert [len(work) for work in plans] == [3]  # The talk has three languages.
    assert summary.files == [f"language={code}/" for code in ("de", "en", "it", "und")]
    assert [len(pieces(dest / folder)) for folder in summary.files] == [1, 1, 3, 1]
    for languages, left in (("it", ["language=it"]), ("fr", [])):
        slid_batch.export(
            out, dest, format="audio", languages=languages, per_language=True, client=client
        )
        assert [folder.name for folder in dest.glob("language=*")] == left


def test_a_language_whose_audio_is_lost_gets_an_empty_list(out, tmp_path, client):
    dest = tmp_path / "dest"
    (tmp_path / "corpus/en/talk.wav").unlink()
    slid_batch.export(out, dest, format="audio", per_language=True, failure_budget=1, client=client)
    assert [len(pieces(dest / f"language={code}")) for code in ("de", "it")] == [0, 3]
