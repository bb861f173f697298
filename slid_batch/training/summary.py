"""What a training run found, as a table for people and as metrics.json."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from slid_batch.training.dataset import Dataset, GroupedBy
from slid_batch.training.splits import Rows, Split

if TYPE_CHECKING:
    from slid_batch.evaluation.metrics import Scores

# A score is near chance while it has gone less than this share of the way from guessing to 100%.
_NEAR_CHANCE = 0.2


@dataclass(frozen=True)
class Counts:
    speakers: int
    recordings: int
    segments: int


@dataclass(frozen=True)
class Protocol:
    """What the scores were measured on."""

    grouped_by: GroupedBy
    labels: tuple[str, ...]
    chance: float
    """The accuracy of guessing uniformly."""
    majority_share: float
    """The accuracy of always answering the commonest label of the test recordings."""
    counts: dict[str, Counts]
    """For `train`, `validation` (a part of `train`) and `test`."""
    unlabelled_recordings: int
    speakerless_recordings: int
    untested_labels: tuple[str, ...]
    unvalidated_labels: tuple[str, ...]

    @classmethod
    def of(cls, data: Dataset, split: Split) -> Protocol:
        def count(rows: Rows) -> Counts:
            groups = np.unique(data.groups[rows])
            speakers = int(np.sum(groups >= 0)) if data.grouped_by == "speaker" else 0
            return Counts(speakers, len(np.unique(data.recordings[rows])), len(rows))

        def absent(rows: Rows) -> tuple[str, ...]:
            present = set(np.unique(data.codes[rows]).tolist())
            return tuple(label for code, label in enumerate(data.labels) if code not in present)

        _, firsts = np.unique(data.recordings[split.test], return_index=True)
        sides = {"train": split.train, "validation": split.validation, "test": split.test}
        return cls(
            grouped_by=data.grouped_by,
            labels=data.labels,
            chance=1 / len(data.labels),
            majority_share=float(np.bincount(data.codes[split.test][firsts]).max() / len(firsts)),
            counts={side: count(rows) for side, rows in sides.items()},
            unlabelled_recordings=data.unlabelled_recordings,
            speakerless_recordings=data.speakerless_recordings,
            untested_labels=absent(split.test),
            unvalidated_labels=absent(split.validation),
        )

    def warnings(self) -> list[str]:
        """Return the reasons why the scores may be higher than on unseen speakers."""
        if self.grouped_by == "recording":
            return [
                "These scores are NOT on unseen speakers. No recording names its speaker, so the "
                "split is by recording, as in the published study, and a voice can be on both "
                "sides. Label speakers to get the score that new voices will see."
            ]
        if self.speakerless_recordings:
            return [
                f"Recordings without a speaker ({self.speakerless_recordings:,}) were trained on "
                "and never scored. If they hold test speakers' voices, the scores are too high."
            ]
        return []

    def notes(self) -> list[str]:
        """Return what was left out of the scores."""
        notes = []
        unit = self.grouped_by
        if self.unlabelled_recordings:
            notes.append(f"Unlabelled recordings left out: {self.unlabelled_recordings:,}.")
        if self.untested_labels:
            notes.append(
                f"Trained on but not scored, for want of a second {unit} to test on: "
                f"{', '.join(self.untested_labels)}."
            )
        if self.unvalidated_labels == self.labels:
            notes.append(
                "Nothing was tuned or calibrated, and no model is named best: validation needs "
                f"two languages with three {unit}s each."
            )
        elif only_tested := [x for x in self.unvalidated_labels if x not in self.untested_labels]:
            notes.append(f"Not validated, for want of a third {unit}: {', '.join(only_tested)}.")
        return notes


@dataclass(frozen=True)
class ModelResult:
    name: str
    folder: str
    parameters: dict[str, Any]
    validation: Scores | None
    """Per recording, over all folds; None if there were too few groups for folds."""
    test: Scores
    """Per recording."""
    test_segments: Scores

    def metrics(self, protocol: Protocol) -> dict[str, Any]:
        """Return the content of metrics.json."""
        return {
            **asdict(self.test),
            **asdict(protocol),
            "warnings": protocol.warnings(),
            "per_segment": asdict(self.test_segments),
            "validation": asdict(self.validation) if self.validation else None,
        }


@dataclass(frozen=True)
class TrainingSummary:
    features: str
    target: str
    protocol: Protocol
    models: tuple[ModelResult, ...]

    @property
    def best(self) -> ModelResult | None:
        """The best model on validation. Choosing on the test would inflate its test score."""
        ranked = [
            ((model.validation.accuracy, model.validation.macro_f1), model)
            for model in self.models
            if model.validation
        ]
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def __str__(self) -> str:
        paragraphs = (
            [f"WARNING: {warning}" for warning in self.protocol.warnings()],
            self._heading(),
            self._table(),
            [*self._verdict(), *self.protocol.notes()],
        )
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _heading(self) -> list[str]:
        protocol = self.protocol
        lines = [
            f"{len(protocol.labels)} {self.target}s from {self.features}; "
            f"scores per recording, grouped by {protocol.grouped_by}"
        ]
        for side in ("train", "test"):
            counts = protocol.counts[side]
            speakers = f"{counts.speakers:,} speakers, " if counts.speakers else ""
            lines.append(
                f"{side + ':':<7}{speakers}{counts.recordings:,} recordings, "
                f"{counts.segments:,} segments"
            )
        return lines

    def _table(self) -> list[str]:
        def cells(scores: Scores | None) -> str:
            if scores is None:
                return f"{'-':>11}{'-':>10}"
            return f"{scores.accuracy:>11.1%}{scores.macro_f1:>10.1%}"

        width = max(len(name) for name in ("model", *(model.name for model in self.models)))
        lines = [
            f"{'':<{width}}   {'validation':<21}test",
            f"{'model':<{width}}{'   accuracy  macro F1' * 2}   setting",
        ]
        for model in self.models:
            setting = ", ".join(f"{name}={value}" for name, value in model.parameters.items())
            lines.append(
                f"{model.name:<{width}}{cells(model.validation)}{cells(model.test)}   {setting}"
            )
        return lines

    def _verdict(self) -> list[str]:
        protocol, best = self.protocol, self.best
        lines = [
            f"Chance is {protocol.chance:.1%}; always answering the commonest {self.target} "
            f"scores {protocol.majority_share:.1%}."
        ]
        if best:
            lines.append(f"Best on validation: {best.name}, saved in {best.folder}")
        else:
            lines.append(f"Saved in {', '.join(model.folder for model in self.models)}")
        accuracy = max(model.test.accuracy for model in ([best] if best else self.models))
        if accuracy < protocol.majority_share + _NEAR_CHANCE * (1 - protocol.majority_share):
            reason = ": MFCC statistics follow voices more than languages"
            lines.append(f"This is near chance{reason if self.features == 'mfcc44' else ''}.")
        return lines
