"""Seeded damage to files, tried in a child process under a cap on time and memory.

SLID_FUZZ_CASES sets how many files each test tries, and SLID_FUZZ_FIRST the first one's seed.
"""

import faulthandler
import json
import os
import random
import resource
import signal
import subprocess
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

MOST_CPU_SECONDS = 10
MOST_MEGABYTES = 1000

_EXTREMES = (0, 1, 2, 0x7F, 0x80, 0xFF, 0x7FFF, 0xFFFF, 2**24, 2**28, 2**31 - 1, 2**31, 2**32 - 1)


def mutated(content, chance, words=()):
    """Cut, overwrite, drop and repeat bytes: mostly at the ends, where headers and indexes lie."""
    data = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 3, 8])):
        reach = min(chance.choice([48, 128, 1024, len(data)]), len(data))
        at = (
            chance.randrange(len(data) if words and chance.random() < 0.7 else reach) if data else 0
        )
        at = max(len(data) - 1 - at, 0) if chance.random() < 0.2 else at
        span = chance.choice([1, 2, 4, 8, 40])
        match chance.choice(["cut", "bit", "bit", "number", "number", "noise", "drop", "repeat"]):
            case "cut":
                del data[at:]
            case "bit" if data:
                data[at] ^= 1 << chance.randrange(7 if words else 8)
            case "number" | "noise" if words:
                data[at : at + chance.choice([0, span])] = chance.choice(words)
            case "number":
                width, order = chance.choice([1, 2, 4, 4, 8]), chance.choice(["big", "little"])
                number = chance.choice(_EXTREMES) % 256**width
                data[at : at + width] = number.to_bytes(width, order)
            case "noise":
                data[at : at + span] = chance.randbytes(span)
            case "drop":
                del data[at : at + span]
            case "repeat":
                data[at:at] = data[at : at + span] * chance.choice([1, 2, 100])
    return bytes(data)


def survives(module, folder, *, cases):
    """Run `module` as a child that calls `fuzz`, and return how many cases had each outcome."""
    cases = int(os.environ.get("SLID_FUZZ_CASES", cases))
    first = int(os.environ.get("SLID_FUZZ_FIRST", 0))
    command = [sys.executable, "-m", module, folder, str(first), str(first + cases)]
    root = Path(__file__).parents[1]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root, timeout=120 + cases)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert not done.returncode, f"seed {first + len(results)} ended the process:\n{done.stderr}"
    faults = {result["fault"]: result["seed"] for result in results if result["fault"]}
    assert not faults, "\n".join(f"seed {seed}: {fault}" for fault, seed in faults.items())
    assert (len(results), done.stderr) == (cases, "")
    outcomes = Counter(result["outcome"] for result in results)
    print(outcomes, *(max(results, key=lambda r: r[key]) for key in ("seconds", "megabytes")))
    return outcomes


def fuzz(attempt, refusal):
    """Call `attempt(folder, chance)` for each seed. It may raise `refusal`, and nothing else."""
    folder, first, end = sys.argv[1:]
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # Says where it hung, then ends the process.
    resource.setrlimit(resource.RLIMIT_DATA, (8 * 2**30, 8 * 2**30))  # Spares the machine.
    warnings.simplefilter("error")
    peak = 0
    for seed in range(int(first), int(end)):
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        fault = None
        try:
            outcome = attempt(Path(folder), random.Random(seed))
        except refusal:
            outcome = "refused"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = ([frame for frame in frames if "slid_batch" in frame.filename] or frames)[-1]
            outcome, fault = "fault", f"{error!r:.150} at {Path(own.filename).name}:{own.lineno}"
        seconds = MOST_CPU_SECONDS - signal.setitimer(signal.ITIMER_PROF, 0)[0]
        earlier, peak = peak, _peak_megabytes()
        if peak > max(earlier, MOST_MEGABYTES):
            fault = f"took {peak} MB"
        result = {"seed": seed, "outcome": outcome, "fault": fault}
        print(json.dumps(result | {"seconds": round(seconds, 2), "megabytes": peak}), flush=True)


def _peak_megabytes():
    """getrusage would also count the parent's memory at the time of the fork."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1000
