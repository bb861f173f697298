"""OUT remembers each speaker's and recording's side of the test split.

The hash alone would move some groups as a corpus grows: those that a rare label had to borrow,
and voices, whose keys change with their recordings.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from slid_batch.errors import SlidError
from slid_batch.storage import Location
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices, Mask
from slid_batch.training.hashing import Keys
from slid_batch.training.splits import Sides, choose_test

_FORMAT_VERSION = 1


def remembered_test(data: Dataset, folder: Location, *, share: float, seed: int) -> Mask:
    """Return the test recordings, with known groups on their old sides, and note the new ones."""
    unit = "recording" if data.groups.grouped_by == "recording" else "speaker"
    file = folder / f"v{_FORMAT_VERSION}-{unit}-{seed}-{share}.parquet"
    known = _read(file)
    used = np.flatnonzero(data.used)
    named = used[data.groups.speakers[used] != 0]
    anchors = [(named, data.groups.speakers[named]), (used, data.recordings.keys[used])]

    by_name, by_recording = (_vote(data, known, *anchor) for anchor in anchors)
    earlier = np.where(by_name >= 0, by_name, by_recording)
    test = choose_test(data, share=share, seed=seed, earlier=earlier)

    sides = pd.concat([known, *(pd.Series(test[rows], keys) for rows, keys in anchors)])
    sides = sides[~sides.index.duplicated()]
    if len(sides) > len(known):
        with file.create() as sink:
            table = pa.table({"key": sides.index.to_numpy(), "test": sides.to_numpy()})
            pq.write_table(table, sink, use_dictionary=False)
    return test


def _read(file: Location) -> pd.Series:
    try:
        content = pa.BufferReader(file.read_bytes())
    except FileNotFoundError:
        return pd.Series(np.empty(0, bool), np.empty(0, np.uint64))
    try:
        rows = pq.ParquetFile(content).read()
    except (pa.ArrowException, OSError):
        raise SlidError(f"{file} is damaged. Delete it, and the split is drawn anew.") from None
    return pd.Series(rows["test"].to_numpy(), rows["key"].to_numpy())


def _vote(data: Dataset, known: pd.Series, rows: Indices, keys: Keys) -> Sides:
    """Return the side that most of each group's remembered recordings were on."""
    positions = known.index.get_indexer(keys)
    groups, size = data.groups.codes[rows[positions >= 0]], len(data.groups.keys)
    votes = np.bincount(groups, minlength=size)
    for_test = np.bincount(groups, known.to_numpy()[positions[positions >= 0]], minlength=size)
    return np.where(votes > 0, 2 * for_test > votes, -1).astype(np.int8)
