"""The settings of the commands that learn from stored features."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, PositiveInt, model_validator

from slid_batch.config.section import ANY_CASE, COMMA_LIST, FeatureSetName, Section

ClassicalKind = Literal["knn", "svm", "rf", "mlp", "nb", "lda", "linear"]
ModelKind = Literal[ClassicalKind, "lstm"]
SelectionMethod = Literal["dbo", "pso", "aco", "ga", "gwo", "de", "random"]
GroupedBy = Literal["speaker", "voice", "recording"]


class _LearningSettings(Section):
    features: FeatureSetName | None = None
    languages: Annotated[tuple[str, ...], COMMA_LIST] = ()
    rows_in_memory: int = Field(default=50_000, ge=100)
    seed: int = Field(default=42, ge=0, lt=2**32)


class TrainSettings(_LearningSettings):
    model: Annotated[tuple[ModelKind, ...], COMMA_LIST, Field(min_length=1)] = get_args(
        ClassicalKind
    )
    select: Annotated[Literal[SelectionMethod, "none"], ANY_CASE] = "none"
    target: Literal["language", "label"] = "language"
    group_by: GroupedBy | None = None
    test_share: float = Field(default=0.2, gt=0, lt=1)
    folds: int = Field(default=3, ge=2, le=20)
    tune: bool = True
    cross_gender: bool = True


class SelectionSettings(Section):
    population: int = Field(default=30, ge=5, le=1000)
    iterations: int = Field(default=50, ge=1)
    most_share: float = Field(default=0.5, gt=0, le=1)
    # Scoring a subset takes time and memory in the square of this.
    rows: int = Field(default=3000, ge=100, le=12_000)


class LstmSettings(Section):
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    batch_size: int = Field(default=32, ge=1)
    hidden_units: int = Field(default=128, ge=1, le=2048)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    epochs: int = Field(default=60, ge=1)
    early_stopping: bool = True
    patience: int = Field(default=8, ge=1)
    scored_epochs: tuple[PositiveInt, ...] = Field(default=(), strict=False)
    folds: int = Field(default=5, ge=2, le=20)
    trials: int = Field(default=20, ge=1)
    ray: str | None = None

    @model_validator(mode="after")
    def _scored_epochs_are_reached(self) -> Self:
        if max(self.scored_epochs, default=0) > self.epochs:
            raise ValueError(f"scored_epochs go past epochs = {self.epochs}")
        return self


class ClusteringSettings(_LearningSettings):
    clusters: int | None = Field(default=None, ge=2, le=1000)
    most_clusters: int = Field(default=10, ge=2, le=100)
    variance: float = Field(default=0.9, gt=0, le=1)


class TrainingSections(Section):
    train: TrainSettings = TrainSettings()
    selection: SelectionSettings = SelectionSettings()
    lstm: LstmSettings = LstmSettings()
    clustering: ClusteringSettings = ClusteringSettings()
