"""All that the client holds of a feature set: a few numbers for each recording, and no feature."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.labels import language_key
from slid_batch.errors import SlidError
from slid_batch.training.feature_files import (
    FeatureFile,
    FeatureSet,
    Indices,
    Layout,
    read_columns,
    values_of,
)
from slid_batch.training.hashing import Keys, digests_of, keys_of

if TYPE_CHECKING:
    from distributed import Client

_LABELS = ("language", "label", "speaker", "gender")
_MOST_TASKS = 256
_FEWEST_FILES_PER_TASK = 8


@dataclass(frozen=True)
class Recordings:
    """The recordings that have features, in the order of the files."""

    features: FeatureSet
    file_bounds: Indices
    """File `n` holds the recordings from `file_bounds[n]` up to `file_bounds[n + 1]`."""
    ids: pa.ChunkedArray
    keys: Keys
    """Of the ids."""
    digests: Keys
    """Of the features, so equal for byte-identical recordings."""
    paths: Keys
    """Of the audio files, so equal for the stretches and channels of one."""
    segments: Indices
    labels: dict[str, pd.Categorical]
    """`language`, `label`, `speaker` and `gender`, with sorted categories and one spelling each."""

    def __len__(self) -> int:
        return len(self.keys)

    def read_as(self, layout: Layout) -> Recordings:
        return replace(self, features=replace(self.features, layout=layout))

    def in_files(self) -> list[tuple[FeatureFile, slice]]:
        bounds = pairwise(self.file_bounds.tolist())
        return [(file, slice(*b)) for file, b in zip(self.features.files, bounds, strict=True)]

    def codes(self, label: str) -> Indices:
        """Return positions in the label's categories; -1 where it is unknown."""
        return np.asarray(self.labels[label].codes, np.intp)


def survey(features: FeatureSet, client: Client) -> Recordings:
    """Read every file once, on the cluster."""
    files, columns = features.files, features.description.columns
    step = max(_FEWEST_FILES_PER_TASK, len(files) // _MOST_TASKS)
    futures = [
        client.submit(_survey_files, files[start : start + step], columns, pure=False)
        for start in range(0, len(files), step)
    ]
    tables = [table for future in futures for table in future.result()]
    rows = pa.concat_tables(tables)
    return Recordings(
        features=features,
        file_bounds=np.cumsum([0, *map(len, tables)]),
        ids=rows["recording_id"].cast(pa.large_string()),
        keys=rows["key"].to_numpy(),
        digests=rows["digest"].to_numpy(),
        paths=rows["path"].to_numpy(),
        segments=rows["segments"].to_numpy(),
        labels={
            "language": _commonest_spellings(rows["language"], language_key),
            "label": _commonest_spellings(rows["label"], _folded),
            "speaker": _respelled(rows["speaker"].to_pandas().array, _folded),
            "gender": _respelled(rows["gender"].to_pandas().array, _folded),
        },
    )


def _folded(name: str) -> str:
    """Anna and anna must not be on two sides of a split, nor de-CH and de-ch be told apart."""
    return unicodedata.normalize("NFC", name).casefold()


def _commonest_spellings(column: pa.ChunkedArray, key: Callable[[str], str]) -> pd.Categorical:
    labels = column.to_pandas().array
    ranked = sorted(labels.value_counts().items(), key=lambda item: item[::-1])
    spellings = {key(name): name for name, _ in ranked}
    return _respelled(labels, lambda name: spellings[key(name)])


def _respelled(labels: pd.Categorical, spell: Callable[[str], str]) -> pd.Categorical:
    codes, names = pd.factorize(labels.categories.map(spell), sort=True)
    return pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], names)


def _survey_files(files: Sequence[FeatureFile], columns: Sequence[str]) -> list[pa.Table]:
    return [_survey_file(file, columns) for file in files]


def _survey_file(file: FeatureFile, columns: Sequence[str]) -> pa.Table:
    rows = read_columns(file.rows, ["recording_id", *columns])
    values = values_of(rows, columns)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise SlidError(
            f"the features of {rows['recording_id'][finite.argmin()]} are not all numbers. "
            f"Delete {file.rows}, and slid extract will redo its recordings."
        )
    runs = pc.run_end_encode(rows["recording_id"].combine_chunks())
    ids, ends = runs.values, runs.run_ends.to_numpy().astype(np.intp)
    segments = np.diff(ends, prepend=0)
    ledger = read_columns(file.ledger, ["recording_id", "path", *_LABELS])
    labels = ledger.take(pc.index_in(ids, ledger["recording_id"]))
    return pa.table(
        {
            "recording_id": ids,
            "key": keys_of(ids.to_numpy(zero_copy_only=False)),
            "digest": digests_of(values, ends - segments),
            "path": keys_of(pc.coalesce(labels["path"], ids).to_numpy()),
            "segments": segments,
            **{label: labels[label].dictionary_encode() for label in _LABELS},
        }
    )
