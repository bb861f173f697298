"""The findings that need labels."""

from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.labels import language_name
from slid_batch.engine.store import Ledger
from slid_batch.outputs.report.charts import confusion
from slid_batch.outputs.report.clips import excerpt
from slid_batch.outputs.scores import TRAINED_WARNING, is_trained, language_scores

_MISLABELS_SHOWN, _MISLABELS_HEARD = 25, 8
_MISLABEL_SECONDS = 6.0
_FIGURES = ("count", "unanswered", "accuracy", "macro_f1", "calibration_error")


def against_labels(ledger: Ledger, verdicts: pa.Table, spans: pa.Table) -> dict[str, Any] | None:
    scores = language_scores(ledger, verdicts)
    if scores is None:
        return None
    mislabels = [asdict(each) for each in scores.mislabels[:_MISLABELS_SHOWN]]
    recordings = ledger.rows
    for rank, row in enumerate(mislabels):
        is_own = pc.field("recording_id") == row["recording_id"]
        row["excerpt"] = None
        if rank < _MISLABELS_HEARD:
            own = spans.filter(is_own & (pc.field("language") == row["identified"]))
            [entry] = recordings.filter(is_own).to_pylist()
            row["excerpt"] = excerpt(entry, pc.min(own["start"]).as_py() or 0, _MISLABEL_SECONDS)
        row |= {key: language_name(row[key]) for key in ("declared", "identified")}
    return {
        **{name: getattr(scores, name) for name in _FIGURES},
        "warning": TRAINED_WARNING if is_trained(ledger) else None,
        "unnameable": sum(scores.unnameable.values()),
        "thresholds": [asdict(each) for each in scores.thresholds],
        "calibration": [asdict(each) for each in scores.calibration],
        "confusion": confusion(scores.labels, scores.confusion_matrix),
        "mislabels": mislabels,
        "mislabel_count": len(scores.mislabels),
    }
