"""The table of docs/corpora.md: reading a manifest, with a look at each of its files.

python -m tests.benchmarks.manifests [ROWS]
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.export import apart, measure
from tests.benchmarks.timing import show

STRETCHES_PER_FILE = 20
FILES = {
    "Parquet": "m.parquet",
    "Kaldi": "wav.scp",
    "CSV": "m.csv",
    "NeMo": "m.jsonl",
    "Lhotse": "supervisions.jsonl",
}
READ = """
import sys
from slid_batch.corpus.reading import read_corpus
from slid_batch.storage import Location
corpus = read_corpus(Location.parse(sys.argv[1]), layout="", out=Location.parse("out"))
assert len(corpus.recordings["file_version"].drop_null()) == int(sys.argv[2])
"""


def write_corpus(folder, count):
    import duckdb
    import numpy as np
    import pandas as pd

    numbers = pd.Series(np.arange(count))
    calls = "call-" + (numbers // STRETCHES_PER_FILE).astype(str)
    rows = pd.DataFrame({"id": "u" + numbers.astype(str), "path": "audio/" + calls + ".wav"})
    rows["offset"], rows["duration"] = numbers % STRETCHES_PER_FILE * 5.5, 4.25
    rows["speaker"], rows["language"] = "s" + (numbers // 100).astype(str), "German"
    rows["text"] = "guten Tag, was kann ich heute für Sie tun " + rows["id"]
    files = pd.DataFrame({"id": calls, "path": rows["path"]}).drop_duplicates()
    (folder / "audio").mkdir()
    for path in files["path"]:
        (folder / path).touch()
    rows.to_parquet(folder / "m.parquet")

    def write(table, name, options):
        duckdb.from_df(table).query("t", f"copy t to '{folder / name}' ({options})")

    write(rows, "m.csv", "header")
    write(rows, "m.jsonl", "format json")
    rows["recording_id"], rows["end"] = calls, rows["offset"] + rows["duration"]
    kaldi = {
        "segments": ["recording_id", "offset", "end"],
        "utt2spk": ["speaker"],
        "text": ["text"],
    }
    plain = "format csv, header false, delimiter ' ', quote ''"
    for name, columns in kaldi.items():
        write(rows[["id", *columns]], name, plain)
    write(files, "wav.scp", plain)
    supervisions = rows.drop(columns=["path", "end"]).rename(columns={"offset": "start"})
    write(supervisions, "supervisions.jsonl", "format json")
    with open(folder / "recordings.jsonl", "w") as file:
        for name, path in files.to_numpy():
            sources = [{"type": "file", "channels": [0], "source": path}]
            entry = {"id": name, "sources": sources, "sampling_rate": 8000, "duration": 120}
            print(json.dumps(entry), file=file)


def main(rows=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        apart(write_corpus, Path(folder), rows)
        show("Manifest", "Time and peak memory")
        for kind, name in FILES.items():
            show(kind, measure(sys.executable, "-c", READ, f"{folder}/{name}", str(rows)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
