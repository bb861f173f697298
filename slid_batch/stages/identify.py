"""Language identification as a stage: by listening, or from a feature set's slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table
from slid_batch.language.timeline import evidence_of, smooth
from slid_batch.speech.runs import Ranges, intersect, length_of, overlaps
from slid_batch.speech.tape import Tape
from slid_batch.stages.identifiers import Identifier, TrainedIdentifier, choice_among, log_of
from slid_batch.stages.rows import KEYS, TIMES, columns_of, ranges_of, stack, times_of
from slid_batch.stages.speech import NO_SPEECH, SpeechStage, all_speech, talk_in

if TYPE_CHECKING:
    from slid_batch.language.listening import Ear
    from slid_batch.training.model_folder import TrainedModel

_CANDIDATE = pa.struct([("language", pa.string()), ("probability", pa.float64())])
VERDICT = [("language", pa.string()), ("confidence", pa.float64())]
LANGUAGES = Table(
    "languages",
    pa.schema(
        [
            *KEYS,
            *VERDICT,
            ("outcome", pa.string()),
            ("candidates", pa.list_(_CANDIDATE)),
            ("declared_language", pa.string()),
            ("speech_seconds", pa.float64()),
            ("model", pa.string()),
        ]
    ),
    {"declared_language": "language"},
)
SPANS = Table("language_spans", pa.schema([*KEYS, *TIMES, *VERDICT]))

_LEAST_SPEECH_IN_SLICE = SAMPLE_RATE // 4

Stretch = tuple[Ranges, Floats]
"""Speech in one language, and the probability of each language."""


class IdentifyStage(Stage):
    name = "identify"
    tables = (LANGUAGES, SPANS)

    def __init__(self, settings: JobSections, identifier: Identifier) -> None:
        own = settings.identify
        self.identifier = identifier
        self.choice = choice_among(identifier, own.languages, own.min_confidence)
        self.needs = (SpeechStage(settings),)
        self.wants_tracks = self.needs[0].wants_tracks
        self.models = identifier.models
        self.modules = (*identifier.modules, "slid_batch.language.listening")
        self.worker_memory = identifier.memory
        self.cpu_seconds_per_hour = identifier.cpu_seconds_per_hour

    def identity(self) -> dict[str, Any]:
        return {
            "version": 2,
            "speech": [need.fingerprint for need in self.needs if need.name == "speech"],
            "model": self.identifier.identity(),
            "languages": self.choice.allowed,
            "min_confidence": self.choice.min_confidence,
        }

    def load(self) -> Processor:
        return partial(self._listen, *self.identifier.load_ears())

    def _listen(self, judge: Ear, scout: Ear, given: Given) -> Result:
        from slid_batch.language.listening import listen

        detected = given.results["speech"]
        if not detected.rows:
            return self._result(detected, [])
        speech = all_speech(detected.rows)
        tape = Tape.around(talk_in(given.audio, detected.rows), speech)
        passages = listen(tape, tape.pauses(speech), judge=judge, scout=scout)
        stretches = [(intersect(speech, tape.locate(a, b)), shares) for a, b, shares in passages]
        return self._result(Result(), [stretch for stretch in stretches if len(stretch[0])])

    def _result(self, result: Result, stretches: Sequence[Stretch]) -> Result:
        """Without stretches, the status of `result` is the outcome."""
        lengths = [length_of(ranges) for ranges, _ in stretches]
        row: dict[str, Any] = {
            "language": None,
            "confidence": None,
            "outcome": result.status,
            "candidates": [],
            "speech_seconds": sum(lengths) / SAMPLE_RATE,
            "model": self.identifier.name,
        }
        rows = {}
        if stretches:
            verdict = self.choice.decide([shares for _, shares in stretches], lengths)
            row |= {**verdict._asdict(), "outcome": "identified" if verdict.language else "unknown"}
            rows[SPANS.folder] = self._spans(stretches)
        rows[LANGUAGES.folder] = columns_of([row])
        return replace(result, used_seconds=row["speech_seconds"], rows=rows)

    def _spans(self, stretches: Sequence[Stretch]) -> dict[str, Any]:
        spans = []
        for language, group in groupby(stretches, lambda s: self.choice.decide([s[1]]).language):
            ranges, shares = zip(*group, strict=True)
            confidence = self.choice.decide(shares, list(map(length_of, ranges))).confidence
            whole = np.array([[ranges[0][0, 0], ranges[-1][-1, 1]]])
            spans.append({**times_of(whole), "language": language, "confidence": confidence})
        return stack(spans)


class SliceIdentifyStage(IdentifyStage):
    """A trained model on the slices of its feature set.

    With `shares_features`, they are those of OUT's own table, and stored ones are used. With
    `detects_speech`, slices that hold none are left out.
    """

    def __init__(
        self,
        settings: JobSections,
        identifier: TrainedIdentifier,
        *,
        shares_features: bool,
        detects_speech: bool,
    ) -> None:
        super().__init__(settings, identifier)
        self._trained, features = identifier, identifier.features
        self.needs = self.needs * detects_speech + (features,) * shares_features
        self.listens = not shares_features
        if shares_features:
            self.models, self.cpu_seconds_per_hour = (), 1.0
        else:
            self.modules += features.modules

    def load(self) -> Processor:
        extract = self._trained.features.load() if self.listens else None
        return partial(self._classify, self._trained.load_model(), extract)

    def _classify(self, model: TrainedModel, extract: Processor | None, given: Given) -> Result:
        features = self._trained.features
        sliced = extract(given) if extract else given.results[features.name]
        if not sliced.rows:
            return self._result(sliced, [])
        [columns] = sliced.rows.values()
        slices = speech = ranges_of(columns)
        is_spoken = np.ones(len(slices), bool)
        if detected := given.results.get("speech"):
            speech = all_speech(detected.rows) if detected.rows else slices[:0]
            is_spoken = overlaps(slices, speech) >= _LEAST_SPEECH_IN_SLICE
        if not is_spoken.any():
            return self._result(NO_SPEECH, [])
        slices = slices[is_spoken]
        values = features.values_of(columns, steps=model.card.reads_steps)
        shares = model.probabilities(values[is_spoken])
        seconds = (slices[:, 1] - slices[:, 0]) / SAMPLE_RATE
        labels = smooth(np.array(list(map(evidence_of, log_of(shares), seconds))))
        runs = np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1)
        return self._result(
            sliced, [(intersect(speech, slices[run]), shares[run].mean(axis=0)) for run in runs]
        )
