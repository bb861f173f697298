"""From a split dataset to tuned, calibrated, scored and saved models."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib.metadata import version

from distributed import Client

from slid_batch import __version__
from slid_batch.config.training import ModelKind, TrainSettings
from slid_batch.errors import SlidError
from slid_batch.evaluation.metrics import Scores
from slid_batch.storage import Location
from slid_batch.training.calibration import Logits, fit_temperature, to_probabilities
from slid_batch.training.card import ModelCard, weights_name
from slid_batch.training.classical import Parameters, recipe_for
from slid_batch.training.cross_gender import CrossGender
from slid_batch.training.dataset import Dataset
from slid_batch.training.experiment import Experiment
from slid_batch.training.feature_files import Mask
from slid_batch.training.fitting import Fit, predict
from slid_batch.training.model_folder import dump_weights
from slid_batch.training.protocol import Protocol, split_table
from slid_batch.training.results import ModelResult, Trial
from slid_batch.training.scoring import Answers
from slid_batch.training.summary import TrainingSummary
from slid_batch.training.tuning import search
from slid_batch.training.versions import SPLIT_FILE, save_version

log = logging.getLogger(__name__)

_LIBRARIES = ("scikit-learn", "skops", "dask-ml", "numpy", "scipy")
# The forest's last fit is the longest single task, so it must not be left to run alone at the end.
_HEAD_START: dict[ModelKind, int] = {"rf": 10}


def train_models(
    folders: Mapping[ModelKind, Location],
    data: Dataset,
    test: Mask,
    settings: TrainSettings,
    client: Client,
) -> TrainingSummary:
    """Train each kind of model side by side, and save it as the next version in its folder."""
    experiment = Experiment.prepare(data, test, settings, client)
    protocol = Protocol.of(data, test, experiment.validation_owners, experiment.test.owners)
    trainer = _Trainer(
        experiment,
        CrossGender.prepare(data, settings, client) if settings.cross_gender else None,
        protocol,
        data.fingerprint(),
        split_table(data, test),
        settings,
        client,
    )
    # The threads only wait for the cluster, and an interrupt must not wait for them.
    pool = ThreadPoolExecutor(2 * len(folders))
    results, failures = [], {}
    try:
        jobs = {kind: pool.submit(trainer.train, kind, folders[kind], pool) for kind in folders}
        for kind, job in jobs.items():
            try:
                results.append(job.result())
            except _UnfitError as error:
                failures[kind] = f"{kind} cannot be fitted on these rows: {error}"
    finally:
        trainer.abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)
    if not results:
        raise SlidError("\n".join([*failures.values(), "Add recordings, or try another --model."]))
    return TrainingSummary(protocol, tuple(results), tuple(failures.values()))


class _UnfitError(Exception):
    """scikit-learn refuses the rows, as LDA does a single one for each label."""


@dataclass(frozen=True)
class _Learned:
    fit: Fit
    parameters: Parameters
    trials: list[Trial]
    validation: Logits | None
    test: Logits


@dataclass(frozen=True)
class _Trainer:
    experiment: Experiment
    cross_gender: CrossGender | None
    protocol: Protocol
    data_fingerprint: str
    split: bytes
    settings: TrainSettings
    client: Client
    abandoned: threading.Event = field(default_factory=threading.Event)
    """On the user's own client the threads outlive an interrupt, and must not save afterwards."""

    def train(self, kind: ModelKind, folder: Location, pool: ThreadPoolExecutor) -> ModelResult:
        experiment, data = self.experiment, self.experiment.data
        across_genders = pool.submit(self._across_genders, kind)
        try:
            learned = self._learn(kind)
        except (ValueError, IndexError) as error:
            raise _UnfitError(error) from error
        dumped = self.client.submit(dump_weights, learned.fit.pipeline, pure=False, priority=100)

        temperature, validation = 1.0, None
        if learned.validation is not None:
            owners = experiment.validation_owners
            temperature = fit_temperature(learned.validation, data.codes[owners], owners)
            answers = Answers(to_probabilities(learned.validation, temperature), owners)
            validation = answers.per_recording().score(data)
        segments = Answers(to_probabilities(learned.test, temperature), experiment.test.owners)
        recordings = segments.per_recording()
        result = ModelResult(
            name=folder.name,
            folder=str(folder),
            parameters=dict(learned.parameters),
            trials=learned.trials,
            method=learned.fit.method,
            fitted_segments=learned.fit.segments,
            validation=validation,
            test=recordings.score(data),
            test_segments=segments.score(data),
            by_gender=recordings.score_by_gender(data),
            cross_gender=across_genders.result(),
        )
        weights = dumped.result()
        card = ModelCard(
            kind=kind,
            target=data.target,
            labels=data.labels,
            parameters=result.parameters,
            temperature=temperature,
            features=data.recordings.features.description,
            data_fingerprint=self.data_fingerprint,
            libraries={"slid-batch": __version__} | {name: version(name) for name in _LIBRARIES},
            weights=weights_name(weights, "skops"),
        )
        metrics = result.metrics(self.protocol, self.settings)
        if self.abandoned.is_set():
            raise CancelledError
        number = save_version(
            folder, card, metrics, {card.weights: weights, SPLIT_FILE: self.split}
        )
        log.info("%s: saved version %d", folder.name, number)
        return replace(result, version=number)

    def _learn(self, kind: ModelKind) -> _Learned:
        experiment, client = self.experiment, self.client
        recipe = recipe_for(kind, experiment.size, self.settings.seed)
        recipe = recipe if self.settings.tune else recipe.untuned()
        priority = _HEAD_START.get(kind, 0)
        parameters, trials, validation = recipe.first_setting, [], None
        if experiment.folds:
            sample = experiment.search
            codes = experiment.data.codes[sample.owners]
            found = search(
                recipe, sample.values, codes, experiment.folds, client, priority=priority + 2
            )
            parameters, trials, validation = found.best, found.trials, found.logits
            log.info("%s: tuned; fitting", kind)

        fit = experiment.training.fit(recipe, parameters, priority=priority + 3)
        if rehearsal := experiment.rehearsal:
            rehearsed = fit
            if rehearsal.training is not experiment.training:
                rehearsed = rehearsal.training.fit(recipe, parameters, priority=priority + 3)
            validation = predict(rehearsed.pipeline, rehearsal.validation, client, priority=4)
        test = predict(fit.pipeline, experiment.test, client, priority=4)
        return _Learned(fit, parameters, trials, validation, test)

    def _across_genders(self, kind: ModelKind) -> dict[str, Scores]:
        if self.cross_gender is None:
            return {}
        try:
            return self.cross_gender.run(kind, self.client, seed=self.settings.seed)
        except (ValueError, IndexError) as error:
            log.warning("%s has no cross-gender test: %s", kind, error)
            return {}
