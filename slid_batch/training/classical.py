"""The classical models and the settings to try for each. The study's setting comes first."""

from dataclasses import dataclass
from typing import Any, assert_never

from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from slid_batch.config.training import ModelKind


@dataclass(frozen=True)
class Recipe:
    classifier: Any
    grid: dict[str, list[Any]]

    def pipeline(self) -> Pipeline:
        return Pipeline([("scale", StandardScaler()), ("classify", self.classifier)])


def recipe_for(kind: ModelKind, *, fewest_rows: int, seed: int) -> Recipe:
    """Return a recipe whose every setting can be fitted on `fewest_rows` rows."""
    match kind:
        case "knn":
            neighbours = dict.fromkeys(min(k, fewest_rows) for k in (5, 1, 15, 45))
            # Search trees are no faster than a matrix product at dozens of columns.
            return Recipe(KNeighborsClassifier(algorithm="brute"), {"n_neighbors": [*neighbours]})
        case "svm":
            # With break_ties, tuning scores the same answers as the probabilities give.
            return Recipe(SVC(kernel="rbf", break_ties=True), {"C": [1.0, 0.3, 10.0]})
        case "rf":
            forest = RandomForestClassifier(n_estimators=100, criterion="gini", random_state=seed)
            return Recipe(forest, {"min_samples_leaf": [1, 5]})
        case _:
            assert_never(kind)
