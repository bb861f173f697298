"""`prosody` beside librosa, PyWavelets and SciPy: python -m tests.benchmarks.prosody"""

import tempfile
from functools import partial
from pathlib import Path

import librosa
from threadpoolctl import threadpool_limits

from slid_batch.config.jobs import JobSections
from slid_batch.features.prosody import prosody
from slid_batch.stages.prosody import ProsodyStage
from tests.benchmarks.extraction import DISTINCT, KINDS, each, sample_speech, write_corpus
from tests.benchmarks.timing import cpu_seconds, medians, show, stage_runner
from tests.features.prosody_oracle import library_prosody


def library_file(path):
    samples, _ = librosa.effects.trim(librosa.load(path, sr=16_000)[0], top_db=20)
    starts = range(0, len(samples) - 15_999, 64_000)
    return [library_prosody(samples[start : start + 64_000]) for start in starts]


def compare(name, ways, inputs):
    measures = [partial(cpu_seconds, each, way, inputs) for way in ways]
    medians(1, *measures)
    peer, slid = (1000 * seconds / len(inputs) for seconds in medians(3, *measures))
    show(name, f"{peer:.1f}", f"{slid:.2f}", f"{peer / slid:.1f}x")


def main():
    show("Input", "librosa, PyWavelets and SciPy", "slid", "Ratio")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        speech, stage = sample_speech(Path(scratch)), stage_runner([ProsodyStage(JobSections())])
        slices = speech[: len(speech) // 64_000 * 64_000].reshape(-1, 64_000)
        compare("A 4 s slice in memory", [library_prosody, prosody], slices)
        for index, (name, kind) in enumerate(KINDS.items()):
            folder = write_corpus(Path(scratch, str(index)), speech, **kind | {"count": DISTINCT})
            compare(name, [library_file, stage], sorted(folder.iterdir()))


if __name__ == "__main__":
    main()
