"""Whether a new model is no worse than the one in use, on the same recordings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slid_batch.evaluation.metrics import Probabilities, recording_means
from slid_batch.storage import Location
from slid_batch.training.card import read_card
from slid_batch.training.feature_files import Indices, Layout
from slid_batch.training.hashing import Keys
from slid_batch.training.recordings import TARGET_KEYS, Recordings
from slid_batch.training.sampling import Take, map_chunks, owners_of, read_takes

if TYPE_CHECKING:
    from distributed import Client

_MOST_SEGMENTS = 16  # Of each recording. More would cost time, and seldom change its answer.


@dataclass(frozen=True)
class Accuracies:
    new: float
    in_use: float


@dataclass(frozen=True)
class Comparison:
    """Accuracy per recording: over all labels, and over those that both models know."""

    recordings: int
    groups: int
    overall: Accuracies
    known_to_both: Accuracies | None
    """None where the labels are the same, or no recording has one that both know."""

    @property
    def is_no_worse(self) -> bool:
        return all(a.new >= a.in_use for a in (self.overall, self.known_to_both) if a)

    def __str__(self) -> str:
        text = (
            f"{self.overall.new:.1%} against {self.overall.in_use:.1%}, on {self.recordings:,} "
            f"recordings of {self.groups:,} speakers that neither trained on"
        )
        if both := self.known_to_both:
            text += f"; {both.new:.1%} against {both.in_use:.1%} on the labels that both know"
        return text


def label_keys(labels: Sequence[str], target: str) -> list[str]:
    """Return keys to match two models' labels by: a label's spelling may change between them."""
    return list(map(TARGET_KEYS[target], labels))


def answers_of(
    folder: Location, recordings: Recordings, wanted: Keys, client: Client
) -> pd.DataFrame:
    """Return a model's probabilities, with a row for each key and a column for each label."""
    card, chosen = read_card(folder), pd.Index(recordings.keys).isin(wanted)
    if card.reads_steps:
        from slid_batch.training.lstm_training import most_steps

        layout = Layout(card.features.columns, most_steps(recordings, chosen, client))
        recordings = recordings.read_as(layout)
    quotas = np.minimum(recordings.segments, _MOST_SEGMENTS) * chosen
    means = np.concatenate(list(map_chunks(partial(_answer, folder), recordings, quotas, client)))
    answers = pd.DataFrame(means, recordings.keys[chosen], label_keys(card.labels, card.target))
    return answers.loc[wanted]


def _answer(folder: Location, takes: Sequence[Take], layout: Layout) -> Probabilities:
    from slid_batch.training.model_folder import load_model

    owners = owners_of(np.concatenate([take.quotas for take in takes]))
    values = read_takes(takes, layout)
    if layout.steps:
        values = values.reshape(len(values), layout.steps, -1)
    return recording_means(load_model(folder).probabilities(values), owners)


def compare(
    new: pd.DataFrame, in_use: pd.DataFrame, truth: Sequence[str], groups: Indices
) -> Comparison:
    """Score two models' `answers_of` the same recordings.

    A new label wins points that the old model cannot, which could hide a loss on the others. So
    the two are also compared on the labels that both know, choosing only among those.
    """
    labels = np.array(truth, object)

    def accuracy(answers: pd.DataFrame, right: np.ndarray) -> float:
        return float(
            np.mean(answers.columns.to_numpy()[answers.to_numpy().argmax(axis=1)] == right)
        )

    both, known_to_both = new.columns.intersection(in_use.columns), None
    rows = pd.Index(labels).isin(both)
    if rows.any() and set(new.columns) != set(in_use.columns):
        known_to_both = Accuracies(
            *(accuracy(x.loc[rows, both], labels[rows]) for x in (new, in_use))
        )
    overall = Accuracies(accuracy(new, labels), accuracy(in_use, labels))
    return Comparison(len(labels), len(np.unique(groups)), overall, known_to_both)
