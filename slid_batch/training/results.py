"""What was found about one model, and its metrics.json."""

from dataclasses import asdict, dataclass
from typing import Any

from slid_batch.config.training import TrainSettings
from slid_batch.evaluation.metrics import Scores
from slid_batch.training.card import FORMAT_VERSION
from slid_batch.training.protocol import Protocol


@dataclass(frozen=True)
class Trial:
    parameters: dict[str, Any]
    accuracy: float
    """Per segment, as the mean over the folds."""


@dataclass(frozen=True)
class ModelResult:
    """Scores are per recording, but for `test_segments`."""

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
    version: int | None = None
    """Known once it is saved."""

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
        }
