"""Running the clustering study, and writing its folder."""

import logging
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

from slid_batch.config.training import ClusteringSettings
from slid_batch.evaluation.cluster_plots import draw_plots
from slid_batch.evaluation.cluster_study import LABELS, ClusterStudy
from slid_batch.storage import Location
from slid_batch.training.cluster_assigning import Tally, segment_tables
from slid_batch.training.cluster_fitting import fit_clusters
from slid_batch.training.dataset import in_languages
from slid_batch.training.recordings import Recordings
from slid_batch.training.versions import to_json

log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_PLOTTED_ROWS = 5000


def write_study(
    folder: Location, recordings: Recordings, settings: ClusteringSettings, client: Client
) -> ClusterStudy:
    chosen = in_languages(recordings, settings.languages)
    segments = int(recordings.segments[chosen].sum())
    log.info("clustering %s segments", f"{segments:,}")
    fitted = fit_clusters(recordings, chosen, settings, client)

    log.info("giving every segment its clusters")
    tallies = {method: Tally(method, result) for method, result in fitted.methods.items()}
    random, plotted = np.random.default_rng(settings.seed), []
    with (folder / "segments.parquet").create() as sink, ExitStack() as stack:
        writer = None
        for table in segment_tables(recordings, chosen, fitted, client):
            writer = writer or stack.enter_context(pq.ParquetWriter(sink, table.schema))
            writer.write_table(table)
            for tally in tallies.values():
                tally.add(table)
            plotted.append(table.filter(random.random(len(table)) < _PLOTTED_ROWS / segments))
        # The old summary goes before any file is replaced, and the new one is written last. So a
        # folder that has a summary holds a single study.
        (folder / "summary.json").remove()

    curve = [(count, fit.inertia, fit.silhouette) for count, fit in fitted.curve.items()]
    study = ClusterStudy(
        features=recordings.features.description.name,
        folder=str(folder),
        recordings=int(chosen.sum()),
        segments=segments,
        variance=settings.variance,
        components=fitted.projection.components_for(settings.variance),
        variance_shares=fitted.projection.variance_shares,
        elbow=pd.DataFrame(curve, columns=["clusters", "inertia", "silhouette"]).astype(
            {"silhouette": float}
        ),
        clusters=fitted.count,
        methods={method: tally.result() for method, tally in tallies.items()},
    )
    for name, frame in study.tables().items():
        (folder / f"{name}.parquet").write_bytes(frame.to_parquet(index=False))
    # In the files' order, the last language would be drawn over all the others.
    points = pa.concat_tables(plotted).to_pandas().sample(frac=1, random_state=settings.seed)
    for label in LABELS:
        (folder / f"{label}_shares.png").remove()
    for name, picture in draw_plots(study, points, fitted.tree).items():
        (folder / f"{name}.png").write_bytes(picture)
    figures = {"format_version": _FORMAT_VERSION, **study.figures()}
    (folder / "summary.json").write_bytes(to_json(figures))
    return study
