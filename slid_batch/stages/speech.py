"""Speech detection as a stage, which identification and diarization both need."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Columns, Given, Processor, Result, Stage, Table
from slid_batch.speech.runs import Ranges, bridge, length_of
from slid_batch.speech.segmenter import MODEL, Segmenter
from slid_batch.stages.rows import KEYS, TIMES, ranges_of, stack, times_of

if TYPE_CHECKING:
    from slid_batch.speech.detection import Speech

SPEECH = Table("speech", pa.schema([*KEYS, *TIMES]))
_WINDOWS = Table(
    ".slid/speech_windows", pa.schema([*KEYS, ("first_frame", pa.int64()), ("voices", pa.binary())])
)
NO_SPEECH = Result("no_speech", "no speech was detected")
SHORTEST_SECONDS = 1.0
_LEAST_SPEECH_SECONDS = 0.5


class SpeechStage(Stage):
    name = "speech"
    tables = (SPEECH, _WINDOWS)
    cpu_seconds_per_hour = 20.0
    modules = ("slid_batch.speech.detection", "slid_batch.speech.parties")
    models = (MODEL,)

    def __init__(self, settings: JobSections) -> None:
        self._channels = settings.speech.channels
        self.wants_tracks = self._channels != "mix"

    def identity(self) -> dict[str, Any]:
        return {"version": 1, "model": MODEL.version, "channels": self._channels}

    def load(self) -> Processor:
        return partial(self._process, Segmenter(*MODEL.fetch()))

    def _process(self, segmenter: Segmenter, given: Given) -> Result:
        from slid_batch.speech.detection import detect_speech
        from slid_batch.speech.parties import parties_of

        if given.audio.duration < SHORTEST_SECONDS:
            return too_short(given.audio.duration)
        found = {
            channel: speech
            for channel, samples in parties_of(given.audio, self._channels).items()
            if length_of((speech := detect_speech(samples, segmenter)).ranges)
            >= _LEAST_SPEECH_SECONDS * SAMPLE_RATE
        }
        if not found:
            return NO_SPEECH
        ranges = [{"channel": c, **times_of(speech.ranges)} for c, speech in found.items()]
        windows = [(c, first, bits.tobytes()) for c, s in found.items() for first, bits in s.voices]
        rows = {
            SPEECH.folder: stack(ranges),
            _WINDOWS.folder: dict(
                zip(("channel", "first_frame", "voices"), zip(*windows, strict=True), strict=True)
            ),
        }
        return Result(used_seconds=length_of(all_speech(rows)) / SAMPLE_RATE, rows=rows)


def too_short(duration: float) -> Result:
    return Result("too_short", f"{duration:.2f} s long; speech needs {SHORTEST_SECONDS:g} s")


def all_speech(rows: Mapping[str, Columns]) -> Ranges:
    """Return where anyone speaks, on any channel."""
    return bridge(ranges_of(rows[SPEECH.folder]), gap=0)


def speech_by_channel(rows: Mapping[str, Columns]) -> dict[int | None, Ranges]:
    ranges, channels = ranges_of(rows[SPEECH.folder]), rows[SPEECH.folder]["channel"]
    return {own: ranges[np.array(channels, object) == own] for own in dict.fromkeys(channels)}


def speech_on(rows: Mapping[str, Columns], channel: int | None) -> Speech:
    from slid_batch.speech.detection import Speech

    windows = rows[_WINDOWS.folder]
    listed = zip(windows["channel"], windows["first_frame"], windows["voices"], strict=True)
    return Speech(
        speech_by_channel(rows).get(channel, np.empty((0, 2), np.int64)),
        [(first, np.frombuffer(bits, np.uint8)) for own, first, bits in listed if own == channel],
    )
