"""Identified languages against declared ones."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slid_batch.evaluation.metrics import LabelScores, score

NO_ANSWER = "(none)"
MISLABEL_CONFIDENCE = 0.9

_DURATION_EDGES = (0.0, 2.0, 4.0, 8.0, 15.0, 30.0, 120.0)
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CALIBRATION_EDGES = np.arange(11) / 10


@dataclass(frozen=True)
class DurationBin:
    """Recordings of at least `shortest` seconds and less than `longest`, if there is a limit."""

    shortest: float
    longest: float | None
    count: int
    accuracy: float


@dataclass(frozen=True)
class CalibrationBin:
    lowest: float
    highest: float
    count: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Threshold:
    """What `slid export --by recording --min-confidence` would keep of the labelled recordings."""

    min_confidence: float
    count: int
    hours: float
    precision: float | None
    precision_by_hours: float | None


@dataclass(frozen=True)
class Mislabel:
    recording_id: str
    declared: str
    identified: str
    confidence: float


@dataclass(frozen=True)
class LanguageScores:
    """Scores of the `count` labelled recordings. The `unanswered` among them count as wrong."""

    count: int
    unanswered: int
    accuracy: float
    macro_f1: float
    identified_share: float
    identified_precision: float | None
    unnameable: dict[str, int]
    """Recordings by declared language, for those that the model could not have answered."""
    nameable_accuracy: float | None
    per_language: dict[str, LabelScores]
    labels: list[str]
    confusion_matrix: list[list[int]]
    """A row for each declared language and a column for each answer, both in `labels`' order."""
    by_duration: list[DurationBin]
    calibration_error: float | None
    calibration: list[CalibrationBin]
    thresholds: list[Threshold]
    mislabels: list[Mislabel]


def score_languages(recordings: pd.DataFrame, choices: Collection[str]) -> LanguageScores:
    """Score at least one labelled recording. `choices` are the keys that could be answered.

    The columns are `recording_id`, `duration`, `declared`, `answer` (the first candidate, if there
    is one), `truth` and `guess` (their keys), `confidence` and `is_identified`.
    """
    truth, answers = recordings["truth"], recordings["guess"].fillna(NO_ANSWER)
    labels = sorted({*truth.unique(), *answers.unique()}, key=lambda x: (x == NO_ANSWER, x))
    positions = pd.Index(labels)
    scores = score(positions.get_indexer(truth), positions.get_indexer(answers), labels)
    rows = recordings.assign(is_right=truth == answers)
    answered = rows[rows["answer"].notna()]
    is_nameable = truth.isin(choices)
    bins = _calibration_bins(answered)
    gaps = sum(each.count * abs(each.accuracy - each.confidence) for each in bins)
    return LanguageScores(
        count=len(rows),
        unanswered=len(rows) - len(answered),
        accuracy=scores.accuracy,
        macro_f1=scores.macro_f1,
        identified_share=float(rows["is_identified"].mean()),
        identified_precision=_share_right(rows[rows["is_identified"]]),
        unnameable=rows["declared"][~is_nameable].value_counts().to_dict(),
        nameable_accuracy=_share_right(rows[is_nameable]),
        per_language=scores.per_label,
        labels=labels,
        confusion_matrix=scores.confusion_matrix,
        by_duration=_duration_bins(rows),
        calibration_error=gaps / len(answered) if bins else None,
        calibration=bins,
        thresholds=[_kept_at(threshold, answered) for threshold in _THRESHOLDS],
        # A model that lacks a language is confidently wrong about it, whatever the label.
        mislabels=_mislabels(rows[is_nameable]),
    )


def _share_right(rows: pd.DataFrame) -> float | None:
    return float(rows["is_right"].mean()) if len(rows) else None


def _duration_bins(rows: pd.DataFrame) -> list[DurationBin]:
    limits = (*_DURATION_EDGES[1:], None)
    groups = rows["is_right"].groupby(np.digitize(rows["duration"], _DURATION_EDGES[1:]))
    return [
        DurationBin(_DURATION_EDGES[at], limits[at], len(group), float(group.mean()))
        for at, group in groups
    ]


def _calibration_bins(rows: pd.DataFrame) -> list[CalibrationBin]:
    places = np.digitize(rows["confidence"], _CALIBRATION_EDGES[1:-1], right=True)
    return [
        CalibrationBin(
            lowest=float(_CALIBRATION_EDGES[at]),
            highest=float(_CALIBRATION_EDGES[at + 1]),
            count=len(group),
            confidence=float(group["confidence"].mean()),
            accuracy=float(group["is_right"].mean()),
        )
        for at, group in rows.groupby(places)
    ]


def _kept_at(threshold: float, rows: pd.DataFrame) -> Threshold:
    kept = rows.loc[rows["confidence"] >= threshold, ["duration", "is_right"]]
    seconds, right = float(kept["duration"].sum()), float(kept["duration"][kept["is_right"]].sum())
    by_hours = right / seconds if seconds else None
    return Threshold(threshold, len(kept), seconds / 3600, _share_right(kept), by_hours)


def _mislabels(rows: pd.DataFrame) -> list[Mislabel]:
    is_sure = rows["is_identified"] & (rows["confidence"] >= MISLABEL_CONFIDENCE)
    suspects = rows[is_sure & ~rows["is_right"]]
    suspects = suspects.sort_values(["confidence", "recording_id"], ascending=[False, True])
    columns = suspects[["recording_id", "declared", "answer", "confidence"]]
    return [Mislabel(*row) for row in columns.itertuples(index=False, name=None)]
