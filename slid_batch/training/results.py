"""What was found about one model, and its metrics.json."""

from dataclasses import asdict, dataclass, field
from typing import Any

from slid_batch.config.training import TrainSettings
from slid_batch.evaluation.metrics import Scores
from slid_batch.lstm.plan import Logits
from slid_batch.training.card import FORMAT_VERSION
from slid_batch.training.protocol import Protocol


@dataclass(frozen=True)
class Trial:
    parameters: dict[str, Any]
    accuracy: float
    """Per segment, as the mean over the folds."""


@dataclass(frozen=True)
class Learned:
    """A fitted model of any kind, and what it says of the held-out segments."""

    weights: bytes
    extension: str
    libraries: tuple[str, ...]
    parameters: dict[str, Any]
    trials: list[Trial]
    method: str
    segments: int
    validation: Logits | None
    test: Logits
    test_by_epoch: dict[int, Logits] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelResult:
    """Scores are per recording, except `test_segments`."""

    name: str
    folder: str
    parameters: dict[str, Any]
    trials: list[Trial]
    method: str
    fitted_segments: int
    validation: Scores | None
    """None if there were too few groups to validate on."""
    test: Scores
    test_segments: Scores
    by_gender: dict[str, Scores]
    cross_gender: dict[str, Scores]
    details: dict[str, Any]
    """Further keys of metrics.json, in plain lists: the selection's, and the LSTM's."""
    version: int | None = None
    """None until the model is saved."""

    def metrics(self, protocol: Protocol, settings: TrainSettings) -> dict[str, Any]:
        fields = asdict(self)
        return {
            "format_version": FORMAT_VERSION,
            **fields["test"],
            **asdict(protocol),
            "warnings": protocol.warnings(),
            "calibrated": self.validation is not None,
            "per_segment": fields["test_segments"],
            **{key: fields[key] for key in ("validation", "by_gender", "cross_gender", "trials")},
            "fitted": {"method": self.method, "segments": self.fitted_segments},
            "split": settings.model_dump(include={"test_share", "folds", "seed"}),
            **self.details,
        }
