"""The tables of docs/export.md and docs/report.md, on made-up turns with no audio.

python -m tests.benchmarks.export [TURNS]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks.timing import show

TURNS_PER_RECORDING = (50, 1)
RECORDINGS_PER_PART = 10_000
SLID = str(Path(sys.executable).with_name("slid"))
FORMATS = ("csv", "rttm", "nemo", "nemo --max-duration 8", "kaldi", "lhotse")


def write_out(folder, recordings, each):
    """Turns of 2 to 12 s begin every 10 s, so that a fifth overlap the next."""
    import numpy as np
    import pyarrow as pa

    from slid_batch.engine.parts import ledger_table
    from slid_batch.engine.store import Store
    from slid_batch.stages.catalogue import CATALOGUE
    from slid_batch.storage import Location
    from tests.results import publish

    def filled(schema, columns):
        count = len(columns["recording_id"])
        return pa.table({f.name: columns.get(f.name, pa.nulls(count)) for f in schema}).cast(schema)

    random = np.random.default_rng(0)
    store, codes = Store(Location.parse(folder)), ["en", "de", "it"]
    for first in range(0, recordings, RECORDINGS_PER_PART):
        numbers = np.arange(first, min(first + RECORDINGS_PER_PART, recordings))
        count, duration = len(numbers), each * 10.0 + 2
        names = pa.array([f"2026/11/queue {n % 97}/call-{n:09}.mp3" for n in numbers])
        facts = {"status": "ok", "duration": duration, "file_duration": duration, "channels": 1}
        facts |= {"sample_rate": 8000, "file_version": "1234567:1790000000000000000:call"}
        ledger = {name: pa.repeat(value, count) for name, value in facts.items()}
        ledger |= {"recording_id": names, "path": [f"/mnt/calls/{name}" for name in names]}
        ledger["language"] = pa.array(codes).take((numbers + (numbers % 50 == 0)) % 3)
        owners, places = np.divmod(np.arange(count * each), each)
        starts, lengths = places * 10.0, random.uniform(2, 12, len(owners))
        turns = {
            "recording_id": names.take(owners),
            "start": starts,
            "end": starts + lengths,
            "speaker": pa.array(["S1", "S2"]).take(places % 2),
            "language": pa.array(codes).take(numbers[owners] % 3),
            "confidence": random.uniform(0.5, 1, len(owners)),
        }
        speech = {
            "recording_id": names.take(owners.repeat(2)),
            "start": np.column_stack([starts, starts + lengths / 2 + 0.2]).ravel(),
            "end": np.column_stack([starts + lengths / 2, starts + lengths]).ravel(),
        }
        spans = {name: pa.array(values)[::each] for name, values in turns.items()}
        spans["speech_seconds"] = pa.array(lengths)[::each]
        candidates = pa.array([[{"language": code, "probability": 1.0}] for code in codes])
        verdicts = spans | {"candidates": candidates.take(numbers % 3)}
        verdicts["outcome"] = pa.repeat("identified", count)
        stages = {"turns": [turns], "speech": [speech], "identify": [verdicts, spans]}
        for stage, contents in stages.items():
            tables = [filled(t.schema, c) for t, c in zip(CATALOGUE[stage], contents, strict=False)]
            entries = filled(ledger_table(stage).schema, ledger)
            publish(store, stage, entries, tables, {"languages": codes, "model": {}})


def measure(*command):
    """Return a command's time and peak memory, as a cell of a table."""
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def apart(function, *arguments):
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main(turns=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        outs = {
            f"In {turns // each:,} recordings": f"{folder}/{each}" for each in TURNS_PER_RECORDING
        }
        for each, out in zip(TURNS_PER_RECORDING, outs.values(), strict=True):
            apart(write_out, out, turns // each, each)
        show("Format", *outs)
        for case in FORMATS:
            options = f"{folder}/dest", "--format", *case.split()
            show(f"`{case}`", *(measure(SLID, "export", out, *options) for out in outs.values()))
        print()
        show("Command", *outs)
        for name, command in (
            ("`slid report`", "report"),
            ("Again, with the tables unchanged", "report"),
            ("`slid status`", "status"),
        ):
            show(name, *(measure(SLID, command, out) for out in outs.values()))
        sizes = (os.path.getsize(f"{out}/report.html") for out in outs.values())
        show("The page", *(f"{size / 1e3:.0f} kB" for size in sizes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
