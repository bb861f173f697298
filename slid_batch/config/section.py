"""What all sections of the settings share."""

import os
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

FeatureSetName = Literal["mfcc44", "prosody", "encoder"]


def _names(value: object) -> object:
    """Take `"SVM, knn"` or a list alike, without repeats."""
    names = value.split(",") if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(dict.fromkeys(name.strip().lower() for name in names if name.strip()))
    return value


def _model_name(value: object) -> object:
    """Make a path absolute: OUT remembers it, and the next run may start in another folder."""
    if not isinstance(value, str | os.PathLike):
        return value
    text = os.path.expanduser(value)
    contents = (text, f"{text}/model.json", f"{text}/config.json")
    is_path = isinstance(value, os.PathLike) or any(map(os.path.isfile, contents))
    return os.path.realpath(text) if is_path else text


ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
COMMA_LIST = BeforeValidator(_names)
ModelName = Annotated[str, Field(min_length=1), BeforeValidator(_model_name)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
