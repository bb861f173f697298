"""Identification beside faster-whisper: python -m tests.benchmarks.identification [PART...]

The parts are clips, calls and long. They need the `bench` extra and SLID_CORPORA.
"""

import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from slid_batch.config.jobs import JobSections
from slid_batch.corpus.labels import language_code
from slid_batch.engine.store import Store
from slid_batch.language.models import Checkpoint
from slid_batch.stages.catalogue import identify_stages
from slid_batch.storage import Location
from tests.benchmarks.timing import (
    cpu_seconds,
    peak_megabytes,
    show,
    stage_runner,
)
from tests.helpers import CORPORA, SLID, read_audio, table, write_audio

RATE = 16_000
EVERY = 7
CALLS = [("German", "English"), ("Spanish", "Italian"), ("Arabic", "French")]


def identifier(folder, arithmetic="auto"):
    settings = JobSections.model_validate({"hardware": {"arithmetic": arithmetic}})
    return stage_runner(identify_stages(settings, Store(Location.parse(folder))))


def peer(folder):
    import ctranslate2
    import faster_whisper
    import huggingface_hub

    source = Checkpoint.named("base").source
    files = ["*.json", "*.txt", "model.safetensors"]
    original = huggingface_hub.snapshot_download(
        source.name, revision=source.revision, allow_patterns=files
    )
    copied = ["tokenizer.json", "preprocessor_config.json"]
    ctranslate2.converters.TransformersConverter(original, copy_files=copied).convert(str(folder))
    model = faster_whisper.WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=1)
    return lambda path: model.detect_language(faster_whisper.decode_audio(str(path)))[0]


def first_candidate(identify, path):
    identify(path, results := {})
    [candidates] = results["identify"].rows["languages"]["candidates"]
    return candidates[0]["language"] if candidates else None


def clips(folder):
    manifest = pd.read_csv(CORPORA / "commonvoice/manifest.csv")[::EVERY]
    paths = [CORPORA / "commonvoice" / path for path in manifest.path]
    ways = {
        "faster-whisper base, int8": peer(folder / "peer"),
        "slid": partial(first_candidate, identifier(folder)),
        "slid, float32": partial(first_candidate, identifier(folder, "float32")),
    }
    seconds, right = Counter(), Counter()
    for way in ways.values():
        way(paths[0])
    for path, language in zip(paths, manifest.language.map(language_code), strict=True):
        for name, way in ways.items():
            started = time.process_time()
            right[name] += way(path) == language
            seconds[name] += time.process_time() - started
    show(f"{len(paths)} clips", "Right", "CPU ms a clip", "Ratio")
    for name, own in seconds.items():
        ratio = next(iter(seconds.values())) / own
        show(
            name,
            f"{right[name] / len(paths):.1%}",
            f"{1000 * own / len(paths):.0f}",
            f"{ratio:.1f}",
        )


def talk(language, seconds):
    """Clips by many speakers, end to end, which is harder than one voice."""
    paths = sorted((CORPORA / "commonvoice" / language).rglob("*.mp3"))
    return np.resize(np.concatenate([read_audio(path) for path in paths]), seconds * RATE)


def calls(folder):
    identify = identifier(folder)
    show("10 minutes", "CPU s an hour", "Spans", "With a 20 s passage", "Passage", "Spans")
    for number, (main, other) in enumerate(CALLS):
        speech, start, cells = talk(main, 600), 100 + 157 * number, []
        mixed = np.r_[speech[: start * RATE], talk(other, 20), speech[(start + 20) * RATE :]]
        for samples in (speech, mixed):
            write_audio(folder / "call.wav", samples)
            results = {}
            seconds = cpu_seconds(identify, folder / "call.wav", results)
            spans = pd.DataFrame(results["identify"].rows["language_spans"]).itertuples()
            cells += [f"{6 * seconds:.0f}"]
            cells += [", ".join(f"{s.language} {s.start:.1f}-{s.end:.1f}" for s in spans)]
        show(main, *cells[:3], f"{other} {start}-{start + 20}", cells[3])


def long_recording(folder):
    speech = talk("German", 600)
    with soundfile.SoundFile(folder / "long.wav", "w", RATE, 1) as file:
        for _ in range(18):
            file.write(speech)
    peak = peak_megabytes(SLID, "identify", folder / "long.wav", folder / "long")
    spans = len(table(folder / "long", "language_spans"))
    show("A 3-hour recording, largest process", f"{peak:.0f} MB", f"{spans} spans")


if __name__ == "__main__":
    parts = {"clips": clips, "calls": calls, "long": long_recording}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
