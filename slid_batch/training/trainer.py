"""From a split dataset to scored, saved models."""

import logging
from collections.abc import Mapping
from importlib.metadata import version

from distributed import Client

from slid_batch import __version__
from slid_batch.config.training import ModelKind, TrainSettings
from slid_batch.evaluation.metrics import score, score_recordings
from slid_batch.storage import Location
from slid_batch.training.calibration import fit_temperature, gives_probabilities, to_probabilities
from slid_batch.training.card import FeatureDescription, ModelCard
from slid_batch.training.dataset import Dataset
from slid_batch.training.model_folder import dump_weights, save_model, weights_name
from slid_batch.training.splits import Split
from slid_batch.training.summary import ModelResult, Protocol, TrainingSummary
from slid_batch.training.tuning import Fitted, tune_and_fit

log = logging.getLogger(__name__)

_LIBRARIES = ("scikit-learn", "skops", "dask-ml", "numpy", "scipy")


def train_models(
    folders: Mapping[ModelKind, Location],
    data: Dataset,
    split: Split,
    *,
    features: FeatureDescription,
    settings: TrainSettings,
    client: Client,
) -> TrainingSummary:
    """Tune, fit and score each kind of model, and save it in its folder."""
    protocol = Protocol.of(data, split)
    libraries = {"slid-batch": __version__} | {name: version(name) for name in _LIBRARIES}
    results = []
    for fitted in tune_and_fit(list(folders), data, split, client, seed=settings.seed):
        folder = folders[fitted.kind]
        weights = dump_weights(fitted.pipeline)
        card = ModelCard(
            kind=fitted.kind,
            target=settings.target,
            labels=data.labels,
            parameters=fitted.parameters,
            temperature=_temperature(fitted, data, split),
            features=features,
            data_fingerprint=data.fingerprint,
            libraries=libraries,
            weights=weights_name(weights),
        )
        result = _evaluate(fitted, card.temperature, data, split, folder)
        split_settings = settings.model_dump(include={"test_share", "folds", "seed"})
        save_model(folder, card, weights, result.metrics(protocol) | {"split": split_settings})
        log.info("saved %s", folder)
        results.append(result)
    return TrainingSummary(features.name, settings.target, protocol, tuple(results))


def _temperature(fitted: Fitted, data: Dataset, split: Split) -> float | None:
    if gives_probabilities(fitted.pipeline):
        return None
    if fitted.validation_outputs is None:
        return 1.0
    return fit_temperature(fitted.validation_outputs, data.codes[split.validation])


def _evaluate(
    fitted: Fitted, temperature: float | None, data: Dataset, split: Split, folder: Location
) -> ModelResult:
    validation = None
    if fitted.validation_outputs is not None:
        rows = split.validation
        held_out = to_probabilities(fitted.validation_outputs, temperature)
        validation = score_recordings(
            data.codes[rows], held_out, data.recordings[rows], data.labels
        )
    truth, probabilities = (
        data.codes[split.test],
        to_probabilities(fitted.test_outputs, temperature),
    )
    return ModelResult(
        name=folder.name,
        folder=str(folder),
        parameters=fitted.parameters,
        validation=validation,
        test=score_recordings(truth, probabilities, data.recordings[split.test], data.labels),
        test_segments=score(truth, probabilities.argmax(axis=1), data.labels),
    )
