"""The `turns` table, and the stage that fills it with diarization's turns."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from slid_batch.engine.stage import Given, Processor, Result, Stage, Table
from slid_batch.stages.diarize import PLAIN_TURNS, DiarizeStage
from slid_batch.stages.identify import VERDICT
from slid_batch.stages.rows import in_time_order

TURNS = Table("turns", pa.schema([*PLAIN_TURNS.schema, *VERDICT]))


class TurnsStage(Stage):
    name = "turns"
    tables = (TURNS,)
    cpu_seconds_per_hour = 0.0
    listens = False

    def __init__(self, diarize: DiarizeStage) -> None:
        self._diarize = diarize
        self.needs = (diarize,)

    def identity(self) -> dict[str, Any]:
        return {"diarize": self._diarize.fingerprint}

    def load(self) -> Processor:
        return publish_plain


def publish_plain(given: Given) -> Result:
    plain = given.results["diarize"]
    rows = {TURNS.folder: in_time_order(plain.rows[PLAIN_TURNS.folder])} if plain.rows else {}
    return replace(plain, rows=rows)
