"""The labelled rows of a feature set, in an order that depends only on their content."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from slid_batch.errors import UsageError

GroupedBy = Literal["speaker", "recording"]

_HOW_TO_LABEL = (
    "Give the manifest a `language` column, or name the folders with --layout '{language}', "
    "and extract again."
)


@dataclass(frozen=True)
class Dataset:
    """Every array has a row per segment."""

    values: NDArray[np.float32]
    codes: NDArray[np.intp]
    """Positions in `labels`."""
    recordings: NDArray[np.intp]
    groups: NDArray[np.intp]
    """Positions in `group_names`; -1 where the speaker is unknown."""
    labels: tuple[str, ...]
    group_names: tuple[str, ...]
    grouped_by: GroupedBy
    unlabelled_recordings: int

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([self.labels, self.group_names]).encode())
        for array in (self.values, self.codes, self.recordings, self.groups):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @property
    def speakerless_recordings(self) -> int:
        return len(np.unique(self.recordings[self.groups < 0]))


def build_dataset(rows: pd.DataFrame, values: NDArray[np.float32], *, target: str) -> Dataset:
    """Keep the rows that have a `target`, and group them by speaker if any speaker is known.

    `rows` describes `values` row by row: `recording_id`, `segment`, `speaker` and `target`.
    """
    if rows.empty:
        raise UsageError("there are no segments to train on. `slid status` says what was skipped.")
    rows = rows.reset_index(drop=True).sort_values(["recording_id", "segment"])
    labelled = rows[rows[target].notna()]
    codes, labels = pd.factorize(labelled[target], sort=True)
    if len(labels) == 0:
        raise UsageError(f"no recording has a {target}, and training needs them. {_HOW_TO_LABEL}")
    if len(labels) == 1:
        raise UsageError(
            f"every labelled recording has the {target} {labels[0]}, and training needs at least "
            f"two. Add recordings of another {target}."
        )
    speakers_known = labelled["speaker"].notna().any()
    groups, names = pd.factorize(
        labelled["speaker" if speakers_known else "recording_id"], sort=True
    )
    return Dataset(
        values=values[labelled.index.to_numpy()],
        codes=codes,
        recordings=pd.factorize(labelled["recording_id"])[0],
        groups=groups,
        labels=tuple(labels),
        group_names=tuple(names),
        grouped_by="speaker" if speakers_known else "recording",
        unlabelled_recordings=rows["recording_id"].nunique() - labelled["recording_id"].nunique(),
    )
