"""The LSTM from end to end: a search on Ray, then the folds and the last fit on Dask."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from statistics import median_high
from typing import Any, Self

import dask.system
import numpy as np
import pyarrow.compute as pc
from distributed import Client, Future, as_completed

from slid_batch import __version__
from slid_batch.config.settings import Settings
from slid_batch.lstm.plan import Examples, Logits, Plan
from slid_batch.lstm.search import TUNED, Outcome, SearchJob, search
from slid_batch.storage import Location
from slid_batch.training import fitting
from slid_batch.training.calibration import to_probabilities
from slid_batch.training.dataset import Dataset
from slid_batch.training.examiner import Examiner
from slid_batch.training.feature_files import Layout, Mask, reading
from slid_batch.training.folds import Fold
from slid_batch.training.lstm_fitting import InMemory, LstmFit, Source, Streamed, run_fits
from slid_batch.training.lstm_tasks import as_sequences, predict
from slid_batch.training.recordings import Recordings
from slid_batch.training.results import Learned, ModelResult, Trial
from slid_batch.training.sampling import Chunks, Take, map_chunks
from slid_batch.training.scoring import Answers

log = logging.getLogger(__name__)

_LIBRARIES = ("torch", "safetensors", "ray", "optuna", "numpy")
_BYTES_IN_MEMORY = 150e6


@dataclass(frozen=True)
class LstmTrial(Trial):
    """A trial of the search on Ray, which is judged on the first fold alone."""

    loss: float
    epochs: int
    proposed_by: str
    stopped_as_poor: bool

    @classmethod
    def of(cls, trial: Outcome) -> Self:
        rest = trial.loss, len(trial.losses), trial.proposed_by, trial.stopped_as_poor
        return cls(trial.parameters, trial.accuracy, *rest)


@dataclass(frozen=True)
class LstmTrainer:
    examiner: Examiner
    settings: Settings
    client: Client

    @classmethod
    def prepare(
        cls,
        data: Dataset,
        test: Mask,
        settings: Settings,
        client: Client,
        details: Mapping[str, Any],
    ) -> Self:
        data = data.read_as(
            Layout(data.layout.columns, most_steps(data.recordings, data.used, client))
        )
        rows = min(settings.train.rows_in_memory, int(_BYTES_IN_MEMORY / 4 / data.layout.width))
        own = settings.train.model_copy(
            update={"folds": settings.lstm.folds, "rows_in_memory": rows}
        )
        return cls(Examiner.prepare(data, test, own, client, details), settings, client)

    def train(self, folder: Location, workspace: Location) -> ModelResult:
        own, labels = self.settings.lstm, len(self.examiner.experiment.data.labels)
        first = own.model_dump(include={*TUNED, "epochs", "patience"})
        plan, outcomes = Plan(labels, **first, seed=self.settings.train.seed), []
        if self.settings.train.tune and self.examiner.experiment.folds:
            outcomes = self._search(plan, workspace / "searches" / f"{self._key(plan)}.json")
            plan = replace(plan, **min(outcomes, key=lambda outcome: outcome.loss).parameters)
        plan = plan if own.early_stopping else replace(plan, patience=None)
        checkpoints = workspace / "checkpoints" / folder.name
        learned = self._learn(plan, checkpoints / self._key(plan, sorted(own.scored_epochs)))
        learned = replace(learned, trials=list(map(LstmTrial.of, outcomes)))
        result = self.examiner.score_and_save("lstm", folder, learned, {})
        checkpoints.remove_tree()
        return result

    def _key(self, plan: Plan, *more: object) -> str:
        """Hash all that a fit depends on, so that it never resumes from another fit's work."""
        examiner, experiment = self.examiner, self.examiner.experiment
        tested = np.unique(experiment.data.recordings.keys[experiment.test.owners])
        split = examiner.settings.model_dump(include={"folds", "rows_in_memory", "test_share"})
        facts = asdict(plan), examiner.data_fingerprint, experiment.data.layout.stored, split, more
        text = json.dumps([*facts, __version__, version("torch")])
        dealt = experiment.data.groups.keys  # A renamed speaker may go to another fold.
        return hashlib.sha256(text.encode() + tested.tobytes() + dealt.tobytes()).hexdigest()[:16]

    def _search(self, plan: Plan, journal: Location) -> list[Outcome]:
        experiment, own = self.examiner.experiment, self.settings.lstm
        sample, data = experiment.search, experiment.data
        # Dask must have finished reading before Ray takes the cores.
        reads = [experiment.training.sample.values, *experiment.test.values]
        reads += experiment.rehearsal.validation.values if experiment.rehearsal else []
        list(as_completed(reads, loop=self.client.loop))
        sequences = as_sequences(sample.values.result(), len(data.layout.columns))
        training, validation = map(
            Examples(sequences, data.codes[sample.owners]).take, experiment.folds[0]
        )
        cores = self.settings.cluster.workers or dask.system.CPU_COUNT
        return search(SearchJob(plan, training, validation, own.trials, own.ray, cores), journal)

    def _learn(self, plan: Plan, folder: Location) -> Learned:
        experiment, client = self.examiner.experiment, self.client
        data, rehearsal, training = experiment.data, experiment.rehearsal, experiment.training
        features, scored = len(data.layout.columns), self.settings.lstm.scored_epochs
        folds = [
            LstmFit(f"fold {number}", plan, InMemory(data, experiment.search, fold, client))
            for number, fold in enumerate(experiment.folds, 1)
        ]
        is_rehearsal_last = rehearsal is not None and training is rehearsal.training
        full = []
        if rehearsal:
            source = Streamed(data, rehearsal.training, rehearsal.validation, client)
            full = [LstmFit("full fit", plan, source, scored if is_rehearsal_last else ())]
        run_fits([*full, *folds], features, folder, client)
        validated = full or folds
        if is_rehearsal_last:
            [last] = full
        else:
            # No speaker is left for early stopping, so it runs as long as the validated fits did.
            epochs = median_high(
                [fit.curves.kept_epoch(plan) for fit in validated] or [plan.epochs]
            )
            last = LstmFit("last fit", replace(plan, epochs=epochs), self._all_rows(), scored)
            run_fits([last], features, folder, client)

        held = [
            client.submit(
                predict, fit.weights, experiment.search.values, fold.validation, pure=False
            )
            for fit, fold in zip(folds, experiment.folds, strict=True)
        ]
        fold_logits = client.gather(held)
        validation = np.concatenate(fold_logits) if folds else None
        if rehearsal:
            validation = self._predict(full[0].weights, rehearsal.validation)
        by_epoch = {}
        for epoch in sorted(epoch for epoch in scored if epoch <= last.curves.epochs):
            [weights] = client.scatter([last.checkpoint(folder, epoch).read_bytes()], hash=False)
            by_epoch[epoch] = self._predict(weights, experiment.test)
        return Learned(
            weights=last.weights.result(),
            extension="safetensors",
            libraries=_LIBRARIES,
            parameters={name: getattr(plan, name) for name in TUNED}
            | {"epochs": last.curves.kept_epoch(plan)},
            trials=[],
            method="streamed" if isinstance(last.source, Streamed) else "in memory",
            segments=training.count,
            validation=validation,
            test=self._predict(last.weights, experiment.test),
            test_by_epoch=by_epoch,
            details={
                "learning_curves": _curves((validated or [last])[0]),
                "folds": list(map(self._fold_record, folds, experiment.folds, fold_logits)),
            },
        )

    def _all_rows(self) -> Source:
        data, training = self.examiner.experiment.data, self.examiner.experiment.training
        if training.count > len(training.sample.owners):
            return Streamed(data, training, None, self.client)
        everything = Fold(np.arange(training.count), np.arange(0))
        return InMemory(data, training.sample, everything, self.client)

    def _predict(self, weights: Future[bytes], rows: Chunks) -> Logits:
        return fitting.predict(weights, rows, self.client, logits=predict)

    def _fold_record(self, fit: LstmFit, fold: Fold, logits: Logits) -> dict[str, Any]:
        experiment = self.examiner.experiment
        answers = Answers(to_probabilities(logits, 1), experiment.search.owners[fold.validation])
        scores = answers.per_recording().score(experiment.data)
        return {"accuracy": scores.accuracy, "macro_f1": scores.macro_f1, **_curves(fit)}


def _curves(fit: LstmFit) -> dict[str, Any]:
    return {"kept_epoch": fit.curves.kept_epoch(fit.plan), **asdict(fit.curves)}


def most_steps(recordings: Recordings, chosen: Mask, client: Client) -> int:
    """Return the length of the longest sequence, or 0 for features that are only summaries."""
    steps = Layout(recordings.features.layout.columns, 1)
    with reading(recordings.features.files[0].rows) as file:
        has_steps = set(steps.stored) <= set(file.schema_arrow.names)
    if not has_steps:
        log.warning(
            "%s features have no steps, so the LSTM sees sequences of one.",
            recordings.features.description.name,
        )
        return 0
    return max(
        map_chunks(_longest, recordings.read_as(steps), recordings.segments * chosen, client)
    )


def _longest(takes: Sequence[Take], layout: Layout) -> int:
    columns = (take.read(layout.stored[:1]).column(0) for take in takes)
    return max(int(pc.max(pc.list_value_length(column)).as_py()) for column in columns)
