"""The clustering study's second half: every segment's clusters, a chunk at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client

from slid_batch.evaluation.cluster_study import LABELS, MethodResult
from slid_batch.evaluation.clustering import Clustering, Points, nearest_centres
from slid_batch.evaluation.projection import Projection
from slid_batch.training.cluster_fitting import FittedClusters
from slid_batch.training.feature_files import Layout, Mask
from slid_batch.training.recordings import Recordings
from slid_batch.training.sampling import Take, map_chunks

_COPIED = ("recording_id", "channel", "segment", "start", "end", "speaker", "gender")


def segment_tables(
    recordings: Recordings, chosen: Mask, fitted: FittedClusters, client: Client
) -> Iterator[pa.Table]:
    """Give each segment its nearest centre, or the cluster that Ward itself put it in."""
    centres = {method: result.centres for method, result in fitted.methods.items()}
    assign = partial(_assign, projection=fitted.projection, centres=centres)
    languages = pa.array(recordings.labels["language"][chosen]).cast(pa.string())
    ends, first = np.cumsum(recordings.segments[chosen]), 0
    for table in map_chunks(assign, recordings, recordings.segments * chosen, client):
        rows = first + np.arange(len(table))
        ward = table["ward"].to_numpy().copy()
        # Ward's clusters are not always those of the nearest centre.
        own = (rows[0] <= fitted.ward_rows) & (fitted.ward_rows <= rows[-1])
        ward[fitted.ward_rows[own] - first] = fitted.ward.clusters[own]
        table = table.set_column(table.schema.get_field_index("ward"), "ward", pa.array(ward))
        owners = np.searchsorted(ends, rows, side="right")
        yield table.add_column(_COPIED.index("speaker"), "language", languages.take(owners))
        first += len(table)


def _assign(
    takes: Sequence[Take],
    layout: Layout,
    projection: Projection,
    centres: dict[str, Points],
) -> pa.Table:
    rows = pa.concat_tables(take.read([*_COPIED, *layout.stored]) for take in takes)
    points = projection.standardise(layout.values_of(rows))
    added = {name: nearest_centres(points, own).astype(np.int32) for name, own in centres.items()}
    added["pc1"], added["pc2"] = (points @ projection.plane.astype(np.float32)).T
    return pa.table({name: rows[name] for name in _COPIED} | added)


class Tally:
    """Counts one method's segments by cluster and label as the tables go by."""

    def __init__(self, method: str, clustering: Clustering) -> None:
        self._method, self._clustering = method, clustering
        self._sizes = np.zeros(len(clustering.centres), np.int64)
        self._counts: dict[str, list[pd.DataFrame]] = {label: [] for label in LABELS}

    def add(self, table: pa.Table) -> None:
        self._sizes += np.bincount(table[self._method].to_numpy(), minlength=len(self._sizes))
        for label, counts in self._counts.items():
            pairs = table.select([self._method, label]).to_pandas()
            counts.append(pairs.value_counts(sort=False).reset_index())

    def result(self) -> MethodResult:
        counts = {label: self._total(label) for label in LABELS}
        fitted = self._clustering
        return MethodResult(len(fitted.clusters), fitted.silhouette, self._sizes.tolist(), counts)

    def _total(self, label: str) -> pd.DataFrame:
        total = pd.concat(self._counts[label]).groupby([self._method, label])["count"].sum()
        rows = total.rename_axis(["cluster", label]).reset_index(name="segments")
        order = ["cluster", "segments", label]
        return rows.sort_values(order, ascending=[True, False, True], ignore_index=True)
