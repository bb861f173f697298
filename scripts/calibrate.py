"""Score the default identifier on labelled corpora, and fit its temperature.

Usage: python scripts/calibrate.py CORPORA [CACHE]

CORPORA holds folders with a manifest.csv of path and language. Each corpus is scored with the
temperature fitted on the others. CACHE is a folder that keeps the judge's logits between runs.
"""

import csv
import hashlib
import sys
import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from slid_batch.audio.decode import decode
from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.config.jobs import JobSections
from slid_batch.corpus.labels import spoken_key
from slid_batch.engine.stage import Given
from slid_batch.language.ear import Ear
from slid_batch.language.listening import listen
from slid_batch.language.verdict import Choice, Verdict
from slid_batch.language.whisper_ears import Temperature
from slid_batch.speech.tape import Tape
from slid_batch.stages.identifiers import find_identifier
from slid_batch.stages.speech import SpeechStage, all_speech
from slid_batch.storage import Location

SETTINGS = JobSections()
NARROW = ("de", "es", "it")


@dataclass(frozen=True)
class Clip:
    """`logits` and `lengths` have a row for each language heard; a clip without speech has none."""

    language: str
    logits: Floats
    lengths: list[int]

    def probabilities(self, temperature: Temperature) -> Floats:
        scales = [[temperature(length / SAMPLE_RATE)] for length in self.lengths]
        return np.asarray(softmax(self.logits / scales, axis=1))

    def decide(self, choice: Choice, temperature: Temperature) -> Verdict:
        if not self.lengths:
            return Verdict(None, 0.0, [{"language": ""}])
        return choice.decide(list(self.probabilities(temperature)), self.lengths)


def hear(manifest: Path, judge: Ear, scout: Ear) -> list[Clip]:
    detect, clips = SpeechStage(SETTINGS).load(), []
    for row in csv.DictReader(manifest.read_text().splitlines()):
        with (manifest.parent / row["path"]).open("rb") as file, decode(file) as audio:
            passages = []
            if rows := detect(Given({}, audio)).rows:
                tape = Tape.around(audio.samples, speech := all_speech(rows))
                passages = listen(tape, tape.pauses(speech), judge=judge, scout=scout)
        runs = [list(run) for _, run in groupby(passages, lambda p: p.probabilities.argmax())]
        logits = np.log([run[0].probabilities + 1e-30 for run in runs])
        lengths = [run[-1].end - run[0].start for run in runs]
        clips.append(Clip(spoken_key(row["language"]), logits, lengths))
    return clips


def uncalibrated(judge: Ear, cache: Path) -> Ear:
    def logits(samples: Floats) -> Floats:
        file = cache / f"{hashlib.sha256(samples.astype(np.float16).data).hexdigest()}.npy"
        if not file.exists():
            np.save(file, judge.logits(samples))
        return np.asarray(np.load(file))

    return Ear(judge.languages, logits)


def fit(corpora: list[list[Clip]], languages: tuple[str, ...]) -> Temperature:
    """Minimise the log loss. A large corpus counts for more, but not in proportion."""

    def loss(parameters: Floats) -> float:
        return -sum(
            np.log(clip.probabilities(Temperature(*parameters))[0, languages.index(clip.language)])
            / np.sqrt(len(clips))
            for clips in corpora
            for clip in clips
            if len(clip.lengths) == 1
        )

    return Temperature(*minimize(loss, [1.0, 0.0], bounds=[(0.3, 3), (-1, 1)]).x.round(2).tolist())


def report(name: str, clips: list[Clip], known: tuple[str, ...], temperature: Temperature) -> None:
    def decide(allowed: tuple[str, ...]) -> tuple[NDArray[Any], ...]:
        choice = Choice(known, allowed, SETTINGS.identify.min_confidence)
        verdicts = [clip.decide(choice, temperature) for clip in clips]
        return (
            np.array([verdict.candidates[0]["language"] for verdict in verdicts]) == truth,
            np.array([verdict.language is not None for verdict in verdicts]),
            np.array([verdict.confidence for verdict in verdicts]),
        )

    truth = np.array([clip.language for clip in clips])
    is_right, is_identified, confidence = decide(known)
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - is_right)
    is_inside, is_taken = np.isin(truth, NARROW), decide(NARROW)[1]
    print(
        f"{name}: {len(clips)} clips, right {is_right.mean():.1%}, "
        f"given its languages {decide(tuple(set(truth)))[0].mean():.1%}, "
        f"identified {is_identified.mean():.1%}, "
        f"of those right {is_right[is_identified].mean():.1%}, "
        f"calibration error {np.abs(gaps).sum() / len(clips):.3f} at {temperature}\n"
        f"  given {NARROW}, unknown: {(~is_taken & is_inside).sum()} of {is_inside.sum()} inside, "
        f"{(~is_taken & ~is_inside).sum()} of {(~is_inside).sum()} outside"
    )


def main(folder: Path, cache: Path) -> None:
    judge, scout = find_identifier(SETTINGS, Location.parse(cache)).load_ears()
    corpora = {
        manifest.parent.name: hear(manifest, uncalibrated(judge, cache), scout)
        for manifest in sorted(folder.glob("*/manifest.csv"))
    }
    for name, clips in corpora.items():
        others = [other for other in corpora.values() if other is not clips]
        report(name, clips, judge.languages, fit(others, judge.languages))
    print("Fitted on all:", fit(list(corpora.values()), judge.languages))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else scratch))
