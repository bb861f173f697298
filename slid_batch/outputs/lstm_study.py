"""The tables and figures of the DBO-LSTM paper, from trained models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slid_batch.evaluation.drawing import COLOURS, literal, png
from slid_batch.evaluation.text_tables import text_table
from slid_batch.storage import Location
from slid_batch.training.results import ModelResult
from slid_batch.training.summary import TrainingSummary

Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]

_MOST_LABELLED_TICKS = 40


def one_against_rest(scores: Mapping[str, Any], labels: Sequence[str]) -> pd.DataFrame:
    """Return the paper's columns for each tested label, from scores as metrics.json has them."""
    rows = {}
    for label, own in scores["per_label"].items():
        code, others = labels.index(label), scores["count"] - own["count"]
        called = [row[code] for row in scores["confusion_matrix"]]
        hits, alarms = called[code], sum(called) - called[code]
        rows[label] = {
            "one-against-rest accuracy": (hits + others - alarms) / scores["count"],
            "precision": own["precision"],
            "recall": own["recall"],
            "F-score": own["f1"],
            "ROC AUC": own["roc_auc"],
            "paper's ROC score": (own["recall"] + 1 - alarms / others) / 2,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


@dataclass(frozen=True)
class LstmStudy:
    summary: TrainingSummary
    """The training of the LSTM and of the models that it is compared with."""
    by_optimiser: Mapping[str, ModelResult]
    """The LSTM on each optimiser's features. The first is that of `summary`."""

    @property
    def lstm(self) -> ModelResult:
        return next(iter(self.by_optimiser.values()))

    def __str__(self) -> str:
        sections = [*self._epoch_tables(), self._model_table(), self._optimiser_table()]
        texts = ("\n".join([f"== {title} ==", *lines]) for title, lines in sections)
        return "\n\n".join([str(self.summary), *texts])

    def save(self, folder: Location) -> None:
        (folder / "tables.txt").write_bytes(f"{self}\n".encode())
        for name, figure in self._figures().items():
            (folder / f"{name}.png").write_bytes(png(figure))

    def _by_epoch(self, model: ModelResult) -> dict[int, Mapping[str, Any]]:
        scored = {int(epoch): scores for epoch, scores in model.details["by_epoch"].items()}
        return scored or {model.parameters["epochs"]: asdict(model.test)}

    def _epoch_tables(self) -> Iterator[tuple[str, list[str]]]:
        protocol = self.summary.protocol
        for epoch, scores in self._by_epoch(self.lstm).items():
            table = one_against_rest(scores, protocol.labels)
            table = pd.concat([table, table.mean().to_frame("mean").T])
            yield (
                f"Epoch {epoch}: accuracy {scores['accuracy']:.1%}",
                _shares(table, protocol.target),
            )

    def _models(self) -> pd.DataFrame:
        labels = self.summary.protocol.labels
        rows = {
            model.name: {"accuracy": model.test.accuracy}
            | one_against_rest(asdict(model.test), labels).mean().to_dict()
            for model in self.summary.models
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _model_table(self) -> tuple[str, list[str]]:
        return "Models, on the same selected features", _shares(self._models(), "model")

    def _accuracies(self) -> dict[str, dict[int, float]]:
        return {
            method: {epoch: scores["accuracy"] for epoch, scores in self._by_epoch(model).items()}
            for method, model in self.by_optimiser.items()
        }

    def _optimiser_table(self) -> tuple[str, list[str]]:
        accuracies = self._accuracies()
        epochs = sorted({epoch for own in accuracies.values() for epoch in own})
        rows = []
        for method, own in accuracies.items():
            found = self.by_optimiser[method].details["selection"]
            size = f"{len(found['selected'])} of {found['columns']}"
            cells = (f"{own[epoch]:.1%}" if epoch in own else "-" for epoch in epochs)
            rows.append([method, f"{found['fitness']:.4f}", size, *cells])
        header = ["optimiser", "fitness", "features", *(f"epoch {epoch}" for epoch in epochs)]
        return "Optimisers at an equal budget, and the LSTM's accuracy", text_table(header, rows)

    def _figures(self) -> dict[str, Figure]:
        details = self.lstm.details
        convergence = {}
        for method, model in self.by_optimiser.items():
            costs = model.details["selection"]["convergence"]
            convergence[method] = range(len(costs)), costs
        optimisers = {
            name: (list(own), list(own.values())) for name, own in self._accuracies().items()
        }
        figures = {
            "convergence": _lines(convergence, "generation", "best fitness"),
            "optimisers": _lines(optimisers, "epoch", "test accuracy", marker="o"),
            "models": _bars(self._models()[["accuracy", "precision", "recall"]]),
            "confusion": self._confusion(),
        }
        for kind in ("accuracy", "loss"):
            sides = {
                side: details["learning_curves"][f"{side}_{kind}"]
                for side in ("train", "validation")
            }
            lines = {side: (range(1, len(values) + 1), values) for side, values in sides.items()}
            figures[f"learning_{kind}"] = _lines(lines, "epoch", f"{kind} per segment")
        for name, x, y in (
            ("roc", "false_positive_rate", "true_positive_rate"),
            ("precision_recall", "recall", "precision"),
        ):
            curves = {label: (own[x], own[y]) for label, own in details[f"{name}_curves"].items()}
            figures[name] = _lines(curves, x.replace("_", " "), y.replace("_", " "))
        return figures

    def _confusion(self) -> Figure:
        by_epoch, labels = self._by_epoch(self.lstm), self.summary.protocol.labels
        columns = min(len(by_epoch), 3)
        rows = -(-len(by_epoch) // columns)
        figure = Figure((5 * columns, 5 * rows), layout="constrained")
        for number, (epoch, scores) in enumerate(by_epoch.items(), 1):
            axes = figure.add_subplot(rows, columns, number)
            _draw_confusion(axes, np.array(scores["confusion_matrix"]), labels)
            axes.set(title=f"Epoch {epoch}", xlabel="taken for")
        return figure


def _draw_confusion(axes: Axes, counts: np.ndarray, labels: Sequence[str]) -> None:
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) > _MOST_LABELLED_TICKS:
        return
    axes.set_xticks(range(len(labels)), map(literal, labels), rotation=90)
    axes.set_yticks(range(len(labels)), map(literal, labels))
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], color=colour, size=7, ha="center", va="center")


def _shares(table: pd.DataFrame, heading: str) -> list[str]:
    rows = [[str(name), *(f"{share:.1%}" for share in row)] for name, row in table.iterrows()]
    return text_table([heading, *table.columns], rows)


def _axes() -> tuple[Figure, Axes]:
    figure = Figure((8, 5), layout="constrained")
    return figure, figure.subplots()


def _lines(lines: Lines, x: str, y: str, marker: str = "") -> Figure:
    figure, axes = _axes()
    axes.set_prop_cycle(color=COLOURS)
    drawn = [axes.plot(*points, marker=marker)[0] for points in lines.values()]
    axes.set(xlabel=x, ylabel=y)
    if len(lines) <= len(COLOURS):
        figure.legend(drawn, list(map(literal, lines)), loc="outside right upper")
    return figure


def _bars(table: pd.DataFrame) -> Figure:
    figure, axes = _axes()
    width = 0.8 / len(table.columns)
    for number, column in enumerate(table):
        lefts = np.arange(len(table)) - 0.4 + number * width
        axes.bar(lefts, table[column], width, align="edge", label=column)
    axes.set_xticks(range(len(table)), map(literal, table.index))
    figure.legend(loc="outside right upper")
    return figure
