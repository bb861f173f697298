"""One voice embedding for each recording, by which training groups those without a speaker."""

from functools import partial
from typing import Any

import pyarrow as pa

from slid_batch.diarization.models import embedder_version
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table
from slid_batch.stages.rows import KEYS

VOICES = Table("voices", pa.schema([*KEYS, ("embedding", pa.list_(pa.float32()))]))


class VoiceStage(Stage):
    name = "voice"
    tables = (VOICES,)
    cpu_seconds_per_hour = 10.0
    modules = ("slid_batch.diarization.embedders",)

    def identity(self) -> dict[str, Any]:
        return {"version": 1, "embedder": embedder_version()}

    def load(self) -> Processor:
        from slid_batch.diarization.embedders import embed_voice, load_embedder

        embed = partial(embed_voice, embedder=load_embedder())

        def process(given: Given) -> Result:
            rows = {VOICES.folder: {"embedding": embed(given.audio.samples)[None]}}
            return Result(used_seconds=given.audio.duration, rows=rows)

        return process
