"""From other tools' manifests, through a job, and out again."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile

import slid_batch
from slid_batch.audio import decode
from slid_batch.corpus.stretches import Decoder
from slid_batch.engine.shards import cut
from slid_batch.storage import Location
from tests.corpus.test_formats import columns
from tests.corpus.test_reading import read
from tests.helpers import ledger, prompts, spoil, table, voice, write_audio
from tests.results import turn, write_results

LINES = [
    {"id": "ask", "offset": 1, "duration": 3, "channel": 0, "text": "wie\ngeht es", "queue": 7},
    {"id": "answer", "offset": 4.5, "duration": 5, "channel": 1, "text": "gut", "tags": ["x"]},
    {"id": "both", "offset": 0, "duration": 2, "gloss": "how are you doing today"},
]


def write_manifest(folder, lines):
    lines = ({"audio_filepath": "call.wav", "lang": "de", **line} for line in lines)
    (folder / "m.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder / "m.jsonl"


@pytest.fixture
def manifest(tmp_path):
    write_audio(tmp_path / "c/call.wav", np.column_stack([voice(10, 1), voice(10, 2)]))
    return write_manifest(tmp_path / "c", LINES)


def test_a_stretch_gives_what_its_own_file_would_at_the_files_times(manifest, tmp_path, client):
    odd = [
        {"id": "late", "offset": 11},
        {"id": "third", "channel": 2},
        {"id": "over", "offset": 8, "duration": 5, "text": "lost words"},
        {"id": "empty", "offset": 8, "duration": 0.001},
        {"id": "rounded", "audio_filepath": "answer.wav", "duration": 4.95},
    ]
    write_audio(tmp_path / "c/answer.wav", voice(10, 2)[72_000:152_000])
    out = tmp_path / "out"
    write_manifest(manifest.parent, LINES + odd)
    slid_batch.extract(manifest, out, failure_budget=1, client=client)
    rows, entries = table(out, "features/mfcc44").set_index("recording_id"), ledger(out)
    part, own = rows.loc["answer"], rows.loc["rounded"]
    assert (part.start.tolist(), part.channel.tolist()) == ([4.5, 8.5], [1, 1])
    assert np.array_equal(part.filter(regex="mean|var"), own.filter(regex="mean|var"))
    assert entries.status[[line["id"] for line in odd]].tolist() == [
        *("failed", "failed", "damaged", "too_short", "ok")
    ]
    assert entries.loc["answer", ["duration", "file_duration", "channels"]].tolist() == [5, 10, 2]
    slid_batch.export(out, tmp_path / "d", format="csv")
    assert set(pd.read_csv(tmp_path / "d/segments.csv").text.dropna()) == {"wie\ngeht es", "gut"}


def test_a_new_transcript_decodes_nothing_and_a_new_offset_only_itself(manifest, tmp_path, client):
    out = tmp_path / "out"
    slid_batch.extract(manifest, out, client=client)
    lines = [LINES[0] | {"offset": 2}, *LINES[1:]]
    assert slid_batch.extract(write_manifest(manifest.parent, lines), out, client=client).due == 1
    spoil(manifest.parent)
    lines[1] = lines[1] | {"text": "sehr gut"}
    assert slid_batch.extract(write_manifest(manifest.parent, lines), out, client=client).due == 0
    assert table(out, "metadata").text[0] == "sehr gut"


def test_stored_results_are_read_back_in_the_stretchs_own_time(manifest, tmp_path, client):
    from slid_batch.config.settings import load_settings
    from slid_batch.engine.run import Request, run_stages
    from slid_batch.engine.store import Store
    from slid_batch.stages.catalogue import CATALOGUE
    from slid_batch.stages.diarize import DiarizeStage

    write_audio(manifest.with_name("call.wav"), np.tile(np.concatenate(prompts("en")), (2, 1)).T)
    settings = load_settings({"diarize": {"method": "kmeans"}}, {})
    places = Location.parse(manifest), Store(Location.parse(tmp_path / "out"))
    run_stages(Request("half", *places, [DiarizeStage(settings)], CATALOGUE, settings, client))
    for out in ("out", "fresh"):
        slid_batch.diarize(manifest, tmp_path / out, method="kmeans", client=client)
    turns = table(tmp_path / "out", "turns")
    pd.testing.assert_frame_equal(turns, table(tmp_path / "fresh", "turns"), check_exact=True)
    assert turns.query("recording_id == 'answer'").start.min() == pytest.approx(4.75, abs=0.25)


def test_a_file_is_decoded_once_for_all_its_stretches(manifest, monkeypatch):
    write_audio(manifest.with_name("b.wav"), voice(1))
    other = {"id": "b", "audio_filepath": "b.wav", "lang": "en"}
    corpus = read(write_manifest(manifest.parent, [LINES[0], other, LINES[1] | {"lang": "it"}]))
    calls, real = [], decode.decode
    monkeypatch.setattr(decode, "decode", lambda f, **k: calls.append(f.name) or real(f, **k))
    for span in cut(np.full(3, 100.0), corpus.recordings["location"], slots=2):
        with Decoder(corpus.location, None) as decoder:
            for row in corpus.recordings[span].to_pylist():
                decoder.recording(row, with_tracks=False)
    assert len(calls) == 2


@pytest.mark.parametrize("cut_audio", [False, True])
@pytest.mark.parametrize(
    ("name", "file"), [("nemo", "manifest.jsonl"), ("lhotse", ""), ("csv", "segments.csv")]
)
def test_we_read_our_exports_as_the_corpus_was(manifest, tmp_path, client, name, file, cut_audio):
    out = write_results(manifest, tmp_path / "out", turns=[turn("ask", 1, 4, channel=0)])
    if cut_audio and name == "csv":
        name, file = "audio", "audio.csv"
    slid_batch.export(out, tmp_path / "d", format=name, cut_audio=cut_audio, client=client)
    again = read(tmp_path / "d" / file)
    assert columns(again, "text", "tags", "language")[:2] == [
        ("gut", '["x"]', "de"),
        ("wie\ngeht es", None, "de"),
    ]
    assert not again.warnings
    if cut_audio:
        samples, _ = soundfile.read(columns(again, "path")[0][0])
        assert np.allclose(samples, voice(10, 2)[72_000:152_000], atol=1e-4)
    else:
        stretch = ("path", "offset", "listed_duration", "channel")
        assert columns(again, *stretch) == columns(read(manifest), *stretch)


@pytest.mark.parametrize("options", [{"by": "turn"}, {"max_duration": 1.5}])
def test_a_piece_has_its_recordings_columns_but_not_its_words(manifest, tmp_path, options):
    turns = [turn("ask", 1, 4, channel=0), turn("both", 0, 1)]
    more = {"utterance": "ja", "asr": {"best": "how are you doing today"}}
    write_manifest(manifest.parent, [line | more for line in LINES])
    out = write_results(manifest, tmp_path / "out", turns=turns)
    summary = slid_batch.export(out, tmp_path / "d", format="csv", **options)
    rows = pd.read_csv(tmp_path / "d/segments.csv")
    assert rows[["text", "gloss", *more]].isna().all(axis=None)
    assert set(rows.query("recording_id == 'ask'").queue) == {7}
    assert "without their recording's transcript" in str(summary)


def test_a_transcript_of_other_audio_is_not_attached_after_a_killed_run(manifest, tmp_path):
    from slid_batch.corpus.metadata import save_metadata

    out = write_results(manifest, tmp_path / "out", identify=[])
    moved = write_manifest(manifest.parent, [LINES[0] | {"offset": 5}, *LINES[1:]])
    save_metadata(Location.parse(out), read(moved).metadata)
    slid_batch.export(out, tmp_path / "d", format="csv")
    assert pd.read_csv(tmp_path / "d/segments.csv").text.dropna().tolist() == ["gut"]


def test_lhotse_reads_our_stretches_and_we_read_all_it_writes(manifest, tmp_path, lhotse):
    out = write_results(manifest, tmp_path / "out", identify=[])
    for name in ("lhotse", "kaldi"):
        slid_batch.export(out, tmp_path / name, format=name)
    kinds = ("recordings", "supervisions")
    pair = [lhotse.load_manifest(tmp_path / f"lhotse/{kind}.jsonl.gz") for kind in kinds]
    lhotse.validate_recordings_and_supervisions(*pair, read_data=True)
    assert len(pair[0]) == 1
    *kaldi, _ = lhotse.load_kaldi_data_dir(tmp_path / "kaldi", 16_000)
    lhotse.validate_recordings_and_supervisions(*kaldi)
    assert [(each.start, each.text) for each in kaldi[1]] == [
        *((4.5, "gut"), (1, "wie geht es"), (0, ""))
    ]
    (theirs := tmp_path / "theirs").mkdir()
    for kind, content in zip(kinds, pair, strict=True):
        content.to_file(theirs / f"calls_{kind}_dev.jsonl.gz")
    cuts = lhotse.CutSet.from_manifests(*pair).trim_to_supervisions(keep_overlapping=False)
    cuts.to_file(tmp_path / "cuts.jsonl")
    names = ("path", "offset", "listed_duration", "channel", "text", "language", "queue")
    for place in (theirs, theirs / "calls_supervisions_dev.jsonl.gz", tmp_path / "cuts.jsonl"):
        assert columns(read(place), *names) == columns(read(manifest), *names)
    assert columns(read(theirs / "calls_recordings_dev.jsonl.gz"), "offset") == [(None,)]


def test_we_read_the_kaldi_directory_that_lhotse_writes(tmp_path, lhotse):
    write_audio(tmp_path / "a.wav", voice(3))
    recording = lhotse.Recording.from_file(tmp_path / "a.wav")
    said = lhotse.SupervisionSegment("u", "a", 0.5, 2, text="sì", language="Italian", speaker="bo")
    pair = lhotse.RecordingSet([recording]), lhotse.SupervisionSet([said])
    lhotse.kaldi.export_to_kaldi(*pair, tmp_path / "data")
    names = ("path", "offset", "listed_duration", "text", "language", "speaker")
    assert columns(read(tmp_path / "data"), *names) == [
        (str(tmp_path / "a.wav"), 0.5, 2, "sì", "it", "bo")
    ]


def test_kept_rows_outlast_a_change_in_a_columns_type(manifest, tmp_path):
    from slid_batch.corpus.metadata import save_metadata

    out = Location.parse(tmp_path / "out")
    save_metadata(out, read(manifest).metadata)
    later = read(write_manifest(manifest.parent, [LINES[1] | {"queue": "sales"}]))
    save_metadata(out, later.metadata, kept=["ask"])
    assert table(out.path, "metadata").queue.tolist() == ["sales", "7"]


def test_corpus_out_and_dest_may_all_be_in_a_bucket(manifest, s3, client):
    s3.fs.put(str(manifest.parent), f"{s3.bucket}/c", recursive=True)
    out, dest = f"{s3.bucket}/out", f"{s3.bucket}/dest"
    slid_batch.extract(f"{s3.bucket}/c/m.jsonl", out, client=client)
    for longest in (2, None):
        slid_batch.export(
            out, dest, format="nemo", cut_audio=True, max_duration=longest, client=client
        )
    again = read(f"{dest}/manifest.jsonl")
    assert columns(again, "text")[0] == ("gut",)
    assert (
        len(again.recordings["file_version"].drop_null())
        == len(s3.fs.glob(f"{dest}/*/*/*.wav"))
        == 3
    )
    assert b"German" in s3.fs.cat_file(slid_batch.report(out).file)
    assert len(slid_batch.open_results(out).dask("mfcc44").compute()) == 4


def test_text_that_looks_like_a_formula_comes_back_from_csv(manifest, tmp_path):
    write_manifest(manifest.parent, [{"text": "- ja, gut", "gain": "-3.5"}])
    out = write_results(manifest, tmp_path / "out", identify=[])
    slid_batch.export(out, tmp_path / "d", format="csv")
    assert pd.read_csv(tmp_path / "d/segments.csv").gain.tolist() == [-3.5]
    assert columns(read(tmp_path / "d/segments.csv"), "text") == [("- ja, gut",)]


def test_an_export_that_became_the_corpus_is_not_written_over(manifest, tmp_path):
    dest = tmp_path / "d"
    slid_batch.export(write_results(manifest, tmp_path / "out", identify=[]), dest, format="csv")
    second = write_results(dest / "segments.csv", tmp_path / "second", identify=[])
    with pytest.raises(slid_batch.UsageError, match="only read"):
        slid_batch.export(second, dest, format="csv")
