"""The figures of docs/diarization.md: python -m tests.benchmarks.diarization [PART...]

The parts are errors, crowds, kmeans, clips, languages, apart, cost and long. They need
SLID_CORPORA.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

from slid_batch.config.jobs import JobSections
from slid_batch.pretrained import onnx_session
from slid_batch.speech.segmenter import MODEL
from slid_batch.stages.catalogue import diarize_stages
from tests.benchmarks.diarization_errors import clips, crowds, errors, kmeans
from tests.benchmarks.diarization_languages import apart, languages
from tests.benchmarks.timing import cpu_seconds, peak_megabytes, show, stage_runner
from tests.conversations import RATE, splice, unseen_speakers
from tests.diarization.references import Loop
from tests.helpers import CORPORA, SLID, read_audio, table, write_audio

_WINDOW = 10 * RATE


def cost():
    """From a WAV file to the rows of `turns`, beside the bare model on consecutive windows."""
    session = onnx_session(*MODEL.fetch())

    def plain_pass(path):
        samples = read_audio(path)
        for start in range(0, len(samples), _WINDOW):
            session.run(None, {"input_values": samples[None, None, start : start + _WINDOW]})

    ways = {"One plain pass of the segmentation model": plain_pass}
    for method in ("neural", "kmeans"):
        settings = JobSections.model_validate({"diarize": {"method": method}})
        ways[method] = stage_runner(diarize_stages(settings, None))
    seconds, hours = Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "talk.wav")
        for index, source in enumerate(sorted(CORPORA.glob("simulated-conversations/*.opus"))[::2]):
            samples = read_audio(source)
            write_audio(path, samples := samples[: len(samples) // RATE * RATE])
            taken = {name: cpu_seconds(way, path) for name, way in ways.items()}
            if index:  # The first loads what is loaded on first use.
                seconds.update(taken)
                hours += len(samples) / RATE / 3600
    show("", "CPU-s an hour", "Ratio")
    for name, own in seconds.items():
        show(name, f"{own / hours:.1f}", f"{own / next(iter(seconds.values())):.1f}x")


def long():
    """`slid diarize` on a conversation of eight that is repeated, each time in new noise."""
    talk = splice(dict(list(unseen_speakers(CORPORA, "speakers").items())[:8]), 0, seconds=400)
    show("Hours", "Seconds", "Largest process", "Speakers of 8", "Right turns in the worst repeat")
    for hours in (0.5, 4):
        loop = Loop(talk, round(hours * 3600 * RATE / len(talk.samples)))
        with tempfile.TemporaryDirectory() as scratch:
            path, out = Path(scratch, "long.wav"), Path(scratch, "out")
            with soundfile.SoundFile(path, "w", RATE, 1) as file:
                for start in range(0, len(loop), loop.period):
                    file.write(loop[start : start + loop.period])
            started = time.perf_counter()
            peak = peak_megabytes(SLID, "diarize", path, out, "--workers", "1")
            seconds, turns = time.perf_counter() - started, table(out, "turns")
        names, speakers = np.unique(turns.speaker, return_inverse=True)
        worst = loop.accuracies(turns.start.to_numpy() * RATE, speakers).min()
        show(hours, round(seconds), f"{peak:.0f} MB", len(names), f"{worst:.1%}")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (errors, crowds, kmeans, clips, languages, apart, cost, long)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
