"""The clustering study's first half: PCA over all rows, and clusters from a bounded sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import getitem

from distributed import Client

from slid_batch.config.training import ClusteringSettings
from slid_batch.errors import UsageError
from slid_batch.evaluation import clustering
from slid_batch.evaluation.clustering import WARD_ROWS, Clustering, Points
from slid_batch.evaluation.projection import Matrix, Moments, Projection
from slid_batch.training.feature_files import Indices, Layout, Mask
from slid_batch.training.recordings import Recordings
from slid_batch.training.sampling import (
    Take,
    map_chunks,
    read_sample,
    read_takes,
    rows_taken,
    sample_order,
    stratified_quotas,
)


@dataclass(frozen=True)
class FittedClusters:
    projection: Projection
    curve: dict[int, Clustering]
    """K-means for each count of clusters."""
    count: int
    ward: Clustering
    ward_rows: Indices
    """The rows that Ward was fitted on, numbered through all the chosen recordings."""
    tree: Matrix
    """SciPy's linkage of a smaller sample, for the dendrogram."""

    @property
    def methods(self) -> dict[str, Clustering]:
        return {"kmeans": self.curve[self.count], "ward": self.ward}


def fit_clusters(
    recordings: Recordings, chosen: Mask, settings: ClusteringSettings, client: Client
) -> FittedClusters:
    everything, seed = recordings.segments * chosen, settings.seed
    pieces = map_chunks(_moments, recordings, everything, client)
    projection = Projection.of(sum(pieces, next(pieces)))

    languages = recordings.codes("language")
    quotas = stratified_quotas(recordings, languages, chosen, settings.rows_in_memory)
    sample = read_sample(recordings, quotas, client)
    points = client.submit(projection.standardise, sample.values, pure=False)
    distinct = client.submit(_count_distinct, points).result()
    if distinct <= (needed := settings.clusters or 2):
        raise UsageError(
            f"{needed} clusters need more than {needed} different segments, and there are "
            f"{distinct}. Add recordings" + (", or lower --clusters." if needed > 2 else ".")
        )

    tried = range(2, min(settings.most_clusters, distinct - 1) + 1)
    counts = sorted({*tried, needed})
    fits = [client.submit(clustering.fit_kmeans, points, k, seed) for k in counts]
    scored = client.submit(clustering.with_silhouettes, points, fits, seed)
    tree = client.submit(clustering.dendrogram_tree, points, seed)
    rows = clustering.some_rows(len(sample.owners), WARD_ROWS, seed)
    ward_points = client.submit(getitem, points, rows)
    # The longest task, so it starts first, before the count of clusters is known.
    ward_tree = client.submit(clustering.ward_tree, ward_points, priority=1)
    inertias = {k: fit.inertia for k, fit in zip(counts, client.gather(fits), strict=True)}
    count = settings.clusters or clustering.elbow({k: inertias[k] for k in tried})
    ward = client.submit(clustering.cut_ward, ward_points, ward_tree, count, seed)
    ward_rows = rows_taken(everything, quotas)[sample_order(recordings, quotas)[rows]]
    curve = dict(zip(counts, scored.result(), strict=True))
    return FittedClusters(projection, curve, count, ward.result(), ward_rows, tree.result())


def _moments(takes: Sequence[Take], layout: Layout) -> Moments:
    return Moments.of(read_takes(takes, layout))


def _count_distinct(points: Points) -> int:
    return len({row.tobytes() for row in points})
