"""What the engine asks of a stage, and what a stage gives back."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from slid_batch.audio.samples import Audio
from slid_batch.pretrained import Pretrained

Status = Literal["deferred", "failed", "too_short", "no_speech", "damaged", "ok"]

Columns = Mapping[str, Any]
"""Rows of one recording by column: NumPy arrays or lists of one length.

A list of floats in each row is a 2-D array, in which NaN pads the shorter rows.
"""


@dataclass(frozen=True)
class Table:
    """A folder of Parquet parts in OUT.

    The engine fills in `recording_id`, `channel` and the columns in `labels`, each from the
    recording's label of the given name. That is how a changed label decodes nothing.
    """

    folder: str
    schema: pa.Schema
    labels: Mapping[str, str] = field(default_factory=dict)
    by_language: bool = False


@dataclass(frozen=True)
class Result:
    """A stage's answer for one recording, with its rows by table folder."""

    status: Status = "ok"
    reason: str | None = None
    used_seconds: float = 0.0
    rows: Mapping[str, Columns] = field(default_factory=dict)


@dataclass(frozen=True)
class Given:
    """What a stage works from: the results of the stages that it needs, by name, and the audio."""

    results: Mapping[str, Result]
    decoded: Audio | None = None

    @property
    def audio(self) -> Audio:
        assert self.decoded is not None, "only a stage that listens is given audio"
        return self.decoded


Processor = Callable[[Given], Result]


class Stage(ABC):
    """Work on one recording. Instances go to the workers, so they hold settings and no model."""

    name: str
    tables: tuple[Table, ...]
    cpu_seconds_per_hour: float
    """A rough cost, for cutting shards."""
    modules: tuple[str, ...] = ()
    """What `load` imports, for local workers to import once between them."""
    worker_memory: int = 2**30
    needs: tuple[Stage, ...] = ()
    """Their results are computed first, or read from OUT. If one failed, so does this stage."""
    models: tuple[Pretrained, ...] = ()
    listens: bool = True
    """False if the results of `needs` are enough, so that nothing need be decoded."""
    wants_tracks: bool = False

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return all that decides the rows, as JSON values. A change redoes the stage.

        That includes the fingerprints of `needs`.
        """

    @abstractmethod
    def load(self) -> Processor:
        """Set up, once for each worker. The result may be called from several threads."""

    @property
    def fingerprint(self) -> str:
        """Stored rows are current if their fingerprint begins with this."""
        return fingerprint_of(self.identity())


def with_needs(stages: Iterable[Stage]) -> list[Stage]:
    """Return each of `stages` once, after all that it needs."""
    ordered = (each for stage in stages for each in (*with_needs(stage.needs), stage))
    return list({stage.name: stage for stage in ordered}.values())


def fingerprint_of(identity: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
