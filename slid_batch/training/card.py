"""model.json: what a trained model is and what it needs. Reading it imports no scikit-learn."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from slid_batch.errors import UsageError
from slid_batch.storage import Location

CARD_FILE = "model.json"
FORMAT_VERSION = 1


class FeatureDescription(BaseModel):
    """The features that a model was trained on; it is valid for no others."""

    model_config = ConfigDict(frozen=True)

    name: str
    settings: dict[str, Any]
    fingerprint: str
    columns: tuple[str, ...]


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: str
    target: str
    labels: tuple[str, ...]
    parameters: dict[str, Any]
    temperature: float | None = Field(gt=0)
    """Divides decision values before the softmax; None if the weights give probabilities."""
    features: FeatureDescription
    data_fingerprint: str
    libraries: dict[str, str]
    weights: str = Field(pattern=r"^weights-[0-9a-f]{16}\.skops$")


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
