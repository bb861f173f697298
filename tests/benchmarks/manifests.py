"""Time and memory of reading a manifest of a million rows, with a look at each of its files.

Run from the repository: python -m tests.benchmarks.manifests [FILE...]
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.export import apart, measure

ROWS, STRETCHES_PER_FILE = 1_000_000, 20
CASES = ("m.csv", "m.jsonl", "m.parquet", "wav.scp", "supervisions.jsonl")
READ = """
import sys
from slid_batch.corpus.reading import read_corpus
from slid_batch.storage import Location
corpus = read_corpus(Location.parse(sys.argv[1]), layout="", out=Location.parse("out"))
print(len(corpus.recordings["file_version"].drop_null()), "recordings")
"""


def write_corpus(folder):
    import duckdb
    import numpy as np
    import pandas as pd

    numbers = pd.Series(np.arange(ROWS))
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


def main(*cases):
    with tempfile.TemporaryDirectory() as folder:
        apart(write_corpus, Path(folder))
        for name in cases or CASES:
            measure(name, sys.executable, "-c", READ, f"{folder}/{name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
