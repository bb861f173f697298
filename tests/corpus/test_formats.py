"""Corpora that other tools describe."""

import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from slid_batch import UsageError
from slid_batch.corpus import sheets
from tests.corpus.test_reading import read, touch

LINES = [
    {"audio_filepath": "d/a.wav", "offset": 1.5, "duration": 2, "text": 'Ja, "é"', "lang": "de"},
    {"audio_filepath": "d/a.wav", "offset": 63, "duration": 1.25, "text": "no", "lang": "no"},
]
JSONL = "\n".join(map(json.dumps, LINES))


def columns(corpus, *names):
    frame = corpus.recordings.to_pandas().drop(columns="file_version")
    if corpus.metadata is not None:
        frame = frame.merge(corpus.metadata.to_pandas(), on="recording_id")
    frame = frame.sort_values("recording_id")[list(names)].astype(object)
    return [tuple(row) for row in frame.where(frame.notna(), None).to_numpy()]


SAME = {
    "windows.json": "\ufeff" + JSONL.replace("/", "\\\\").replace("\n", ",\r\n\r\n"),
    "titled.jsonl": "Calls of March\n" + JSONL.replace('"text"', '" Text "', 1),
    "array.json": json.dumps(LINES, indent=2),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "excel.csv": 'Calls;;\r\nPath;Start;End;Text;Language\r\nd\\a.wav;1,5;3,5;"Ja, ""é""";de\r\n'
    ";;;;\r\nd\\a.wav;1:03;0:01:04,25;no;no\r\n",
    "named.csv": "File name,March.xlsx\n\npath,offset,duration,text,lang\n"
    'd/a.wav,1.5,2,"Ja, ""é""",de\nd/a.wav,63,1.25,no,no\n',
    "tabs.txt": 'path\toffset\tduration\ttext\tlang\nd/a.wav\t1.5\t2\t"Ja, ""é"""\tde\n'
    "d/a.wav\t63\t1.25\tno\tno\n",
    "table.parquet": pd.DataFrame(LINES, [7, 9]).astype({"lang": "category"}).to_parquet(),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_to_save_a_manifest_gives_the_same_tables(tmp_path, name):
    touch(tmp_path, "d/a.wav")
    content = SAME[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "clean.jsonl").write_text(JSONL)
    clean, other = read(tmp_path / "clean.jsonl"), read(tmp_path / name)
    assert columns(clean, "recording_id", "offset", "listed_duration", "text") == [
        ("d/a.wav@1.5+2", 1.5, 2, 'Ja, "é"'),
        ("d/a.wav@63+1.25", 63, 1.25, "no"),
    ]
    assert (other.recordings, other.metadata) == (clean.recordings, clean.metadata)
    assert not other.warnings


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.jsonl", '{"path": "a"}\n\n{"path": "d\\a.wav"}', "line 3: not valid.*double backslash"),
        ("m.jsonl", '{"path": "d\\new.wav"}', "line 1: .* control character"),
        ("m.jsonl", '{"path": "a"}\n{"path": "b', "line 2: not valid JSON"),
        ("m.jsonl", '{"path": "a"}\nb.wav', "line 2: this is no JSON object"),
        ("m.jsonl", '{"path": "a", "Path": "b"}', "line 1: two keys are called 'path'"),
        ("m.jsonl", '{"wave": "a"}', "no 'path' or 'audio_filepath', only wave"),
        ("m.jsonl", '{"path": "a", "offset": -2}', "line 1: offset is '-2'"),
        ("m.jsonl", '{"path": "a", "offset": [2]}', "line 1: offset is"),
        ("m.jsonl", "", "holds no JSON object"),
        ("m.csv", "path,start\na,1\nb,soon", "line 3: start is 'soon'"),
        ("m.csv", "path,start,end\na,3,2", "line 2: it ends before it starts"),
        ("m.csv", "path,start,end,duration\na,1,2,1000", "line 2: the duration is not the end"),
        ("m.csv", "path;offset\na;0,5\nb;1.200", "line 3: .* may be thousands"),
        ("m.csv", "path,channel\na,0\nb,1.5", "line 3: channel is '1.5'"),
        ("m.csv", "id,path,offset\nx,a,0\nx,a,2", "line 3: .* another stretch on line 2"),
        ("m.parquet", "path\na", "not a whole Parquet file"),
        ("wav.scp", "a a.wav\nb raw.ark:17", "line 2: .* lies in an archive"),
    ],
)
def test_what_is_ambiguous_is_refused_by_line(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["m.csv", "m.parquet", "wav.scp"])
def test_a_manifest_may_have_no_rows(tmp_path, name):
    (tmp_path / name).write_text("path,text\n" * (name == "m.csv"))
    pq.write_table(pa.table({"path": pa.array([], pa.string())}), tmp_path / "m.parquet")
    assert not len(read(tmp_path / name).recordings)


