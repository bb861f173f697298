"""scikit-learn's RBF SVC, with its kernel computed by matrix products and not pair by pair."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC

from slid_batch.training.feature_files import Indices, Values

_MOST_KERNEL_ROWS = 8192  # Their kernel takes 512 MB.
_BATCH = 256


class RbfSvm(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts what `SVC(C=C, gamma=gamma)` does."""

    def __init__(self, C: float = 1.0, gamma: float | Literal["scale"] = "scale") -> None:  # noqa: N803
        self.C = C
        self.gamma = gamma

    def fit(self, values: Values, codes: Indices) -> Self:
        rows = np.asarray(values, np.float64)
        scale = 1 / (rows.shape[1] * (rows.var() or 1))
        self.gamma_ = float(scale if self.gamma == "scale" else self.gamma)
        if len(rows) <= _MOST_KERNEL_ROWS:
            kernel = self._kernel(rows, self._extend(rows))
            machine = SVC(C=self.C, kernel="precomputed").fit(kernel, codes)
        else:
            machine = SVC(C=self.C, gamma=self.gamma_).fit(rows, codes)
        self.classes_ = machine.classes_
        self.support_vectors_ = values[machine.support_]
        self.support_bounds_ = np.cumsum([0, *machine.n_support_])
        # With two labels, and only then, scikit-learn turns libsvm's signs round.
        sign = -1 if len(self.classes_) == 2 else 1
        self.dual_coef_, self.intercept_ = sign * machine.dual_coef_, sign * machine.intercept_
        return self

    def decision_function(self, values: Values) -> NDArray[np.float64]:
        """Return each label's margin against its strongest rival.

        SVC's own values are mostly counts of votes, which say little of how sure it is.
        """
        support = self._extend(np.asarray(self.support_vectors_, np.float64))
        batches = (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))
        kernels = (self._kernel(np.asarray(batch, np.float64), support) for batch in batches)
        return np.concatenate([self._worst_margins(kernel) for kernel in kernels])

    def predict(self, values: Values) -> Indices:
        return np.asarray(self.classes_[self.decision_function(values).argmax(axis=1)])

    def _extend(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """Append the terms that let one product give -gamma * |x - y|²."""
        squares = np.einsum("ij,ij->i", rows, rows)
        return self.gamma_ * np.column_stack([2 * rows, -squares, np.full(len(rows), -1)])

    @staticmethod
    def _kernel(rows: NDArray[np.float64], extended: NDArray[np.float64]) -> NDArray[np.float64]:
        squares = np.einsum("ij,ij->i", rows, rows)
        exponents = np.column_stack([rows, np.ones(len(rows)), squares]) @ extended.T
        return np.asarray(np.exp(exponents, out=exponents))

    def _worst_margins(self, kernel: NDArray[np.float64]) -> NDArray[np.float64]:
        count, bounds = len(self.classes_), self.support_bounds_
        own = [slice(bounds[label], bounds[label + 1]) for label in range(count)]
        # pulls[:, a, n] is what label a's vectors add to its contest with the nth other label.
        pulls = np.stack([kernel[:, span] @ self.dual_coef_[:, span].T for span in own], axis=1)
        first, second = np.triu_indices(count, 1)
        contests = pulls[:, first, second - 1] + pulls[:, second, first] + self.intercept_
        margins = np.full((len(kernel), count, count), np.inf)
        margins[:, first, second], margins[:, second, first] = contests, -contests
        worst: NDArray[np.float64] = margins.min(axis=2)
        # Where no label wins all its contests, the one that wins most comes first, as in SVC.
        winners = (margins > 0).sum(axis=2).argmax(axis=1)
        worst[np.arange(len(worst)), winners] = worst.max(axis=1) + 1e-4
        return worst
