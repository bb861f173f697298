"""Damaged manifests of every format give recordings or a UsageError."""

import gzip
import io
import json
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from slid_batch.corpus.reading import read_corpus
from slid_batch.errors import UsageError
from slid_batch.storage import Location
from tests.fuzzing import fuzz, mutated, survives

# No URL is among these, so no case asks a host for a file.
WORDS = [
    *(bytes([byte]) for byte in b"\0\t\n\r\"',;|\\/{}[]: -.\xff"),
    *(b"null", b"NaN", b"1e999", b"-1", b"9" * 30, b"\\ud800", b"\\u0000", b"\xef\xbb\xbf"),
    *(b"path", b"id", b"offset", b"..", b"x" * 5000, b"[" * 500, "\u0663\u00b2\u2028".encode()),
]
VALUES = [
    *(None, True, 0, -1, 1.5, 2**63, 10**400, float("nan"), float("inf"), "", " ", "x", "1", "\0"),
    *("x" * 5000, "a0.wav/b", ".", [], [0], [[0]], [None], ["x"], [{}], {}, {"path": 1}),
]
KINDS = [
    *(pa.null(), pa.bool_(), pa.int8(), pa.uint64(), pa.float16(), pa.float64(), pa.binary()),
    *(pa.large_string(), pa.date32(), pa.timestamp("ns"), pa.time64("us"), pa.duration("s")),
    pa.decimal128(30, 2),
]
ROWS = [
    {"path": f"a{n}.wav", "id": f"r{n}", "language": "de", "speaker": f"s{n}", "gender": "f"}
    | {"offset": n / 2, "duration": 1.5, "channel": n % 2, "text": "ja, gut", "extra": n}
    for n in range(3)
]
RECORDINGS = [
    {"id": f"r{n}", "sources": [{"type": "file", "channels": [0, 1], "source": f"a{n}.wav"}]}
    | {"sampling_rate": 8000, "duration": 4.0, "transforms": [{"name": "Resample"}]}
    for n in range(2)
]
SUPERVISIONS = [
    {"id": f"u{n}", "recording_id": f"r{n}", "start": 0.5, "duration": 1.0, "channel": n}
    | {"language": "German", "speaker": "anna", "text": "ja", "custom": {"age": 3}}
    for n in range(2)
]
CUTS = [
    {"id": "c", "type": "MonoCut", "start": 1, "duration": 2, "channel": 0}
    | {"recording": recording, "supervisions": [supervision]}
    for recording, supervision in zip(RECORDINGS, SUPERVISIONS, strict=True)
]
KALDI = {
    "wav.scp": "r0 a0.wav\nr1 a1.wav\n",
    "segments": "u0 r0 0.0 1.5\nu1 r1 0.5 -1 1\n",
    "utt2spk": "u0 anna\nu1 ben\n",
    "utt2lang": "u0 de\nu1 it\n",
    "spk2gender": "anna f\nben m\n",
    "text": "u0 ja gut\nu1 si\n",
}


def delimited(separator, quote=""):
    lines = [ROWS[0], *(row.values() for row in ROWS)]
    return "".join(separator.join(f"{quote}{x}{quote}" for x in line) + "\n" for line in lines)


CORPORA = [
    {"list.csv": delimited(",", '"')},
    {"list.tsv": delimited("\t")},
    {"list.tsv.gz": delimited("\t")},
    {"list.jsonl": ROWS},
    {"list.parquet": ROWS},
    KALDI,
    {"supervisions.jsonl.gz": SUPERVISIONS, "recordings.jsonl.gz": RECORDINGS},
    {"recordings.jsonl": RECORDINGS},
    {"cuts.jsonl": CUTS},
]


def with_wrong_value(value, chance):
    """Replace or drop one value at any depth, and leave the syntax whole."""
    if not (value and isinstance(value, list | dict)) or chance.random() < 0.1:
        return chance.choice(VALUES)
    copy = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = with_wrong_value(value[key], chance)
    if chance.random() < 0.1:
        del copy[key]
    return copy


def with_wrong_type(table, chance):
    kind = chance.choice(KINDS)
    extremes = pa.py_buffer(chance.choice([b"\0", b"\x01", b"\x7f"]) * 64)
    is_plain = kind not in (pa.null(), pa.binary(), pa.large_string())
    column = pa.Array.from_buffers(kind, 3, [None, extremes]) if is_plain else pa.nulls(3, kind)
    if chance.random() < 0.3:
        column = pa.ListArray.from_arrays([0, 1, 2, 3], column)
    index = chance.randrange(table.num_columns)
    return table.set_column(index, table.column_names[index], column)


def serialised(name, content, chance=None):
    """With a `chance`, damage the values, the bytes, or the packing."""
    harm = chance and chance.choice(["values", "values", "bytes", "bytes", "packing"])
    if name.endswith(".parquet"):
        table, file = pa.Table.from_pylist(content), io.BytesIO()
        table = with_wrong_type(table, chance) if harm == "values" else table
        pq.write_table(table, file, compression="none", store_schema=harm == "values")
        return mutated(file.getvalue(), chance) if harm in ("bytes", "packing") else file.getvalue()
    if isinstance(content, list):
        if harm == "values":
            at = chance.randrange(len(content))
            content, harm = (
                [*content[:at], with_wrong_value(content[at], chance), *content[at + 1 :]],
                None,
            )
        content = "".join(json.dumps(entry) + "\n" for entry in content)
    data = (
        mutated(content.encode(), chance, WORDS)
        if harm in ("values", "bytes")
        else content.encode()
    )
    data = data.replace(b"://", b":")
    data = gzip.compress(data, mtime=0) if name.endswith(".gz") else data
    return mutated(data, chance) if harm == "packing" else data


def read(folder, files, chance=None):
    root, victim = folder / "corpus", chance and chance.choice(list(files))
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    for name in ("a0.wav", "a1.wav", "a2.wav"):
        (root / name).write_bytes(b"RIFF")
    for name, content in files.items():
        (root / name).write_bytes(serialised(name, content, chance if name == victim else None))
    first, out = next(iter(files)), Location.parse(folder / "out")
    by_folder = not first.startswith("list") and chance and chance.random() < 0.5
    corpus = read_corpus(Location.parse(root if by_folder else root / first), layout="", out=out)
    corpus.recordings.validate(full=True)
    if corpus.metadata is not None:
        corpus.metadata.validate(full=True)
        pq.write_table(corpus.metadata, io.BytesIO())
    ids = corpus.recordings["recording_id"]
    assert (ids.null_count, len(ids.unique())) == (0, len(ids))
    return corpus


def attempt(folder, chance):
    return "warned" if read(folder, chance.choice(CORPORA), chance).warnings else "read"


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_a_mutated_manifest_gives_recordings_or_a_reason(tmp_path):
    assert all(len(read(tmp_path, files).recordings) >= 2 for files in CORPORA)
    outcomes = survives("tests.corpus.test_fuzzing", tmp_path, cases=400)
    assert outcomes.keys() == {"read", "warned", "refused"}


if __name__ == "__main__":
    fuzz(attempt, UsageError)
