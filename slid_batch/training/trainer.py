"""From a split dataset to tuned, calibrated, scored and saved models."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field

from distributed import Client

from slid_batch.config.settings import Settings
from slid_batch.config.training import ClassicalKind, ModelKind
from slid_batch.errors import SlidError
from slid_batch.evaluation.metrics import Scores
from slid_batch.storage import Location
from slid_batch.training.classical import recipe_for
from slid_batch.training.cross_gender import CrossGender
from slid_batch.training.dataset import Dataset
from slid_batch.training.examiner import Examiner
from slid_batch.training.feature_files import Mask
from slid_batch.training.fitting import predict
from slid_batch.training.model_folder import dump_weights
from slid_batch.training.results import Learned, ModelResult
from slid_batch.training.summary import TrainingSummary
from slid_batch.training.tuning import search

log = logging.getLogger(__name__)

_LIBRARIES = ("scikit-learn", "skops", "dask-ml", "numpy", "scipy")
# The forest's last fit is the longest single task, so it must not be left to run alone at the end.
_HEAD_START: dict[ClassicalKind, int] = {"rf": 10}


def train_models(
    folders: Mapping[ModelKind, Location],
    data: Dataset,
    test: Mask,
    settings: Settings,
    client: Client,
    workspace: Location,
) -> TrainingSummary:
    """Train each kind of model, and save it as the next version in its folder.

    The LSTM comes last and alone, so that Ray has the cores to itself. It keeps unfinished work
    in `workspace`.
    """
    selected, details = data, {}
    if settings.train.select != "none":
        from slid_batch.training.column_selection import select_columns

        selected, details["selection"] = select_columns(data, data.used & ~test, settings, client)
    results: list[ModelResult] = []
    failures: list[str] = []
    protocols = []
    if classical := {kind: folder for kind, folder in folders.items() if kind != "lstm"}:
        examiner = Examiner.prepare(selected, test, settings.train, client, details)
        # With all the columns, because the selection has seen both genders.
        crossed = settings.train.cross_gender and CrossGender.prepare(data, settings.train, client)
        # This sets a global option of Dask's. If only the threads that stream did so, the first to
        # end would unset it for the others, and the last would leave it set in the user's program.
        with client.as_current():
            results, failures = _Trainer(examiner, crossed or None, client).train_all(classical)
        protocols.append(examiner.protocol)
    if "lstm" in folders:
        from slid_batch.training.lstm_training import LstmTrainer

        lstm = LstmTrainer.prepare(selected, test, settings, client, details)
        results.append(lstm.train(folders["lstm"], workspace))
        protocols.append(lstm.examiner.protocol)
    if not results:
        raise SlidError("\n".join([*failures, "Add recordings, or try another --model."]))
    return TrainingSummary(protocols[0], tuple(results), tuple(failures))


class _UnfitError(Exception):
    """scikit-learn refuses the rows, as LDA does a single one for each label."""


@dataclass(frozen=True)
class _Trainer:
    """Trains the classical models side by side."""

    examiner: Examiner
    cross_gender: CrossGender | None
    client: Client
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set on an interrupt. The threads may outlive it, and must not save a model afterwards."""

    def train_all(
        self, folders: Mapping[ClassicalKind, Location]
    ) -> tuple[list[ModelResult], list[str]]:
        """Return the models that were saved, and why the others were not."""
        # The threads only wait for the cluster, and an interrupt must not wait for them.
        pool = ThreadPoolExecutor(2 * len(folders))
        results, failures = [], []
        try:
            jobs = {kind: pool.submit(self._train, kind, folders[kind], pool) for kind in folders}
            for kind, job in jobs.items():
                try:
                    results.append(job.result())
                except _UnfitError as error:
                    failures.append(f"{kind} cannot be fitted on these rows: {error}")
        finally:
            self.abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)
        return results, failures

    def _train(
        self, kind: ClassicalKind, folder: Location, pool: ThreadPoolExecutor
    ) -> ModelResult:
        across_genders = pool.submit(self._across_genders, kind)
        try:
            learned = self._learn(kind)
        except (ValueError, IndexError) as error:
            raise _UnfitError(error) from error
        cross_gender = across_genders.result()
        if self.abandoned.is_set():
            raise CancelledError
        return self.examiner.score_and_save(kind, folder, learned, cross_gender)

    def _learn(self, kind: ClassicalKind) -> Learned:
        experiment, settings, client = self.examiner.experiment, self.examiner.settings, self.client
        recipe = recipe_for(kind, experiment.size, settings.seed)
        recipe = recipe if settings.tune else recipe.untuned()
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
        return Learned(
            weights=client.submit(dump_weights, fit.pipeline, pure=False, priority=100).result(),
            extension="skops",
            libraries=_LIBRARIES,
            parameters=dict(parameters),
            trials=trials,
            method=fit.method,
            segments=fit.segments,
            validation=validation,
            test=test,
        )

    def _across_genders(self, kind: ClassicalKind) -> dict[str, Scores]:
        if self.cross_gender is None:
            return {}
        try:
            return self.cross_gender.run(kind, self.client, seed=self.examiner.settings.seed)
        except (ValueError, IndexError) as error:
            log.warning("%s has no cross-gender test: %s", kind, error)
            return {}
