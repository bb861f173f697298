"""Making corpora, running the command and reading its tables as a user would."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import slid_batch
from slid_batch.audio.decode import decode

SLID = str(Path(sys.executable).with_name("slid"))
CORPORA = Path(os.environ.get("SLID_CORPORA", Path(__file__).parents[2] / "shared" / "corpora"))
SAMPLE = Path(slid_batch.__file__).with_name("sample_corpus")


def read_audio(path):
    with open(path, "rb") as file, decode(file) as audio:
        return audio.samples[:]


def prompts(language):
    """The bundled sample's real speech: six clips by one voice for each language."""
    return [read_audio(path) for path in sorted((SAMPLE / language).iterdir())]


def write_audio(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, 16_000, format="WAV", subtype="FLOAT")


def spoil(folder):
    """Overwrite every file but keep its size and time, so that any new decoding shows."""
    for path in filter(Path.is_file, folder.rglob("*.wav")):
        before = path.stat()
        path.write_bytes(b"?" * before.st_size)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def voice(seconds, seed=0, rate=16_000):
    """Harmonics and noise that swell like syllables, different for every seed."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    pitch = random.uniform(90, 240)
    buzz = sum(np.sin(2 * np.pi * pitch * k * time) / k for k in range(1, 6))
    swell = 0.7 + 0.3 * np.sin(2 * np.pi * 3 * time)
    return (0.2 * swell * buzz + 0.01 * random.standard_normal(len(time))).astype(np.float32)


def write_voice(path, seconds=2.0, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        soundfile.write(file, voice(seconds, seed), 16_000, format="WAV")
    # Rewrites within one clock tick must still look like changes.
    os.utime(path, (1e9 + seed, 1e9 + seed))


def slid(*arguments, status=0, **options):
    done = subprocess.run(
        [SLID, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def table(out, folder):
    frame = pd.read_parquet(f"{out}/{folder}")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
    keys = [key for key in ("recording_id", "stage", "start", "speaker") if key in frame]
    return frame.sort_values(keys, ignore_index=True)


def ledger(out, stage="mfcc44"):
    return table(out, f"recordings/stage={stage}").set_index("recording_id")


def assert_same_tables(out, fresh, folders=("recordings", "features/mfcc44")):
    for folder in folders:
        pd.testing.assert_frame_equal(table(out, folder), table(fresh, folder), check_exact=True)
