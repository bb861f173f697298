"""Time and memory of `slid export` and `slid report` on a million made-up turns, with no audio.

Run from the repository: python -m tests.benchmarks.export [RECORDINGS [FORMAT or report...]]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TURNS = 1_000_000
RECORDINGS_PER_PART = 10_000
SLID = str(Path(sys.executable).with_name("slid"))
CASES = ("rttm", "csv", "nemo", "lhotse", "kaldi", "nemo --max-duration 8", "report", "report")


def write_out(folder, recordings):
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

    each, random = TURNS // recordings, np.random.default_rng(0)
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
        candidates = pa.array([[{"language": code, "probability": 1.0}] for code in codes])
        verdicts = spans | {"candidates": candidates.take(numbers % 3)}
        verdicts["outcome"] = pa.repeat("identified", count)
        stages = {"turns": [turns], "speech": [speech], "identify": [verdicts, spans]}
        for stage, contents in stages.items():
            tables = [filled(t.schema, c) for t, c in zip(CATALOGUE[stage], contents, strict=False)]
            entries = filled(ledger_table(stage).schema, ledger)
            publish(store, stage, entries, tables, {"languages": codes, "model": {}})


def measure(name, *command):
    """Print a command's wall and CPU time, its peak memory and its first line."""
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        said = child.stdout.readline().decode().strip()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    print(
        f"{name}: {time.monotonic() - started:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU-s, "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB. {said}",
        flush=True,
    )


def apart(function, *arguments):
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main(recordings="20000", *cases):
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/out"
        apart(write_out, out, int(recordings))
        for case in cases or CASES:
            if case == "report":
                measure(case, SLID, "report", out)
                print(f"  {os.path.getsize(f'{out}/report.html') / 1e6:.2f} MB")
            else:
                measure(case, SLID, "export", out, f"{folder}/dest", "--format", *case.split())


if __name__ == "__main__":
    main(*sys.argv[1:])
