"""What all feature sets share: trimming, slicing, and the table's first columns."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.audio.slicing import slice_bounds, trim_bounds
from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Columns, Given, Processor, Result, Stage, Table
from slid_batch.training.card import steps_column

_KEYS = pa.schema(
    [
        ("recording_id", pa.string()),
        ("channel", pa.int32()),
        ("segment", pa.int32()),
        ("start", pa.float64()),
        ("end", pa.float64()),
        ("speaker", pa.string()),
        ("gender", pa.string()),
    ]
)


Extractor = Callable[[Floats], Floats]
"""From a slice's samples to its values; or to rows of them: a summary, then one for each step."""


def feature_table(name: str, columns: tuple[str, ...], *, with_steps: bool = False) -> Table:
    summaries = [(column, pa.float32()) for column in columns]
    steps = [(steps_column(column), pa.list_(pa.float32())) for column in columns if with_steps]
    schema = pa.schema([*_KEYS, *summaries, *steps])
    labels = {"speaker": "speaker", "gender": "gender"}
    return Table(f"features/{name}", schema, labels, by_language=True)


class FeatureStage(Stage):
    """A row of `columns` for each slice of the trimmed recording."""

    columns: tuple[str, ...]
    version: ClassVar[int]
    """Raise it when the values change, so that stored rows are made again."""

    def __init__(self, settings: JobSections) -> None:
        self.slicing = settings.slicing

    @classmethod
    def sections_of(cls, identity: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings that give this identity."""
        return {"slicing": identity["slicing"]}

    @abstractmethod
    def load_extractor(self) -> Extractor:
        """Set up, once for each worker."""

    def identity(self) -> dict[str, Any]:
        return {"version": self.version, "slicing": self.slicing.model_dump()}

    def load(self) -> Processor:
        return partial(self._process, self.load_extractor())

    def _process(self, extract: Extractor, given: Given) -> Result:
        audio, shortest = given.audio, self.slicing.shortest_seconds
        if audio.duration < shortest:
            return Result("too_short", f"{audio.duration:.2f} s long; a slice needs {shortest:g} s")
        loud = trim_bounds(audio.samples, top_db=self.slicing.top_db)
        if loud is None:
            return Result("no_speech", "silent throughout")
        bounds = slice_bounds(*loud, seconds=self.slicing.seconds, shortest_seconds=shortest)
        if not bounds:
            left = (loud[1] - loud[0]) / SAMPLE_RATE
            return Result("too_short", f"{left:.2f} s after trimming; a slice needs {shortest:g} s")
        rows = self.columns_of([extract(audio.samples[start:end]) for start, end in bounds])
        starts, ends = np.array(bounds).T / SAMPLE_RATE
        rows |= {"segment": np.arange(len(bounds)), "start": starts, "end": ends}
        return Result(used_seconds=ends[-1] - starts[0], rows={self.tables[0].folder: rows})

    def values_of(self, columns: Columns, *, steps: bool = False) -> Floats:
        """Return a row for each slice; or shape (slices, steps, columns), padded with NaN."""
        if steps:
            return np.stack([columns[steps_column(name)] for name in self.columns], axis=2)
        return np.column_stack([columns[name] for name in self.columns])

    def columns_of(self, slices: list[Floats]) -> dict[str, Any]:
        if slices[0].ndim == 1:
            return dict(zip(self.columns, np.array(slices).T, strict=True))
        shape = len(self.columns), len(slices), max(map(len, slices))
        values = np.full(shape, np.nan, np.float32)
        for index, rows in enumerate(slices):
            values[:, index, : len(rows)] = rows.T
        names = (*self.columns, *map(steps_column, self.columns))
        return dict(zip(names, (*values[:, :, 0], *values[:, :, 1:]), strict=True))
