"""Clipping and signal-to-noise ratio as a stage, for exports to filter by; and where to cut."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table
from slid_batch.stages.rows import KEYS, TIMES, columns_of, stack, times_of
from slid_batch.stages.speech import SpeechStage, all_speech, speech_by_channel

QUALITY = Table("quality", pa.schema([*KEYS, ("clipping", pa.float64()), ("snr_db", pa.float64())]))
LULLS = Table(".slid/lulls", pa.schema([*KEYS, *TIMES]))


class QualityStage(Stage):
    name = "quality"
    tables = (QUALITY, LULLS)
    cpu_seconds_per_hour = 1.0
    modules = ("slid_batch.speech.quality",)

    def __init__(self, settings: JobSections) -> None:
        self._speech = SpeechStage(settings)
        self.needs, self.wants_tracks = (self._speech,), self._speech.wants_tracks

    def identity(self) -> dict[str, Any]:
        return {"version": 1, "speech": self._speech.fingerprint}

    def load(self) -> Processor:
        return _measure


def _measure(given: Given) -> Result:
    from slid_batch.speech.quality import measure_quality

    detected, audio = given.results["speech"], given.audio
    if not detected.rows:
        return detected
    anyone, rows, lulls = all_speech(detected.rows), [], []
    for channel, speech in speech_by_channel(detected.rows).items():
        quality = measure_quality(audio.track(channel), speech, others=anyone)
        rows.append({"channel": channel, "clipping": quality.clipping, "snr_db": quality.snr_db})
        lulls.append({"channel": channel, **times_of(quality.lulls)})
    return replace(detected, rows={QUALITY.folder: columns_of(rows), LULLS.folder: stack(lulls)})