def test_a_table_s_columns_that_are_no_stretch_are_only_carried(tmp_path):
    (tmp_path / "m.csv").write_text("path,start,duration,channel,n,n\na,2026-03-01,95,web,007,x")
    corpus = read(tmp_path / "m.csv")
    assert corpus.recordings["listed_duration"].null_count == 1
    assert columns(corpus, "start", "duration", "n", "n_6") == [("2026-03-01", "95", "007", "x")]
    assert len(corpus.warnings) == 2


def test_json_values_keep_their_kinds_wherever_a_batch_ends(tmp_path, monkeypatch):
    lines = [
        {"path": "a", "id": 1, "speaker": 7, "snr": 3, "tags": "x", "duration": 0},
        {"path": "b", "id": "b", "speaker": 10**30, "snr": 0.5, "tags": ["y"], "late": True},
    ]
    (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, lines)))
    for rows in (1, 2):
        monkeypatch.setattr(sheets, "_BATCH_ROWS", rows)
        names = ("recording_id", "speaker", "snr", "tags", "late", "listed_duration")
        assert columns(read(tmp_path / "m.jsonl"), *names) == [
            ("1", "7", 3, '"x"', None, None),
            ("b", str(10**30), 0.5, '["y"]', True, None),
        ]


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_common_voice_by_release_language_or_list(tmp_path, protocol):
    from slid_batch.storage import Location

    root = Location.parse(f"{protocol}{tmp_path}")
    touch(str(root), "de/clips/1.mp3", "de/clips/rejected.mp3", "nan-tw/clips/2.mp3")
    header = "client_id\tpath\tsentence\tup_votes\tgender\tlocale\n"
    lists = {
        "de/validated.tsv": 'c1\t1.mp3\t"Ja", sagt er, "nein"\t2\tmale_masculine\tde\n',
        "de/invalidated.tsv": "c2\trejected.mp3\tNo\t0\t\tde\n",
        "nan-tw/test.tsv": 'c3\t2.mp3\t"Open\t3\t\tnan-tw\n',
    }
    for name, row in lists.items():
        (root / name).write_bytes((header + row).encode())
    release = read(str(root))
    assert columns(release, "recording_id", "speaker", "gender", "text", "up_votes") == [
        ("de/clips/1.mp3", "c1", "male", '"Ja", sagt er, "nein"', "2"),
        ("nan-tw/clips/2.mp3", "c3", None, '"Open', "3"),
    ]
    assert release.recordings["file_version"].null_count == 0
    assert "rejected.mp3" in release.warnings[0]
    assert read(str(root / "de")).recordings == read(str(root / "de/validated.tsv")).recordings
    assert len(read(str(root), layout="{language}").recordings) == 3


