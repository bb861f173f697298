"""What a training run found, as tables for people."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

import numpy as np

from slid_batch.evaluation.metrics import Scores
from slid_batch.evaluation.text_tables import confusion_table, label_table, text_table
from slid_batch.training.protocol import Protocol
from slid_batch.training.results import ModelResult

# A score is near chance while it has gone less than this share of the way from guessing to 100%.
_NEAR_CHANCE = 0.2
_MOST_LABELS_IN_A_MATRIX = 20


@dataclass(frozen=True)
class TrainingSummary:
    protocol: Protocol
    models: tuple[ModelResult, ...]
    failures: tuple[str, ...] = ()
    advice: str = ""
    """What to do about a score near chance."""

    @property
    def leaderboard(self) -> list[ModelResult]:
        """The best on validation first. Choosing on the test would inflate its test score."""

        def rank(model: ModelResult) -> tuple[float, float]:
            scores = model.validation
            return (-scores.accuracy, scores.log_loss or 0) if scores else (0, 0)

        return sorted(self.models, key=rank)

    @property
    def best(self) -> ModelResult | None:
        return self.leaderboard[0] if self.leaderboard[0].validation else None

    @property
    def near_chance(self) -> bool:
        """Whether the best model, or else the average one, hardly beats guessing."""
        judged = [self.best] if self.best else self.models
        accuracy = sum(model.test.accuracy for model in judged) / len(judged)
        guessing = self.protocol.majority_share
        return accuracy < guessing + _NEAR_CHANCE * (1 - guessing)

    def __str__(self) -> str:
        paragraphs = (
            [f"WARNING: {warning}" for warning in self.protocol.warnings()],
            self._heading(),
            self._table(),
            *self._details(),
            [*self._methods(), *self.protocol.notes(), *self.failures, *self._verdict()],
        )
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _heading(self) -> list[str]:
        protocol, unit = self.protocol, self.protocol.grouped_by
        lines = [
            f"{len(protocol.labels)} {protocol.target}s from {protocol.features}; "
            f"scores per recording, grouped by {unit}"
        ]
        for side in ("train", "test"):
            counts = protocol.counts[side]
            groups = "" if unit == "recording" else f"{counts.groups:,} {unit}s, "
            lines.append(
                f"{side + ':':<7}{groups}{counts.recordings:,} recordings, "
                f"{counts.segments:,} segments"
            )
        return lines

    def _table(self) -> list[str]:
        directions = list(dict.fromkeys(way for m in self.models for way in m.cross_gender))
        header = ["model", "validation", "test", "95% interval", "macro F1", "per segment"]
        header += [way.replace("_", " ") for way in directions]
        rows = [
            [
                model.name,
                _accuracy(model.validation),
                _accuracy(model.test),
                _interval(model.test),
                f"{model.test.macro_f1:.1%}",
                _accuracy(model.test_segments),
                *(_accuracy(model.cross_gender.get(way)) for way in directions),
            ]
            for model in self.leaderboard
        ]
        return text_table(header, rows)

    def _details(self) -> list[list[str]]:
        if not (model := self.best or (self.models[0] if len(self.models) == 1 else None)):
            return []
        setting = ", ".join(f"{name}={_short(value)}" for name, value in model.parameters.items())
        title = f"{model.name} ({setting}) on the test recordings"
        tables = [[title, *label_table(model.test, self.protocol.target)]]
        if len(self.protocol.labels) <= _MOST_LABELS_IN_A_MATRIX:
            tables.append(confusion_table(model.test, self.protocol.labels))
        if model.by_gender:
            rows = [
                [gender, _accuracy(scores), _interval(scores), f"{scores.count:,}"]
                for gender, scores in model.by_gender.items()
            ]
            tables.append(text_table(["gender", "accuracy", "95% interval", "count"], rows))
        return tables

    def _methods(self) -> list[str]:
        names: dict[str, list[str]] = {}
        for model in self.models:
            how = f"{model.method}, {model.fitted_segments:,} segments"
            names.setdefault(how, []).append(model.name)
        lines = [f"Fitting of {', '.join(models)}: {how}." for how, models in names.items()]
        for model in self.models:
            if folds := [fold["accuracy"] for fold in model.details.get("folds", ())]:
                lines.append(
                    f"Over {len(folds)} folds {model.name} scores {np.mean(folds):.1%} "
                    f"± {np.std(folds):.1%}, from {min(folds):.1%} to {max(folds):.1%}."
                )
        if selection := self.models[0].details.get("selection"):
            lines.append(
                f"{selection['method']} selected {len(selection['selected'])} of "
                f"{selection['columns']} features. It saw the validation rows, "
                "so only the test scores are free of it."
            )
        return lines

    def _verdict(self) -> list[str]:
        protocol, best = self.protocol, self.best
        lines = [
            f"Chance is {protocol.chance:.1%}; always answering the commonest {protocol.target} "
            f"scores {protocol.majority_share:.1%}."
        ]
        if crossed := next((s for m in self.models for s in m.cross_gender.values()), None):
            count = len(crossed.per_label)
            lines.append(
                f"Across genders it is {1 / count:.1%}: {count} {protocol.target}s have both."
            )
        if best:
            lines.append(
                f"Best on validation: {best.name}, version {best.version} in {best.folder}"
            )
            lines.append(f"To use it: slid identify CORPUS OUT --model {shlex.quote(best.folder)}")
        else:
            lines.append(f"Saved in {', '.join(model.folder for model in self.models)}")
        if self.near_chance:
            lines.append(f"This is near chance. {self.advice}".strip())
        return lines


def _short(value: object) -> object:
    return f"{value:.3g}" if isinstance(value, float) and len(str(value)) > 6 else value


def _accuracy(scores: Scores | None) -> str:
    return f"{scores.accuracy:.1%}" if scores else "-"


def _interval(scores: Scores) -> str:
    return " to ".join(f"{bound:.1%}" for bound in scores.accuracy_interval or ())
