"""The settings of the commands that learn from stored features."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from slid_batch.config.section import COMMA_LIST, FeatureSetName, Section

ModelKind = Literal["knn", "svm", "rf", "mlp", "nb", "lda", "linear"]
GroupedBy = Literal["speaker", "voice", "recording"]


class _LearningSettings(Section):
    features: FeatureSetName | None = None
    languages: Annotated[tuple[str, ...], COMMA_LIST] = ()
    rows_in_memory: int = Field(default=50_000, ge=100)
    seed: int = Field(default=42, ge=0, lt=2**32)


class TrainSettings(_LearningSettings):
    model: Annotated[tuple[ModelKind, ...], COMMA_LIST, Field(min_length=1)] = get_args(ModelKind)
    target: Literal["language", "label"] = "language"
    group_by: GroupedBy | None = None
    test_share: float = Field(default=0.2, gt=0, lt=1)
    folds: int = Field(default=3, ge=2, le=20)
    tune: bool = True
    cross_gender: bool = True


class ClusteringSettings(_LearningSettings):
    clusters: int | None = Field(default=None, ge=2, le=1000)
    most_clusters: int = Field(default=10, ge=2, le=100)
    variance: float = Field(default=0.9, gt=0, le=1)


class TrainingSections(Section):
    train: TrainSettings = TrainSettings()
    clustering: ClusteringSettings = ClusteringSettings()