def write_kaldi(folder, **files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def test_a_kaldi_directory(tmp_path):
    touch(tmp_path, "audio/a b.sph")
    folder = write_kaldi(
        tmp_path / "data/train",
        wav_scp="rec\taudio/a b.sph\r\n\r\nspare audio/c.wav\r\n",
        segments="u1 rec 0.5 2\nu2 rec 2 -1 1\nu3 gone 0 1\n",
        utt2spk="u2 u2\nu1 ann\n",
        spk2gender="ann f\n",
        utt2lang="u1 German\n",
        utt2accent="u1 Swiss\n",
        text="u1 guten  Tag\nu2\n",
    )
    corpus = read(folder)
    names = ("offset", "listed_duration", "channel", "speaker", "gender", "language", "text")
    assert columns(corpus, "recording_id", *names, "utt_accent") == [
        ("u1", 0.5, 1.5, None, "ann", "female", "de", "guten  Tag", "Swiss"),
        ("u2", 2, None, 1, *[None] * 5),
    ]
    assert corpus.recordings["file_version"].null_count == 0
    assert [line.split("/")[-1] for line in corpus.warnings] == [
        "wav.scp, line 3",
        "segments, line 3",
    ]
    assert read(folder / "wav.scp").recordings == corpus.recordings


def test_a_command_is_refused_and_never_run(tmp_path):
    command = f"touch {tmp_path}/ran"
    folder = write_kaldi(tmp_path / "data", wav_scp=f"a a.wav\nb {command} | \n")
    source = {"type": "command", "channels": [0], "source": command}
    recording = {"id": "a", "sources": [source], "sampling_rate": 8000, "duration": 1}
    (tmp_path / "recordings.jsonl").write_text("\n" + json.dumps(recording))
    for corpus in (folder, tmp_path / "recordings.jsonl"):
        with pytest.raises(UsageError, match=r"line 2: .*commands are never run"):
            read(corpus)
    assert not (tmp_path / "ran").exists()


def test_a_path_may_be_bare_absolute_above_the_manifest_or_a_url(tmp_path):
    from slid_batch.corpus.recordings import locate

    touch(tmp_path, "m/a.wav", "b.wav", "c.wav", "d.wav")
    touch(f"memory://{tmp_path}", "e.wav")
    paths = ["a.wav", "../b.wav", f"{tmp_path}/c.wav", f"file://{tmp_path}/d.wav"]
    (tmp_path / "m/m.csv").write_text("\n".join(["path", *paths, f"memory://{tmp_path}/e.wav"]))
    corpus = read(tmp_path / "m/m.csv")
    assert corpus.recordings["file_version"].null_count == 0
    files = [locate(corpus.location, each) for each in corpus.recordings["location"].to_pylist()]
    assert [file.read_bytes() for file in files] == [b"x"] * 5


@pytest.mark.parametrize("ids", [",,,", "w,x,y,z"])
def test_audio_that_rows_give_different_words_gets_none(tmp_path, ids):
    rows = ["a.wav,0,yes,7", "a.wav,5,no,7", "b.wav,0,ok,7", "b.wav,0,ok,7"]
    lines = map(",".join, zip(ids.split(","), rows, strict=True))
    (tmp_path / "m.csv").write_text("\n".join(["id,path,from_ms,text,queue", *lines]))
    corpus = read(tmp_path / "m.csv")
    found = {(path[-5:], *rest) for path, *rest in columns(corpus, "path", "text", "queue")}
    assert found == {("a.wav", None, "7"), ("b.wav", "ok", "7")}
    assert "called offset and end; the first is" in corpus.warnings[-1]


def test_a_tsv_cell_may_have_several_lines_or_a_stray_quote(tmp_path):
    (tmp_path / "m.tsv").write_text('path\ttext\na\t"one\n\n""two"""\nb\t"open\nc\nd\tshut"\ne\t"x')
    texts = ['one\n\n"two"', '"open', None, 'shut"', '"x']
    assert columns(read(tmp_path / "m.tsv"), "text") == [(text,) for text in texts]


def test_a_custom_field_of_lhotse_s_selects_no_audio(tmp_path):
    source = {"type": "file", "channels": [0], "source": "a.wav"}
    recording = {"id": "a", "sources": [source], "sampling_rate": 8000, "duration": 2}
    cut = {"id": "a", "type": "MonoCut", "start": 0, "duration": 2, "recording": recording}
    (tmp_path / "cuts.jsonl").write_text(json.dumps(cut | {"custom": {"start": 1.5}}))
    assert columns(read(tmp_path / "cuts.jsonl"), "offset", "custom_start") == [(None, 1.5)]
