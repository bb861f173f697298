import os

import pytest

from slid_batch import UsageError
from slid_batch.corpus.reading import read_corpus
from slid_batch.storage import Location


def touch(root, *names):
    for name in names:
        (Location.parse(root) / name).write_bytes(b"x")


def read(path, layout="", out="/nowhere"):
    return read_corpus(Location.parse(path), layout=layout, out=Location.parse(out))


def labels(corpus):
    rows = corpus.recordings.select(["recording_id", "language", "label", "speaker", "gender"])
    return [tuple(row.values()) for row in rows.to_pylist()]


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_a_folder_counts_litter_skips_out_and_is_unlabelled_without_a_layout(tmp_path, protocol):
    root = f"{protocol}{tmp_path}"
    touch(root, "it/A.WAV", "no/[1].mp4", "it/._A.WAV", "__MACOSX/a.wav", "a.txt", "out/b.wav")
    corpus = read(root, out=f"{root}/out")
    assert labels(corpus) == [(name, *[None] * 4) for name in ("it/A.WAV", "no/[1].mp4")]
    assert corpus.ignored_files == 3


def test_links_are_followed_once_and_show_their_target_s_changes(tmp_path):
    touch(tmp_path, "store/a.wav", "corpus/notes.txt")
    (tmp_path / "corpus/de").symlink_to(tmp_path / "store")
    (tmp_path / "corpus/loop").symlink_to(tmp_path / "corpus")
    (tmp_path / "corpus/b.wav").symlink_to(tmp_path / "store/a.wav")
    (tmp_path / "corpus/broken.wav").symlink_to(tmp_path / "gone.wav")
    os.mkfifo(tmp_path / "corpus/pipe.wav")

    def versions():
        rows = read(tmp_path / "corpus").recordings.to_pylist()
        return {row["recording_id"]: row["file_version"] for row in rows}

    before = versions()
    os.utime(tmp_path / "store/a.wav", (1, 1))
    assert set(before) == {"b.wav", "de/a.wav", "broken.wav", "pipe.wav"}
    assert {name for name, v in versions().items() if v != before[name]} == {"b.wav", "de/a.wav"}


def test_files_outside_the_layout_are_reported_and_a_layout_that_fits_none_is_refused(tmp_path):
    touch(tmp_path, "German/Female/a.wav", "stray.wav")
    corpus = read(tmp_path, "{language}/{gender}")
    assert labels(corpus)[0] == ("German/Female/a.wav", "de", "German", None, "female")
    assert "'stray.wav'" in corpus.warnings[0]
    with pytest.raises(UsageError, match="no recording in"):
        read(tmp_path, "{language}/{gender}/{speaker}")


@pytest.mark.parametrize(
    "text",
    [
        "path,language,speaker\nd/a.wav,nan,007\nd/é b.wav,German,\n",
        "\ufeff Path ;LANGUAGE;Speaker;\r\nd\\a.wav;nan;007;\r\n;;;\r\n./d/é b.wav; German\r\n\r\n",
        'Calls, March\n\n"path","language","speaker"\n"d/a.wav","nan","007"\n'
        '"d/é b.wav", "German",""',
        "path,lang,Speaker ID\nd/a.wav,nan,007\nd/é b.wav,German,\n",
        "File Name,language,speaker\nd/a.wav,nan,007\nd/é b.wav,German,\n",
        "filename,path,language,speaker\na.wav,d/a.wav,nan,007\né b.wav,d/é b.wav,German,\n",
        'text\tpath\tlanguage\tspeaker\n"Oh, no\td/a.wav\tnan\t007\nok\t"d/é b.wav"\tGerman\t\n',
        "sep=;\rpath;language;speaker\rd/a.wav;nan;007\r"
        "path;language;speaker\r{root}/d/é b.wav;German",
    ],
    ids=[
        "clean",
        "spreadsheet",
        "title and quotes",
        "other names",
        "file name",
        "file name beside path",
        "unbalanced TSV",
        "joined, absolute",
    ],
)
def test_manifests_as_people_save_them_read_alike(tmp_path, text):
    touch(tmp_path, "d/a.wav", "d/é b.wav")
    (tmp_path / "LIST.CSV").write_bytes(text.format(root=tmp_path).encode())
    corpus = read(tmp_path / "LIST.CSV")
    assert labels(corpus) == [
        ("d/é b.wav", "de", "German", None, None),
        ("d/a.wav", "nan", "nan", "007", None),
    ]
    assert corpus.recordings["file_version"].null_count == 0
    assert not corpus.warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,language\na.wav,de", "no header line with a column called 'path'"),
        (b"path,language\na.wav,de\n\xe9.wav,fr", "line 3: not UTF-8"),
        ("path\na.wav".encode("utf-16"), "line 1: not UTF-8. Save it as UTF-8"),
        (b"path,language\na,b.wav,de", "line 2: 3 cells under 2 column names"),
        (b'path,text\na.wav,"oh\nb.wav,no\n', "line 2: a quote is not closed"),
        (b"path,language,Language\na.wav,de,fr", "two columns are called 'language'"),
        (b"id,path\n1,a.wav\n1,b.wav", "line 3: the id '1' is that of another file on line 2"),
        (b"path\nftp://me:secret@127.0.0.1/a.wav", "line 2: the URL holds credentials"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "list.csv")


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_missing_repeated_and_pathless_rows_do_not_stop_the_rest(tmp_path, protocol):
    root = Location.parse(f"{protocol}{tmp_path}")
    touch(str(root), "a.wav")
    (root / "list.csv").write_bytes(b"path,language\na.wav,de\n./a.wav,de\nb.wav,de\n,de")
    corpus = read(str(root / "list.csv"))
    assert corpus.recordings["file_version"].is_valid().to_pylist() == [True, False]
    assert [warning[-6:] for warning in corpus.warnings] == ["line 5", "line 3"]
