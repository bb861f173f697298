"""`--select`: choosing among a feature set's columns, on the training groups alone."""

import logging
from itertools import compress
from typing import Any

from distributed import Client

from slid_batch.config.training import TrainingSections
from slid_batch.errors import UsageError
from slid_batch.selection.selector import SubsetSelector
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Layout, Mask
from slid_batch.training.folds import deal_folds
from slid_batch.training.sampling import read_sample, stratified_quotas

log = logging.getLogger(__name__)

_PROGRESS_LINES = 5


def select_columns(
    data: Dataset, training: Mask, settings: TrainingSections, client: Client
) -> tuple[Dataset, dict[str, Any]]:
    """Return `data` with only the chosen columns to read, and the record for metrics.json."""
    own, method, seed = settings.selection, settings.train.select, settings.train.seed
    quotas = stratified_quotas(data.recordings, data.codes, training, own.rows)
    sample = read_sample(data.recordings, quotas, client)
    folds = deal_folds(data, sample.owners, count=settings.train.folds, seed=seed)
    if not folds:
        raise UsageError(
            f"--select needs two {data.target}s with three {data.groups.grouped_by}s each: one to "
            "test on, and two to compare subsets on. Add some, or leave out --select."
        )

    def progress(generation: int, fitness: float) -> None:
        if generation % max(own.iterations // _PROGRESS_LINES, 1) == 0:
            log.info(
                "%s: generation %d of %d: fitness %.4f", method, generation, own.iterations, fitness
            )

    selector = SubsetSelector(
        method, **own.model_dump(exclude={"rows"}), cv=folds, random_state=seed
    )
    selector.fit(
        sample.values.result(), data.codes[sample.owners], client=client, progress=progress
    )
    selected = tuple(compress(data.layout.columns, selector.get_support()))
    log.info("%s: selected %d of %d features", method, len(selected), len(data.layout.columns))
    return data.read_as(Layout(selected)), {
        "method": method,
        "selected": list(selected),
        "columns": len(data.layout.columns),
        "fitness": selector.fitness_,
        "error": selector.error_,
        "convergence": selector.convergence_,
        "subsets_scored": selector.n_scored_,
        "segments": len(sample.owners),
        **own.model_dump(exclude={"rows"}),
    }
