"""Scores as plain tables, for a terminal or a log."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

from slid_batch.evaluation.metrics import Scores


def number(value: float | None, form: str = ".1%") -> str:
    """Return a cell's text: a percentage by default, and a dash for no value."""
    return "-" if value is None or math.isnan(value) else format(value, form)


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return aligned lines: the first column to the left, and the others to the right."""
    table = [[" ".join(cell.split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for width, cell in zip(widths, row, strict=True)]
        others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *others]).rstrip())
    return lines


def label_table(scores: Scores, heading: str) -> list[str]:
    rows = [
        [
            label,
            *(f"{share:.1%}" for share in (own.precision, own.recall, own.f1)),
            number(own.roc_auc, ".3f"),
            f"{own.count:,}",
        ]
        for label, own in scores.per_label.items()
    ]
    return text_table([heading, "precision", "recall", "F1", "ROC AUC", "count"], rows)


def confusion_table(scores: Scores, labels: Sequence[str]) -> list[str]:
    rows = [
        [label, *(f"{count:,}" if count else "." for count in counts)]
        for label, counts in zip(labels, scores.confusion_matrix, strict=True)
    ]
    return text_table(["taken for", *labels], rows)
