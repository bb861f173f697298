"""The curves of a model's metrics: whichever of them its kind and its options left."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from slid_batch.outputs.report.charts import line_chart

_LABELS_DRAWN = 6


class Curve(NamedTuple):
    title: str
    chart: dict[str, Any] | None
    x_name: str
    is_share: bool = False
    has_diagonal: bool = False


def curves_of(metrics: Mapping[str, Any]) -> Iterator[Curve]:
    if len(trials := metrics.get("trials") or ()) > 1:
        chart = _by_step({"accuracy": [trial["accuracy"] for trial in trials]}, top=1)
        yield Curve("Tuning: accuracy on the folds", chart, "setting", is_share=True)
    if learning := metrics.get("learning_curves"):
        for measure, top in (("loss", float("inf")), ("accuracy", 1)):
            sides = {side: learning[f"{side}_{measure}"] for side in ("train", "validation")}
            title = f"Learning: {measure}; epoch {learning['kept_epoch']} was kept"
            yield Curve(title, _by_step(sides, top=top), "epoch", is_share=top == 1)
    if selection := metrics.get("selection"):
        kept = f"{len(selection['selected'])} of {selection['columns']} features"
        chart = _by_step({"fitness": selection["convergence"]})
        yield Curve(f"Fitness of {selection['method']}, which kept {kept}", chart, "iteration")
    if rocs := metrics.get("roc_curves"):
        weakest = sorted(rocs, key=lambda label: metrics["per_label"][label]["roc_auc"] or 0)
        whose = f", the {_LABELS_DRAWN} weakest labels" if len(weakest) > _LABELS_DRAWN else ""
        for name, curves, x, y in (
            ("ROC", rocs, "false_positive_rate", "true_positive_rate"),
            ("Precision by recall", metrics["precision_recall_curves"], "recall", "precision"),
        ):
            series = {
                label: list(zip(curves[label][x], curves[label][y], strict=True))
                for label in weakest[:_LABELS_DRAWN]
            }
            chart = line_chart(series, square=True)
            yield Curve(name + whose, chart, x.replace("_", " "), True, has_diagonal=curves is rocs)


def _by_step(series: Mapping[str, Sequence[float]], **limits: float) -> dict[str, Any] | None:
    points = {name: list(enumerate(values, start=1)) for name, values in series.items() if values}
    return line_chart(points, square=False, x_step=1, **limits)
