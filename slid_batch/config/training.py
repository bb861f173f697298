"""The settings of the commands that learn from stored features."""

from typing import Annotated, Literal

from pydantic import Field

from slid_batch.config.section import COMMA_LIST, FeatureSetName, Section

ModelKind = Literal["knn", "svm", "rf"]


class TrainSettings(Section):
    model: Annotated[tuple[ModelKind, ...], COMMA_LIST, Field(min_length=1)] = (
        "knn",
        "svm",
        "rf",
    )
    features: FeatureSetName = "mfcc44"
    target: Literal["language", "label"] = "language"
    test_share: float = Field(default=0.2, gt=0, lt=1)
    folds: int = Field(default=3, ge=2, le=20)
    seed: int = Field(default=42, ge=0, lt=2**32)


class TrainingSections(Section):
    train: TrainSettings = TrainSettings()
