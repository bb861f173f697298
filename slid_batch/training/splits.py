"""Holding out groups, for the test or for validation.

A hash of its key puts a group on its side, so other groups do not move it. scikit-learn's grouped
splitters reshuffle as a corpus grows, and can leave a rare label out of either side.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from slid_batch.errors import UsageError
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices, Mask
from slid_batch.training.groups import least_keys
from slid_batch.training.hashing import draws

Sides = NDArray[np.int8]
"""For each group: 1 held out, 0 trained on, -1 not yet decided."""


def choose_test(data: Dataset, *, share: float, seed: int, earlier: Sides | None = None) -> Mask:
    """Return the test recordings, or say which speakers are lacking."""
    test = hold_out(data, data.used, share=share, salt=f"test/{seed}", earlier=earlier)
    if not test.any():
        raise UsageError(_too_few_groups(data))
    return test


def hold_out(
    data: Dataset, pool: Mask, *, share: float, salt: str, earlier: Sides | None = None
) -> Mask:
    """Return about `share` of the groups in `pool`; nothing, unless they have two labels.

    Every label keeps a group to train on. A group leaves its `earlier` side only where a label
    would otherwise have nothing on the other.
    """
    counts = _count_recordings(data, pool)
    settled = np.zeros(counts.shape[0], bool) if earlier is None else earlier >= 0
    ranks = draws(data.groups.keys, salt)
    # A label with very few groups would get nothing like its share from the hash, so `top_up`
    # chooses for it. Ranking those groups by a recording's id makes that choice the same whether
    # speakers are named, renamed or found by voice.
    plentiful = counts.sign().sum(axis=0) * share >= 1
    scarce = counts @ plentiful.astype(int) == 0
    firsts = least_keys(data.recordings.keys[data.used], data.groups.codes[data.used])
    ranks[scarce] = draws(firsts[scarce], salt)
    held = (ranks < share) & ~scarce
    if earlier is not None:
        held[settled] = earlier[settled] == 1

    balance = _Balance(counts, held, share)
    by_label = counts.tocsc()
    labels = np.argsort(balance.groups, kind="stable")
    groups_of = np.split(by_label.indices, by_label.indptr[1:-1])
    for label in labels:
        balance.give_back(label, groups_of[label], ranks, settled)
    for label in labels:
        balance.top_up(label, groups_of[label], ranks, settled)
    if np.count_nonzero(balance.held_groups) < 2:
        return np.zeros_like(pool)
    return np.asarray(pool & held[data.groups.codes])


def _count_recordings(data: Dataset, pool: Mask) -> csr_array:
    """Return a row for each group and a column for each label."""
    cells = data.groups.codes[pool], data.codes[pool]
    shape = len(data.groups.keys), len(data.labels)
    return csr_array((np.ones(len(cells[0]), np.int32), cells), shape=shape)


class _Balance:
    """Mends `held` in place for labels to which the hash gave far too much or too little."""

    def __init__(self, counts: csr_array, held: Mask, share: float) -> None:
        self.counts, self.held = counts, held
        self.groups, self.held_groups = counts.sign().sum(axis=0), counts[held].sign().sum(axis=0)
        self.held_recordings = counts[held].sum(axis=0)
        self.fewest_recordings = counts.sum(axis=0) * share / 4
        self.most_recordings = counts.sum(axis=0) * (1 + share) / 2
        # Validation needs two groups to remain.
        self.most_groups = np.maximum(self.groups - 2, np.minimum(self.groups - 1, 1))

    def give_back(self, label: int, groups: Indices, ranks: NDArray[np.float64], old: Mask) -> None:
        """Return groups to training while too many are held out. `old` ones are the last to go."""
        groups = groups[self.held[groups]]
        for group in groups[np.lexsort((-ranks[groups], old[groups]))]:
            too_much = (
                self.held_groups[label] > self.most_groups[label]
                or self.held_recordings[label] > self.most_recordings[label]
            )
            none_left = self.held_groups[label] == self.groups[label]
            if not (none_left if old[group] else too_much):
                return
            self._move(group)

    def top_up(self, label: int, groups: Indices, ranks: NDArray[np.float64], old: Mask) -> None:
        """Hold out new groups until the label has enough, and an `old` one only if it has none."""
        groups = groups[~self.held[groups]]
        groups = groups[np.lexsort((ranks[groups], old[groups]))]
        for group in groups[~old[groups]]:
            lacking = self.fewest_recordings[label] - self.held_recordings[label]
            if lacking <= 0:
                return
            labels, recordings = self._row(group)
            places = self.most_groups[label] - self.held_groups[label]
            if recordings[labels == label] * places < lacking:  # Too small to be worth a place.
                continue
            if np.all(self.held_groups[labels] < self.most_groups[labels]) and np.all(
                self.held_recordings[labels] + recordings <= self.most_recordings[labels]
            ):
                self._move(group)
        for group in groups:
            if self.held_groups[label]:
                return
            labels, _ = self._row(group)
            if np.all(self.held_groups[labels] + 1 < self.groups[labels]):
                self._move(group)

    def _row(self, group: int) -> tuple[Indices, Indices]:
        """Return a group's labels, and its count of recordings of each."""
        cells = slice(*self.counts.indptr[group : group + 2])
        return self.counts.indices[cells], self.counts.data[cells]

    def _move(self, group: int) -> None:
        labels, recordings = self._row(group)
        sign = -1 if self.held[group] else 1
        self.held[group] ^= True
        self.held_groups[labels] += sign
        self.held_recordings[labels] += sign * recordings


def _too_few_groups(data: Dataset) -> str:
    totals = _count_recordings(data, data.used).sign().sum(axis=0)
    counts = ", ".join(f"{label} has {n}" for label, n in zip(data.labels, totals, strict=True))
    unit = data.groups.grouped_by
    message = (
        f"too few {unit}s for an honest score: {counts}. At least two {data.target}s each need "
        f"one {unit} to train on and another to test on; tuning needs a third. Those that share "
        f"a copy of a recording count as one. Add more {unit}s."
    )
    if unit != "recording":
        message += "\nFor a model whose score is only on voices that it knows: --group-by recording"
    return message
