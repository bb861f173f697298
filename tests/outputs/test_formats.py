"""Each format, through the reader that it is made for."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from pyannote.database.util import load_rttm

import slid_batch
from slid_batch.outputs.formats import FORMATS
from tests.helpers import slid, write_voice
from tests.outputs.conftest import ODD
from tests.results import turn, write_results

KINDS = [{}, {"by": "recording"}, {"cut_audio": True}]


def export(out, client, **options):
    dest = out.with_name("dest")
    return dest, slid_batch.export(out, dest, client=client, **options)


def test_pyannote_reads_our_rttm(out, tmp_path):
    assert (
        "skipped 1 recording: failed"
        in slid("export", out, tmp_path / "d", "--format", "rttm").stdout
    )
    names = pd.read_csv(tmp_path / "d/rttm-ids.csv", index_col="id").recording_id
    loaded = {names[key]: value for key, value in load_rttm(tmp_path / "d/turns.rttm").items()}
    assert set(loaded) == {"en/talk.wav", "it/talk.wav", ODD}
    turns = [(*times, who) for times, _, who in loaded["en/talk.wav"].itertracks(yield_label=True)]
    assert turns == [(0, 12, "S1"), (11, 15, "S2"), (16, 17, "S1")]


@pytest.mark.parametrize("options", KINDS)
def test_lhotse_validates_our_manifests(out, client, lhotse, options):
    dest, summary = export(out, client, format="lhotse", **options)
    recordings, supervisions = (lhotse.load_manifest(dest / f) for f in FORMATS["lhotse"].files)
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    assert sum(each.duration for each in supervisions) == pytest.approx(summary.hours * 3600)
    if not options:
        [second] = (each for each in supervisions if each.channel == 1)
        assert (second.start, second.duration, second.language) == (3, 3, "it")


@pytest.mark.parametrize("options", KINDS)
def test_lhotse_validates_our_kaldi_directory(out, client, lhotse, options):
    dest, summary = export(out, client, format="kaldi", **options)
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir(dest, 16_000)
    is_readable = bool("cut_audio" in options or shutil.which("ffmpeg"))
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=is_readable)
    assert sum(each.duration for each in supervisions) == pytest.approx(summary.hours * 3600)
    if "cut_audio" not in options:
        words = {word for each in recordings for word in shlex.split(each.sources[0].source)}
        assert str(out.with_name("corpus") / ODD) in words


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg on PATH")
def test_kaldi_commands_give_the_turns_own_channel(out, client, lhotse):
    dest, _ = export(out, client, format="kaldi")
    [second] = (r for r in lhotse.load_kaldi_data_dir(dest, 16_000)[0] if r.id.endswith("-ch1"))
    original, _ = soundfile.read(out.with_name("corpus") / "it/talk.wav")
    assert np.corrcoef(second.load_audio()[0, ::2], original[:, 1])[0, 1] > 0.99


@pytest.mark.parametrize("by", ["turn", "recording"])
def test_kaldi_files_are_sorted_by_utterance_and_speaker_at_once(tmp_path, client, by):
    speakers = ["a", "a-1", "a b", "A", "", "a"]
    rows = [(f"{5 - number}.wav", speaker) for number, speaker in enumerate(speakers)]
    for name, _ in rows:
        write_voice(tmp_path / "corpus" / name)
    manifest = tmp_path / "corpus/manifest.csv"
    pd.DataFrame(rows, columns=["path", "speaker"]).to_csv(manifest, index=False)
    turns = [
        turn(name, 1 - n / 12, 1 - (n - 1) / 12, f"S{n}") for name, _ in rows for n in range(12)
    ]
    dest, _ = export(
        write_results(manifest, tmp_path / "out", turns=turns), client, format="kaldi", by=by
    )
    tables = {
        name: [line.split() for line in (dest / name).read_text().splitlines()]
        for name in FORMATS["kaldi"].files[:-2]
    }
    for lines in tables.values():
        assert [key for key, *_ in lines] == sorted({key for key, *_ in lines})
    assert [[each, who] for who, *own in tables["spk2utt"] for each in own] == tables["utt2spk"]
    assert len(tables["spk2utt"]) == (72 if by == "turn" else 5)


def test_nemo_lines_point_at_stretches_of_the_corpus(out, client):
    dest, summary = export(out, client, format="nemo", cut_audio=False)
    first, *others = map(json.loads, (dest / "manifest.jsonl").read_text().splitlines())
    assert first["audio_filepath"] == str(out.with_name("corpus") / "en/talk.wav")
    assert [first[key] for key in ("offset", "duration", "lang")] == [0, 11, "en"]
    assert (others[0]["lang"], others[0]["declared_language"]) == ("de", "en")
    assert len({line["speaker"] for line in others}) == 5
    assert "--cut-audio" in str(summary)


def test_nemo_gets_cut_audio_where_it_would_hear_the_other_party(out, client):
    dest, _ = export(out, client, format="nemo", languages="de")
    assert not list(dest.rglob("*.wav"))
    export(out, client, format="nemo", languages="it")
    lines = map(json.loads, (dest / "manifest.jsonl").read_text().splitlines())
    assert [soundfile.info(line["audio_filepath"]).channels for line in lines] == [1, 1, 1]


def test_names_stay_text_and_inside_dest(tmp_path, client):
    names = ["=SUM(A1)", "../../x", "/etc/x", '<script> "é",', "-1", "NA"]
    write_voice(tmp_path / "corpus/a.wav")
    manifest = tmp_path / "corpus/manifest.csv"
    pd.DataFrame({"id": names, "path": "a.wav", "speaker": names}).to_csv(manifest, index=False)
    out = write_results(
        manifest, tmp_path / "out", turns=[turn(name, 0, 1, "S1", name) for name in names]
    )
    before = set(tmp_path.rglob("*"))
    for name in FORMATS:
        dest, _ = export(out, client, format=name)
    assert all(path.is_relative_to(dest) for path in set(tmp_path.rglob("*")) - before)
    assert len(list(dest.rglob("*.wav"))) == len(load_rttm(dest / "turns.rttm")) == len(names)
    written = pd.read_csv(dest / "segments.csv", keep_default_na=False).recording_id
    assert set(written) == {"'=SUM(A1)", *names[1:]}


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_that_keeps_nothing_says_why(out, client, name):
    _, summary = export(out, client, format=name, languages="French", max_duration=5, min_snr=3)
    assert summary.segments == 0
    assert "Nothing is in french. Found: de, en, it." in str(summary)


def test_kaldi_is_given_a_command_for_each_wav_that_it_cannot_read(tmp_path, client):
    corpus, kinds = tmp_path / "corpus", ["PCM_16", "PCM_24", "FLOAT", "ULAW"]
    corpus.mkdir()
    for subtype in kinds:
        soundfile.write(corpus / f"{subtype}.wav", np.zeros(9000), 16_000, subtype)
    for container in ("NIST", "RF64"):
        soundfile.write(corpus / f"{container}.wav", np.zeros(9000), 16_000, format=container)
    (corpus / "cut.wav").write_bytes((corpus / "PCM_16.wav").read_bytes()[:9000])
    dest, _ = export(write_results(corpus, tmp_path / "out", speech=[]), client, format="kaldi")
    sources = [line.split(maxsplit=1)[1] for line in (dest / "wav.scp").read_text().splitlines()]
    assert len(sources) == 7
    assert [each for each in sources if not each.endswith("|")] == [str(corpus / "PCM_16.wav")]


def test_references_can_be_split_by_language(out, client):
    dest, _ = export(out, client, format="csv", per_language=True, min_confidence=0.5)
    found = {file.parent.name: set(pd.read_csv(file).language) for file in dest.glob("*/*.csv")}
    assert found == {f"language={code}": {code} for code in ("de", "en", "it")}
