"""The classical models, the settings to try for each, and how each copes with many rows."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, assert_never

from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from slid_batch.config.training import ClassicalKind
from slid_batch.training.svm import RbfSvm

Parameters = Mapping[str, Any]

_MOST_EXACT_SVM_ROWS = 20_000  # Its time grows with their square.
_LANDMARKS = 512
_FOREST_BYTES = 200e6
_TREES = 100
_ROW_VISITS = 2_000_000  # Rows times epochs: the more rows, the fewer epochs.
_STREAM_BATCH = 512

# The MLP is meant to run for a fixed number of epochs, converged or not: its own early stopping
# would validate on speakers that it trains on.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural_network")


@dataclass(frozen=True)
class Size:
    """The shape of the data, to which a recipe fits its settings."""

    columns: int
    labels: int
    fewest_rows: int
    """The rows of the smallest fit."""
    most_rows: int
    """The rows of the largest fit in memory."""


@dataclass(frozen=True)
class Streaming:
    """A pipeline whose last step has `partial_fit`; the others are fitted on a sample."""

    pipeline: Pipeline
    epochs: int
    method: str = "streamed"


@dataclass(frozen=True)
class Recipe:
    """How to build and tune one kind of model."""

    classifier: Any
    grid: list[dict[str, list[Any]]]
    """The first setting is the published one, where there is one, and wins a tie."""
    streaming: Callable[[Parameters, int], Streaming] | None = None
    """Builds a streaming model from a setting and a count of rows. If None, rows are sampled."""
    most_rows: float = math.inf
    """Past this it streams, even if the rows fit in memory."""

    @property
    def first_setting(self) -> Parameters:
        return dict(ParameterGrid(self.grid[0])[0])

    def untuned(self) -> "Recipe":
        return replace(self, grid=[{name: [value] for name, value in self.first_setting.items()}])

    def pipeline(self, parameters: Parameters) -> Pipeline:
        return _scaled(classify=clone(self.classifier).set_params(**parameters))


def recipe_for(kind: ClassicalKind, size: Size, seed: int) -> Recipe:
    match kind:
        case "knn":
            neighbours = dict.fromkeys(min(k, size.fewest_rows) for k in (5, 1, 15, 45))
            # Search trees are no faster than a matrix product at dozens of columns.
            return Recipe(KNeighborsClassifier(algorithm="brute"), [{"n_neighbors": [*neighbours]}])
        case "svm":
            return _svm(size, seed)
        case "rf":
            return _forest(size, seed)
        case "mlp":
            return _mlp(size, seed)
        case "nb":
            return Recipe(
                GaussianNB(),
                [{"var_smoothing": [1e-9, 0.1, 1.0]}],
                lambda parameters, _: Streaming(_scaled(classify=GaussianNB(**parameters)), 1),
            )
        case "lda":
            shrunk: dict[str, list[Any]] = {"solver": ["lsqr"], "shrinkage": [0.03, 0.2, 0.6]}
            return Recipe(LinearDiscriminantAnalysis(), [{"solver": ["svd"]}, shrunk])
        case "linear":
            return _linear(size, seed)
        case _:
            assert_never(kind)


def _scaled(**steps: Any) -> Pipeline:
    return Pipeline([("scale", StandardScaler()), *steps.items()])


def _epochs(rows: int, most: int = 20) -> int:
    return min(most, math.ceil(_ROW_VISITS / rows))


def _svm(size: Size, seed: int) -> Recipe:
    def streaming(parameters: Parameters, rows: int) -> Streaming:
        gamma = 1 / size.columns if parameters["gamma"] == "scale" else parameters["gamma"]
        landmarks = min(max(_LANDMARKS, size.columns), size.most_rows // 2)
        kernel = Nystroem(gamma=gamma, n_components=landmarks, random_state=seed)
        # The default steps are huge under so weak a penalty, and averaged ones wander from one
        # partial_fit to the next. These suit the kernel's centred rows, which are at most 1 long.
        hinge = SGDClassifier(
            "squared_hinge",
            alpha=1 / (parameters["C"] * rows),
            learning_rate="invscaling",
            eta0=0.3,
            power_t=0.4,
            random_state=seed,
        )
        pipeline = _scaled(kernel=kernel, centre=StandardScaler(with_std=False), classify=hinge)
        return Streaming(pipeline, _epochs(rows, 5), "streamed through a kernel approximation")

    grid: dict[str, list[Any]] = {"C": [1.0, 0.3, 10.0], "gamma": ["scale", 0.25 / size.columns]}
    return Recipe(RbfSvm(), [grid], streaming, _MOST_EXACT_SVM_ROWS)


def _forest(size: Size, seed: int) -> Recipe:
    # A tree has about a node for each row, and a node holds a number for each label.
    most_nodes = _FOREST_BYTES / _TREES / (64 + 8 * size.labels)
    leaf = math.ceil(size.most_rows / most_nodes)
    forest = RandomForestClassifier(_TREES, criterion="gini", random_state=seed)
    return Recipe(forest, [{"min_samples_leaf": [leaf, 5 * leaf]}])


def _mlp(size: Size, seed: int) -> Recipe:
    def streaming(parameters: Parameters, rows: int) -> Streaming:
        # The penalty is paid on every batch, so it shrinks to weigh the same against all the rows.
        alpha = parameters["alpha"] * min(1, size.fewest_rows / rows)
        network = MLPClassifier((64, 32), alpha=alpha, batch_size=_STREAM_BATCH, random_state=seed)
        return Streaming(_scaled(classify=network), _epochs(rows))

    network = MLPClassifier((64, 32), max_iter=_epochs(size.most_rows, 100), random_state=seed)
    return Recipe(network, [{"alpha": [1e-4, 0.3, 3.0]}], streaming)


def _linear(size: Size, seed: int) -> Recipe:
    def streaming(parameters: Parameters, rows: int) -> Streaming:
        # With no hidden layer this is the same softmax regression. SGDClassifier would fit each
        # label on its own, a row at a time.
        softmax = MLPClassifier(
            (),
            alpha=_STREAM_BATCH / (parameters["C"] * rows),
            batch_size=_STREAM_BATCH,
            # The fewer the columns, the further each weight has to go.
            learning_rate_init=0.03 / math.sqrt(size.columns),
            random_state=seed,
        )
        return Streaming(_scaled(classify=softmax), _epochs(rows))

    return Recipe(LogisticRegression(max_iter=1000), [{"C": [0.1, 0.01, 0.001, 1.0]}], streaming)
