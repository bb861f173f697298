"""Calibrating, scoring and saving a fitted model: one way for every kind."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any, Self

from distributed import Client

from slid_batch import __version__
from slid_batch.config.training import ModelKind, TrainSettings
from slid_batch.evaluation.metrics import Scores
from slid_batch.storage import Location
from slid_batch.training.calibration import fit_temperature, to_probabilities
from slid_batch.training.card import ModelCard, weights_name
from slid_batch.training.dataset import Dataset
from slid_batch.training.experiment import Experiment
from slid_batch.training.feature_files import Mask
from slid_batch.training.protocol import Protocol, split_table
from slid_batch.training.results import Learned, ModelResult
from slid_batch.training.scoring import Answers
from slid_batch.training.versions import SPLIT_FILE, save_version

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examiner:
    experiment: Experiment
    protocol: Protocol
    data_fingerprint: str
    split: bytes
    """The content of split.parquet."""
    settings: TrainSettings
    details: Mapping[str, Any]
    """Further keys for the metrics.json of every model."""

    @classmethod
    def prepare(
        cls,
        data: Dataset,
        test: Mask,
        settings: TrainSettings,
        client: Client,
        details: Mapping[str, Any],
    ) -> Self:
        experiment = Experiment.prepare(data, test, settings, client)
        protocol = Protocol.of(data, test, experiment.validation_owners, experiment.test.owners)
        return cls(
            experiment, protocol, data.fingerprint(), split_table(data, test), settings, details
        )

    def score_and_save(
        self, kind: ModelKind, folder: Location, learned: Learned, cross_gender: dict[str, Scores]
    ) -> ModelResult:
        experiment, data = self.experiment, self.experiment.data
        temperature, validation = 1.0, None
        if learned.validation is not None:
            owners = experiment.validation_owners
            temperature = fit_temperature(learned.validation, data.codes[owners], owners)
            answers = Answers(to_probabilities(learned.validation, temperature), owners)
            validation = answers.per_recording().score(data)
        segments = Answers(to_probabilities(learned.test, temperature), experiment.test.owners)
        recordings = segments.per_recording()
        details = {**self.details, **learned.details}
        if kind == "lstm":
            details |= recordings.curves(data)
            details["by_epoch"] = {}
            for epoch, logits in learned.test_by_epoch.items():
                answers = Answers(to_probabilities(logits, temperature), segments.owners)
                details["by_epoch"][str(epoch)] = asdict(answers.per_recording().score(data))
        result = ModelResult(
            name=folder.name,
            folder=str(folder),
            parameters=learned.parameters,
            trials=learned.trials,
            method=learned.method,
            fitted_segments=learned.segments,
            validation=validation,
            test=recordings.score(data),
            test_segments=segments.score(data),
            by_gender=recordings.score_by_gender(data),
            cross_gender=cross_gender,
            details=details,
        )
        features, layout = data.recordings.features.description, data.layout
        libraries = {name: version(name) for name in learned.libraries}
        card = ModelCard(
            kind=kind,
            target=data.target,
            labels=data.labels,
            parameters=result.parameters,
            temperature=temperature,
            features=features,
            selected=None if layout.columns == features.columns else layout.columns,
            reads_steps=layout.steps > 0,
            data_fingerprint=self.data_fingerprint,
            libraries={"slid-batch": __version__} | libraries,
            weights=weights_name(learned.weights, learned.extension),
        )
        files = {card.weights: learned.weights, SPLIT_FILE: self.split}
        number = save_version(folder, card, result.metrics(self.protocol, self.settings), files)
        log.info("%s: saved version %d", folder.name, number)
        return replace(result, version=number)
