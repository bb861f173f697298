"""Validation folds that never put a group on both sides, and always train on every label."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices
from slid_batch.training.hashing import draws


class Fold(NamedTuple):
    train: Indices
    validation: Indices


def deal_folds(data: Dataset, owners: Indices, *, count: int, seed: int) -> list[Fold]:
    """Split the rows of a sample, whose recordings are `owners`.

    Each group goes to the fold with least of its labels. The only group of a label is in no fold's
    validation, and there are no folds unless two labels can be validated.
    """
    groups = data.groups.codes[owners]
    pairs = np.unique(np.column_stack([groups, data.codes[owners]]), axis=0)
    pairs = pairs[np.argsort(draws(data.groups.keys[pairs[:, 0]], f"folds/{seed}"))]
    labels_of: dict[int, list[int]] = {}
    for group, label in pairs.tolist():
        labels_of.setdefault(group, []).append(label)

    totals = Counter(pairs[:, 1].tolist())
    folds: list[list[int]] = [[] for _ in range(count)]
    taken: list[Counter[int]] = [Counter() for _ in range(count)]
    for group, labels in labels_of.items():
        choices = [
            (sum(taken[fold][label] for label in labels), len(folds[fold]), fold)
            for fold in range(count)
            if all(taken[fold][label] + 1 < totals[label] for label in labels)
        ]
        if choices:
            *_, emptiest = min(choices)
            folds[emptiest].append(group)
            taken[emptiest].update(labels)
    if len(set().union(*taken)) < 2:
        return []
    held = (np.isin(groups, fold) for fold in folds if fold)
    return [Fold(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]
