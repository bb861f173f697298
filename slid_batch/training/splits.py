"""Splits that never put a group (a speaker, else a recording) on both sides.

scikit-learn's grouped splitters can leave a rare label out of training or out of the test, and
have no place for rows that may only be trained on.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slid_batch.errors import UsageError
from slid_batch.training.dataset import Dataset

Rows = NDArray[np.intp]
LabelsOfGroup = Mapping[int, Sequence[int]]

# Speakers of several languages can lead a greedy choice into a dead end that another order avoids.
_ORDERS_TO_TRY = 32


class Fold(NamedTuple):
    train: Rows
    validation: Rows


@dataclass(frozen=True)
class Split:
    """Row numbers of a dataset. `train`, and the `train` of every fold, hold every label."""

    train: Rows
    test: Rows
    folds: list[Fold]
    """Splits of `train`; none if fewer than two labels could be validated."""

    @property
    def validation(self) -> Rows:
        """The validation rows of all folds, fold after fold."""
        return np.concatenate([np.empty(0, np.intp), *(fold.validation for fold in self.folds)])


def split_dataset(data: Dataset, *, test_share: float, folds: int, seed: int) -> Split:
    """Hold out `test_share` of each label's groups, and deal the others into folds.

    Rows without a group, and the only group of a label, are trained on and never scored.
    """
    labels_of = _labels_of_groups(data)
    testable = sum(count > 1 for count in _count_labels(labels_of, labels_of).values())
    test_groups: set[int] = set()
    tested = 0
    for attempt in range(_ORDERS_TO_TRY):
        chosen = _hold_out(_shuffled(labels_of, data, f"{seed}/{attempt}"), test_share)
        if (covered := len(_count_labels(chosen, labels_of))) > tested:
            test_groups, tested = chosen, covered
        if tested == testable:
            break
    if tested < 2:
        raise UsageError(_too_few_groups(data, labels_of))

    rest = {group: labels for group, labels in labels_of.items() if group not in test_groups}
    dealt = _deal(_shuffled(rest, data, f"{seed}/folds"), folds)
    if len(_count_labels(set().union(*dealt), labels_of)) < 2:
        dealt = []
    in_test = np.isin(data.groups, list(test_groups))
    in_folds = (np.isin(data.groups, list(groups)) for groups in dealt)
    return Split(
        train=np.flatnonzero(~in_test),
        test=np.flatnonzero(in_test),
        folds=[Fold(np.flatnonzero(~in_test & ~held), np.flatnonzero(held)) for held in in_folds],
    )


def _labels_of_groups(data: Dataset) -> LabelsOfGroup:
    pairs = np.unique(np.column_stack([data.groups, data.codes])[data.groups >= 0], axis=0)
    labels_of: dict[int, list[int]] = {}
    for group, label in pairs.tolist():
        labels_of.setdefault(group, []).append(label)
    return labels_of


def _count_labels(groups: Iterable[int], labels_of: LabelsOfGroup) -> Counter[int]:
    return Counter(label for group in groups for label in labels_of[group])


def _shuffled(labels_of: LabelsOfGroup, data: Dataset, salt: str) -> LabelsOfGroup:
    """Order groups by a hash of their names, so that new groups do not reorder the old ones."""

    def rank(group: int) -> bytes:
        return hashlib.sha256(f"{salt}/{data.group_names[group]}".encode()).digest()

    return {group: labels_of[group] for group in sorted(labels_of, key=rank)}


def _hold_out(labels_of: LabelsOfGroup, share: float) -> set[int]:
    totals = _count_labels(labels_of, labels_of)
    quota = {label: min(max(1, round(share * n)), n - 1) for label, n in totals.items()}
    chosen: set[int] = set()
    taken: Counter[int] = Counter()
    for group, labels in labels_of.items():
        if all(taken[label] < quota[label] for label in labels):
            chosen.add(group)
            taken.update(labels)
    # A label that is still untested may overdraw the quotas of its speaker's other labels.
    for group, labels in labels_of.items():
        if any(taken[label] == 0 for label in labels) and _can_spare(labels, taken, totals):
            chosen.add(group)
            taken.update(labels)
    return chosen


def _deal(labels_of: LabelsOfGroup, n_folds: int) -> list[set[int]]:
    """Give each group to the fold with least of its labels; return the folds that got any."""
    totals = _count_labels(labels_of, labels_of)
    folds: list[set[int]] = [set() for _ in range(n_folds)]
    taken: list[Counter[int]] = [Counter() for _ in range(n_folds)]
    for group, labels in labels_of.items():
        choices = [
            (sum(taken[fold][label] for label in labels), len(folds[fold]), fold)
            for fold in range(n_folds)
            if _can_spare(labels, taken[fold], totals)
        ]
        if choices:
            *_, emptiest = min(choices)
            folds[emptiest].add(group)
            taken[emptiest].update(labels)
    return [fold for fold in folds if fold]


def _can_spare(labels: Sequence[int], taken: Counter[int], totals: Counter[int]) -> bool:
    """Whether each label keeps a group to train on after one more is taken."""
    return all(taken[label] + 1 < totals[label] for label in labels)


def _too_few_groups(data: Dataset, labels_of: LabelsOfGroup) -> str:
    totals = _count_labels(labels_of, labels_of)
    counts = ", ".join(f"{label} has {totals[code]}" for code, label in enumerate(data.labels))
    unit = data.grouped_by
    message = (
        f"too few {unit}s for an honest score: {counts}. At least two languages each need "
        f"one {unit} to train on and another, never trained on, to test on; tuning needs a third. "
        f"Add more {unit}s."
    )
    if data.speakerless_recordings:
        message += (
            f" Or name the speakers of the recordings with none ({data.speakerless_recordings:,})."
        )
    return message
