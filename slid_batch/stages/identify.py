"""Language identification as a stage: by listening, or from a feature set's slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table
from slid_batch.language.timeline import HOLD, changes_in, evidence_of, smooth
from slid_batch.speech.runs import intersect, length_of, overlaps
from slid_batch.speech.tape import EndToEnd, Tape
from slid_batch.stages.identifiers import Identifier, TrainedIdentifier, choice_among, log_of
from slid_batch.stages.rows import KEYS, TIMES, columns_of, ranges_of
from slid_batch.stages.spans import Stretch, rows_of, spans_of, speech_in
from slid_batch.stages.speech import NO_SPEECH, SpeechStage, all_speech, speech_by_channel

if TYPE_CHECKING:
    from slid_batch.language.ear import Ear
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
SPAN = pa.schema([*KEYS, *TIMES, *VERDICT])
SPANS = Table("language_spans", pa.schema([*SPAN, ("speech_seconds", pa.float64())]))
STRETCHES = Table(".slid/stretches", pa.schema([*SPAN, ("is_confirmed", pa.bool_())]))
"""What was found on each channel, window by window, so that turns need not be heard again."""

_LEAST_SPEECH_IN_SLICE = SAMPLE_RATE // 4


class IdentifyStage(Stage):
    name = "identify"
    tables = (LANGUAGES, SPANS, STRETCHES)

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
            "version": 6,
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
        # With the channels of a call end to end, two parties' languages are one change, not many.
        spoken = speech_by_channel(detected.rows)
        sound = EndToEnd([given.audio.track(channel) for channel in spoken], gap=HOLD)
        speech = np.concatenate([own + i * sound.stride for i, own in enumerate(spoken.values())])
        tape, channels, stretches = Tape.around(sound, speech), list(spoken), []
        for passage in listen(tape, tape.pauses(speech), judge=judge, scout=scout):
            if len(own := intersect(speech, tape.locate(passage.start, passage.end))):
                stretches += [
                    Stretch(channels[index], part, passage.probabilities, passage.is_confirmed)
                    for index, part in sound.by_track(own)
                ]
        return self._result(Result(), stretches)

    def _result(self, result: Result, stretches: Sequence[Stretch]) -> Result:
        """Without stretches, the status of `result` is the outcome."""
        row: dict[str, Any] = {
            "language": None,
            "confidence": None,
            "outcome": result.status,
            "candidates": [],
            "speech_seconds": 0.0,
            "model": self.identifier.name,
        }
        rows = {}
        if stretches:
            _, speech, probabilities, _ = zip(*stretches, strict=True)
            verdict = self.choice.decide(probabilities, list(map(length_of, speech)))
            row |= {**verdict._asdict(), "outcome": "identified" if verdict.language else "unknown"}
            row["speech_seconds"] = length_of(speech_in(stretches)) / SAMPLE_RATE
            rows[SPANS.folder] = spans_of(stretches, self.choice)
            rows[STRETCHES.folder] = rows_of(stretches, self.choice)
        rows[LANGUAGES.folder] = columns_of([row])
        return replace(result, used_seconds=row["speech_seconds"], rows=rows)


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
        is_confirmed, stretches = (shares.argmax(axis=1) == labels).tolist(), []
        for run in np.split(np.arange(len(labels)), changes_in(labels)):
            mean = shares[run].mean(axis=0)
            stretches += [
                Stretch(None, intersect(speech, slices[[row]]), mean, is_confirmed[row])
                for row in run
            ]
        return self._result(sliced, stretches)
