"""`slid cluster`: the PCA, k-means and Ward study of a stored feature set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from slid_batch.commands.learning import learning_cluster
from slid_batch.config.settings import Config, load_settings
from slid_batch.engine.store import Store
from slid_batch.stages.stored_features import find_features
from slid_batch.storage import PathOrUrl
from slid_batch.training.recordings import survey

if TYPE_CHECKING:
    from distributed import Client

    from slid_batch.evaluation.cluster_study import ClusterStudy


def cluster(
    out: PathOrUrl,
    *,
    features: str | None = None,
    clusters: int | None = None,
    languages: str | Sequence[str] | None = None,
    config: Config | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> ClusterStudy:
    """Cluster the segments in `out`, and write tables and plots to `out/clusters/<features>`.

    `clusters` is their count; without it, the elbow of k-means decides. No labels are needed.
    """
    settings = load_settings(
        config,
        {
            "clustering": {"features": features, "clusters": clusters, "languages": languages},
            "cluster": {"workers": workers, "scheduler": scheduler},
        },
    )
    store = Store.existing(out)
    stored = find_features(store, settings.clustering.features)
    folder = store.root / "clusters" / stored.description.name
    preload = "slid_batch.training.cluster_assigning"
    with learning_cluster(settings.cluster, client, preload=preload) as dask:
        # scikit-learn and matplotlib take seconds to import, which a refusal should not wait for.
        from slid_batch.training.cluster_folder import write_study

        return write_study(folder, survey(stored, dask), settings.clustering, dask)
