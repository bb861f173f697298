"""What all sections of the settings share."""

from typing import Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

FeatureSetName = Literal["mfcc44", "encoder"]


def _names(value: object) -> object:
    """Take `"SVM, knn"` or a list alike, without repeats."""
    names = value.split(",") if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(dict.fromkeys(name.strip().lower() for name in names if name.strip()))
    return value


COMMA_LIST = BeforeValidator(_names)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
