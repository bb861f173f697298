"""Numbers as the templates draw them: axes, lines and matrices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_MOST_POINTS = 120
_MOST_LABELS, _MOST_STRAYS = 30, 5
_TICKS = 4


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def over(
        cls, values: Sequence[float], *, most: float = math.inf, least_step: float = 0
    ) -> "Axis":
        """Cover the values with round ticks, none above `most`."""
        low, high = min(values), max(values)
        if high - low < 1e-9:
            low, high = (low - 0.1, high) if high >= most else (low, high + (abs(high) or 1))
        rough = max((high - low) / _TICKS, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough * 0.999)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        return cls([round(count * step, 12) for count in range(first, last + 1)])

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def line_chart(
    series: Mapping[str, Sequence[Sequence[float | None]]],
    *,
    square: bool = False,
    top: float = math.inf,
    x_step: float = 0,
) -> dict[str, Any] | None:
    """Return axes, and each series' points as shares of them. `square` is from 0 to 1 both ways."""
    lines = {
        name: [(x, y) for x, y in points if x is not None and y is not None]
        for name, points in series.items()
    }
    everything = [point for points in lines.values() for point in points]
    if not everything:
        return None
    xs, ys = ((0, 1), (0, 1)) if square else zip(*everything, strict=True)
    x, y = Axis.over(xs, least_step=x_step), Axis.over(ys, most=top)
    if square:
        x = y = Axis([0, 0.25, 0.5, 0.75, 1])
    placed = {
        name: [(x.share(a), y.share(b)) for a, b in _thinned(points)]
        for name, points in lines.items()
    }
    return {"x": x, "y": y, "lines": placed}


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    step = math.ceil(len(points) / _MOST_POINTS) or 1
    return points if step == 1 else [*points[:-1:step], points[-1]]


def confusion(labels: Sequence[str], matrix: Sequence[Sequence[int]]) -> dict[str, Any]:
    """Keep the commonest true labels and other answers. The rest of the answers share a column."""
    totals = [sum(row) for row in matrix]
    true = sorted((at for at, total in enumerate(totals) if total), key=lambda at: -totals[at])
    shown = sorted(true[:_MOST_LABELS])
    calls = {
        at: sum(matrix[row][at] for row in shown) for at in range(len(labels)) if at not in shown
    }
    strays = sorted(filter(calls.__getitem__, calls), key=lambda at: -calls[at])
    answers = [*shown, *strays[:_MOST_STRAYS]]
    rows = [[matrix[row][column] for column in answers] for row in shown]
    columns = [labels[at] for at in answers]
    if len(strays) > _MOST_STRAYS:
        rows = [[*row, totals[at] - sum(row)] for at, row in zip(shown, rows, strict=True)]
        columns.append("other")
    hidden = len(true) - len(shown)
    return {"rows": columns[: len(shown)], "columns": columns, "counts": rows, "hidden": hidden}
