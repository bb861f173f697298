"""LSTM fits on the cluster, in short stints with a checkpoint after each.

Between stints the client shows progress, and an interrupt leaves no long task behind.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from distributed import Client, Future, as_completed

from slid_batch.lstm.curves import Curves
from slid_batch.lstm.plan import Plan
from slid_batch.storage import Location
from slid_batch.training import lstm_tasks as tasks
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices
from slid_batch.training.fitting import TrainingRows
from slid_batch.training.folds import Fold
from slid_batch.training.lstm_tasks import Progress
from slid_batch.training.sampling import Chunks, Sample

log = logging.getLogger(__name__)

_ROWS_PER_STINT = 40_000
_LINE_SECONDS = 15


class Source(ABC):
    """Where a fit's rows come from. `rows` of `sample` give the means and scales of its input."""

    sample: Sample
    rows: Indices

    @abstractmethod
    def stint(self, progress: Future[Progress], done: int, until: int) -> Future[Progress]:
        """Submit some of the epochs after the first `done`, up to `until`."""


class InMemory(Source):
    def __init__(self, data: Dataset, sample: Sample, fold: Fold, client: Client) -> None:
        self.sample, self.rows, self._client = sample, fold.train, client
        self._arguments = sample.values, data.codes[sample.owners], *fold

    def stint(self, progress: Future[Progress], done: int, until: int) -> Future[Progress]:
        until = min(until, done + max(_ROWS_PER_STINT // len(self.rows), 1))
        return self._client.submit(tasks.run_epochs, progress, *self._arguments, until, pure=False)


class Streamed(Source):
    """An epoch is a chain of tasks through the shuffled blocks, which workers keep on disk."""

    def __init__(
        self, data: Dataset, rows: TrainingRows, validation: Chunks | None, client: Client
    ) -> None:
        self.sample, self.rows = rows.sample, np.arange(len(rows.sample.owners))
        self._client, self._validation = client, []
        self._blocks = rows.shuffled()
        if validation:
            sizes = client.gather(client.map(len, validation.values, pure=False))
            codes = np.split(data.codes[validation.owners], np.cumsum(sizes)[:-1])
            self._validation = list(zip(validation.values, codes, strict=True))

    def stint(self, progress: Future[Progress], done: int, until: int) -> Future[Progress]:
        submit = self._client.submit
        for block in np.random.default_rng(done).permutation(len(self._blocks)):
            progress = submit(tasks.learn_block, progress, self._blocks[block], pure=False)
        judged = [submit(tasks.judge, progress, *chunk, pure=False) for chunk in self._validation]
        return submit(tasks.end_epoch, progress, judged, pure=False)


@dataclass(eq=False)
class LstmFit:
    name: str
    plan: Plan
    source: Source
    scored_epochs: Collection[int] = ()
    curves: Curves = field(default_factory=Curves)
    weights: Future[bytes] = field(init=False)
    """The weights of the kept epoch. They are set when the fit has finished."""

    def checkpoint(self, folder: Location, epoch: int | None = None) -> Location:
        """Return the file of the latest state, or of the weights as they stood at `epoch`."""
        return folder / f"{self.name.replace(' ', '-')}-{epoch or 'state'}.safetensors"

    def next_stop(self) -> int:
        later = (epoch for epoch in self.scored_epochs if epoch > self.curves.epochs)
        return min(later, default=self.plan.epochs)


def run_fits(fits: Sequence[LstmFit], features: int, folder: Location, client: Client) -> None:
    """Run the fits side by side to their ends, from any checkpoints in `folder`."""
    waiting, owners, shown = as_completed(loop=client.loop), {}, time.monotonic()

    def watch(future: Future[Progress], fit: LstmFit) -> None:
        owners[future] = fit
        waiting.add(future)

    for fit in fits:
        saved, source = None, fit.source
        with suppress(FileNotFoundError):
            [saved] = client.scatter([fit.checkpoint(folder).read_bytes()], hash=False)
            log.info("lstm: %s goes on from its checkpoint", fit.name)
        rows = source.sample.values, source.rows
        watch(client.submit(tasks.start, fit.plan, features, *rows, saved, pure=False), fit)
    for future in waiting:
        fit, progress = owners.pop(future), future.result()
        fit.curves, epochs = progress.curves, progress.curves.epochs
        if epochs in fit.scored_epochs:
            weights = client.submit(tasks.kept_weights, future, pure=False).result()
            fit.checkpoint(folder, epochs).write_bytes(weights)
        if epochs:
            fit.checkpoint(folder).write_bytes(progress.state)
        if is_finished := fit.curves.is_finished(fit.plan):
            fit.weights = client.submit(tasks.kept_weights, future, pure=False)
        else:
            watch(fit.source.stint(future, epochs, fit.next_stop()), fit)
        if is_finished or (epochs and time.monotonic() - shown > _LINE_SECONDS):
            log.info("lstm: %s: %s", fit.name, _describe(fit, is_finished))
            shown = time.monotonic()


def _describe(fit: LstmFit, is_finished: bool) -> str:
    curves = fit.curves
    kept = curves.kept_epoch(fit.plan)
    text = (
        f"kept epoch {kept} of {curves.epochs}"
        if is_finished
        else f"epoch {curves.epochs} of {fit.plan.epochs}"
    )
    if curves.validation_loss:
        return f"{text}, validation loss {curves.validation_loss[kept - 1]:.3f}"
    return f"{text}, training loss {curves.train_loss[-1]:.3f}"
