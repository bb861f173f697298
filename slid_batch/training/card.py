"""model.json: what a trained model is and what it needs. Reading it needs no scikit-learn."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from slid_batch.errors import UsageError
from slid_batch.storage import Location

CARD_FILE = "model.json"
FORMAT_VERSION = 1


def steps_column(column: str) -> str:
    """Return the name of the list column that holds a feature at each step of a segment."""
    return f"{column}_steps"


class FeatureDescription(BaseModel):
    """The features that a model was trained on; it is valid for no others."""

    model_config = ConfigDict(frozen=True)

    name: str
    settings: dict[str, Any]
    fingerprint: str
    columns: tuple[str, ...]

    def require(self, settings: Mapping[str, Any]) -> None:
        """Refuse features that were made with other `settings`, and name those that differ."""
        own, other = dict(_flatten(self.settings)), dict(_flatten(settings))
        if differing := sorted(key for key in own | other if own.get(key) != other.get(key)):
            made, needed = (
                ", ".join(f"{key} = {side.get(key)}" for key in differing) for side in (other, own)
            )
            raise UsageError(
                f"the model was trained on {self.name} features with {needed}, and these have "
                f"{made}. Use the model's settings, or train it again."
            )


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value)


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    version: int = 1
    """Its number among the versions of its folder."""
    trained_at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    kind: str
    target: str
    labels: tuple[str, ...]
    parameters: dict[str, Any]
    temperature: float = Field(gt=0)
    """Divides the model's outputs before the softmax."""
    features: FeatureDescription
    selected: tuple[str, ...] | None = None
    """The columns of `features` that it reads, if not all."""
    reads_steps: bool = False
    data_fingerprint: str
    libraries: dict[str, str]
    weights: str = Field(pattern=r"^weights-[0-9a-f]{16}\.(skops|safetensors)$")

    @model_validator(mode="after")
    def _selected_are_features(self) -> Self:
        if not set(self.selected or ()) <= set(self.features.columns):
            raise ValueError("it selects columns that its features lack")
        return self


def weights_name(weights: bytes, extension: str) -> str:
    return f"weights-{hashlib.sha256(weights).hexdigest()[:16]}.{extension}"


def read_weights(folder: Location, card: ModelCard) -> bytes:
    file = folder / card.weights
    weights = file.read_bytes() if file.exists() else b""
    if weights_name(weights, card.weights.rpartition(".")[2]) != card.weights:
        raise UsageError(f"{file} is missing or damaged. Copy the whole folder, or train again.")
    return weights


def read_card(folder: Location) -> ModelCard:
    file = folder / CARD_FILE
    try:
        fields = json.loads(file.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UsageError(
                f"the model in {folder} has format version {version}, and this slid-batch reads "
                f"up to {FORMAT_VERSION}. Upgrade slid-batch, or train the model again."
            )
        return ModelCard.model_validate(fields)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"{folder} is not a model folder: it has no {CARD_FILE}. `slid train` makes one."
        ) from None
    except ValidationError as error:
        problem = error.errors()[0]
        fault = f"{'.'.join(map(str, problem['loc'])) or 'content'}: {problem['msg']}"
    except ValueError as error:
        fault = str(error)
    raise UsageError(f"{file} is damaged ({fault}). Train the model again.")
