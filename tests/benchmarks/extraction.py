"""`mfcc44` beside librosa: python -m tests.benchmarks.extraction [per-core] [commands] [long]"""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
from threadpoolctl import threadpool_limits

import slid_batch
from slid_batch.config.jobs import JobSections
from slid_batch.stages.mfcc44 import Mfcc44Stage
from tests.benchmarks.timing import (
    cpu_seconds,
    medians,
    peak_megabytes,
    show,
    stage_runner,
    wall_seconds,
)
from tests.helpers import SLID
from tests.oracle import librosa_file

DISTINCT = 20
KINDS = {
    "16 kHz WAV, one minute": {"seconds": 60, "count": 600, "suffix": "wav"},
    "44.1 kHz stereo MP3, one minute": {"seconds": 60, "count": 600, "suffix": "mp3"},
    "16 kHz WAV, five seconds": {"seconds": 5, "count": 20_000, "suffix": "wav"},
}


def sample_speech(folder):
    slid_batch.sample(folder / "sample")
    files = sorted((folder / "sample").rglob("*.opus"))
    return np.concatenate([soxr.resample(*soundfile.read(f, dtype="f4"), 16_000) for f in files])


def write_corpus(folder, speech, *, seconds, count, suffix):
    folder.mkdir()
    for index in range(count):
        path = folder / f"{index:05}.{suffix}"
        if index >= DISTINCT:
            shutil.copy(folder / f"{index % DISTINCT:05}.{suffix}", path)
            continue
        piece = np.roll(speech, index * 200_003)[: seconds * 16_000]
        if suffix == "wav":
            soundfile.write(path, piece, 16_000)
            continue
        left = soxr.resample(piece, 16_000, 44_100)
        stereo = np.c_[left, 0.8 * np.roll(left, 5)]
        at_128_kbps = {"bitrate_mode": "CONSTANT", "compression_level": 0.65}
        soundfile.write(path, stereo, 44_100, **at_128_kbps)
    return folder


def each(way, files):
    for file in files:
        way(file)


def per_core(corpora):
    show("CPU ms a file", "librosa", "slid", "Ratio", "Decoding and resampling alone")
    for name, folder in corpora.items():
        files = sorted(folder.iterdir())[:DISTINCT]
        ways = [librosa_file, stage_runner([Mfcc44Stage(JobSections())]), stage_runner([])]
        measures = [partial(cpu_seconds, each, way, files) for way in ways]
        with threadpool_limits(1):
            medians(1, *measures)
            peer, slid, floor = (1000 * seconds / len(files) for seconds in medians(5, *measures))
        show(name, f"{peer:.1f}", f"{slid:.2f}", f"{peer / slid:.1f}x", f"{floor:.2f}")


def commands(corpora, out):
    workers = str(os.cpu_count())

    def ours(folder):
        shutil.rmtree(out, ignore_errors=True)
        return wall_seconds(SLID, "extract", folder, out, "--workers", workers)

    show(f"Seconds, {workers} processes", "Files", "librosa", "slid", "Ratio", "Unchanged rerun")
    for name, folder in corpora.items():
        peer = wall_seconds(sys.executable, "-m", "tests.benchmarks.librosa_peer", folder, workers)
        [slid] = medians(3, partial(ours, folder))
        rerun = wall_seconds(SLID, "extract", folder, out)
        cells = f"{peer:.1f}", f"{slid:.1f}", f"{peer / slid:.1f}x", f"{rerun:.1f}"
        show(name, f"{KINDS[name]['count']:,}", *cells)


def long_recording(folder, speech):
    with soundfile.SoundFile(folder / "long.wav", "w", 16_000, 1) as file:
        while file.frames < 10 * 3600 * 16_000:
            file.write(speech)
    peak = peak_megabytes(SLID, "extract", folder / "long.wav", folder / "long")
    show("A 10-hour recording, largest process", f"{peak:.0f} MB")


def main(parts):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        speech = sample_speech(folder)
        if {"per-core", "commands"} & parts:
            corpora = {
                name: write_corpus(folder / str(index), speech, **kind)
                for index, (name, kind) in enumerate(KINDS.items())
            }
        if "per-core" in parts:
            per_core(corpora)
        if "commands" in parts:
            commands(corpora, folder / "out")
        if "long" in parts:
            long_recording(folder, speech)


if __name__ == "__main__":
    main(set(sys.argv[1:]) or {"per-core", "commands", "long"})
