"""Time and memory of `slid export` on a million made-up turns. No audio is read.

Run from the repository: python -m tests.benchmarks.export [RECORDINGS [FORMAT...]]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TURNS = 1_000_000
SLID = str(Path(sys.executable).with_name("slid"))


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
    names = pa.array([f"2026/11/queue {n % 97}/call-{n:09}.mp3" for n in range(recordings)])
    facts = {"status": "ok", "duration": each * 10.0 + 2, "sample_rate": 8000, "channels": 1}
    facts["file_duration"] = facts["duration"]
    ledger = {name: pa.repeat(value, recordings) for name, value in facts.items()}
    ledger |= {"recording_id": names, "path": [f"/mnt/calls/{name}" for name in names]}
    owners, places = np.divmod(np.arange(recordings * each), each)
    starts, lengths = places * 10.0, random.uniform(2, 12, len(owners))
    turns = {
        "recording_id": names.take(owners),
        "start": starts,
        "end": starts + lengths,
        "speaker": pa.array(["S1", "S2"]).take(places % 2),
        "language": pa.array(["en", "de", "it"]).take(owners % 3),
        "confidence": random.uniform(0.5, 1, len(owners)),
    }
    speech = {
        "recording_id": names.take(owners.repeat(2)),
        "start": np.column_stack([starts, starts + lengths / 2 + 0.2]).ravel(),
        "end": np.column_stack([starts + lengths / 2, starts + lengths]).ravel(),
    }
    store = Store(Location.parse(folder))
    for stage, rows in {"turns": turns, "speech": speech}.items():
        entries = filled(ledger_table(stage).schema, ledger)
        publish(store, stage, entries, filled(CATALOGUE[stage][0].schema, rows), {})


def main(recordings="20000", *formats):
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so this process stays small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_out, f"{folder}/out", int(recordings)).result()
        for options in formats or (
            "rttm",
            "csv",
            "nemo",
            "lhotse",
            "kaldi",
            "nemo --max-duration 8",
        ):
            command = [SLID, "export", f"{folder}/out", f"{folder}/dest", "--format"]
            started = time.monotonic()
            with subprocess.Popen([*command, *options.split()], stdout=subprocess.PIPE) as child:
                kept = child.stdout.readline().decode().strip()
                _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            print(
                f"{options}: {time.monotonic() - started:.1f} s, "
                f"{usage.ru_utime + usage.ru_stime:.1f} CPU-s, "
                f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB. {kept}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
