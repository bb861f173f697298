"""All that the client holds of a feature set: a few numbers for each recording, and no feature."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.labels import folded, label_key, language_key
from slid_batch.corpus.recordings import STRETCH
from slid_batch.errors import SlidError
from slid_batch.training.feature_files import (
    FeatureFile,
    FeatureSet,
    Indices,
    Layout,
    read_columns,
    values_of,
)
from slid_batch.training.hashing import Keys, keys_of, keys_of_runs

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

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
    """Hashes of the ids."""
    file_keys: Keys
    """Hashes of the audio files' bytes: equal for the stretches of a file and of its copies."""
    audio_keys: Keys
    """Equal for the same stretch of byte-identical files, whichever machine made the features."""
    feature_keys: Keys
    """Hashes of the features: equal for the same samples under other tags or in another format."""
    segments: Indices
    """How many rows each recording has."""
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
    """Return the recordings of a feature set. The workers read each of its files once."""
    if features.outdated_recordings:
        log.warning(
            "left out: %s recordings whose %s features were made with older settings. To include "
            "them, run slid extract with their audio in place.",
            f"{features.outdated_recordings:,}",
            features.description.name,
        )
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
        file_keys=rows["file_key"].to_numpy(),
        audio_keys=rows["audio_key"].to_numpy(),
        feature_keys=rows["feature_key"].to_numpy(),
        segments=rows["segments"].to_numpy(),
        labels={
            **{name: _commonest_spellings(rows[name], key) for name, key in TARGET_KEYS.items()},
            "speaker": _respelled(rows["speaker"].to_pandas().array, folded),
            "gender": _respelled(rows["gender"].to_pandas().array, folded),
        },
    )


TARGET_KEYS: dict[str, Callable[[str], str]] = {"language": language_key, "label": label_key}
"""For each column that can be learnt, what all spellings of one of its labels share."""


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
    ledger = read_columns(file.ledger, ["recording_id", "digest", *STRETCH, *_LABELS])
    ledger = ledger.take(pc.index_in(ids, ledger["recording_id"]))
    stretch = (ledger[name].cast(pa.string()).fill_null("") for name in STRETCH)
    audio = pc.binary_join_element_wise(ledger["digest"], *stretch, " ")
    return pa.table(
        {
            "recording_id": ids,
            "key": keys_of(ids.to_numpy(zero_copy_only=False)),
            "file_key": keys_of(ledger["digest"].to_numpy()),
            "audio_key": keys_of(audio.to_numpy()),
            "feature_key": keys_of_runs(values, ends - segments),
            "segments": segments,
            **{label: ledger[label].dictionary_encode() for label in _LABELS},
        }
    )
