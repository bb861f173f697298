"""The curves of a model's metrics."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from slid_batch.outputs.report.charts import line_chart


class Curve(NamedTuple):
    title: str
    chart: dict[str, Any] | None
    x_name: str
    is_share: bool = False
    has_diagonal: bool = False


def curves_of(metrics: Mapping[str, Any]) -> Iterator[Curve]:
    trials = [(number, t["accuracy"]) for number, t in enumerate(metrics.get("trials") or (), 1)]
    if len(trials) > 1:
        yield Curve("Tuning", line_chart({"accuracy": trials}, top=1, x_step=1), "setting", True)
