"""Recordings that are a stretch or a channel of a file: their audio, and their times."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import MOST_TRACKS, SAMPLE_RATE, Audio, Floats, Samples
from slid_batch.corpus.content import listed_size, read_listed
from slid_batch.corpus.recordings import STRETCH, extension_of, locate
from slid_batch.errors import DecodeError
from slid_batch.storage import Location

# Manifests round a whole file's duration, and decoders disagree about it by a few frames.
_ROUNDING_SECONDS = 0.1
_OVERRUN_SECONDS = 0.5
_SLOWEST_BYTES_PER_SECOND = 50_000  # Read or decoded.

Allowance = Callable[[float, Literal["hang", "stall"], Location], None]


class Decoder(ExitStack):
    """Keeps the last file open, so that neighbours in one file share one decoding.

    Before each step, `allow` is given the most seconds that it may take, whether taking longer
    means a hang or stalled storage, and the file.
    """

    def __init__(
        self, corpus: Location, scratch: str | None, allow: Allowance = lambda *_: None
    ) -> None:
        super().__init__()
        self._corpus, self._scratch, self._allow = corpus, scratch, allow
        self.digest: str | None = None
        self._last: tuple[object, Audio | Exception] | None = None

    def whole_file(self, row: Mapping[str, Any], *, with_tracks: bool) -> Audio:
        """Return the file of a row of the corpus. It can be read until the next call."""
        # Another stretch of this file may name a channel, and must not need a second decoding.
        with_tracks |= any(row[name] is not None for name in ("offset", "channel"))
        key = row["location"], with_tracks
        if self._last is None or self._last[0] != key:
            self._last = None
            self.close()
            try:
                self._last = key, self._decode(row, with_tracks)
            except Exception as error:
                self._last = key, error
        if isinstance(outcome := self._last[1], Exception):
            raise outcome
        return outcome

    def recording(self, row: dict[str, Any], *, with_tracks: bool) -> Audio:
        """Return the audio of a row of the corpus, and describe it and its file in the row."""
        try:
            whole = self.whole_file(row, with_tracks=with_tracks)
        finally:
            row["digest"] = self.digest
        row |= {"sample_rate": whole.sample_rate, "channels": whole.channels}
        row["file_duration"] = whole.duration
        audio = stretch_of(whole, *(row[name] for name in STRETCH))
        row["duration"] = audio.duration
        return audio

    def _decode(self, row: Mapping[str, Any], with_tracks: bool) -> Audio:
        from slid_batch.audio.decode import decode  # The client needs no codecs.

        source, size = locate(self._corpus, row["location"]), listed_size(row)
        seconds, self.digest = size / _SLOWEST_BYTES_PER_SECOND, None
        self._allow(seconds, "hang" if source.is_local else "stall", source)
        with read_listed(source, size, self._scratch) as (file, self.digest):
            self._allow(seconds, "hang", source)
            extension = extension_of(source.path)
            return self.enter_context(
                decode(file, extension=extension, scratch=self._scratch, with_tracks=with_tracks)
            )


@dataclass(frozen=True)
class _Window:
    samples: Samples
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, window: slice, /) -> Floats:
        start, stop, step = window.indices(len(self))
        return self.samples[self.start + start : self.start + stop : step]


def stretch_of(
    whole: Audio, offset: float | None, duration: float | None, channel: int | None
) -> Audio:
    start, stop, damage = round((offset or 0) * SAMPLE_RATE), len(whole.samples), whole.damage
    if start and start >= stop:
        raise DecodeError(f"it starts at {offset:g} s, and its file ends at {whole.duration:.2f} s")
    if duration is not None:
        overrun = (offset or 0) + duration - whole.duration
        if offset is not None or overrun < -_ROUNDING_SECONDS:
            stop = min(stop, start + round(duration * SAMPLE_RATE))
        if overrun > _OVERRUN_SECONDS:
            short = f"its file ends {overrun:.2f} s before the listed end"
            damage = "; ".join(filter(None, (damage, short)))

    def part(samples: Samples) -> Samples:
        return samples if stop - start == len(samples) else _Window(samples, start, stop)

    if channel is None:
        tracks = tuple(map(part, whole.tracks))
        return Audio(part(whole.samples), whole.sample_rate, whole.channels, damage, tracks)
    if channel >= whole.channels:
        raise DecodeError(
            f"there is no channel {channel}: the file has {whole.channels}, counted from 0"
        )
    if whole.channels > MOST_TRACKS:
        raise DecodeError(f"it has {whole.channels} channels; up to {MOST_TRACKS} can be split")
    track = whole.tracks[channel] if whole.tracks else whole.samples
    return Audio(part(track), whole.sample_rate, 1, damage, channel=channel)


def shift_times(
    rows: pa.Table, recordings: pa.Table, *, into: Literal["file", "recording"]
) -> pa.Table:
    """Convert `start` and `end`: stages count from a recording's start, tables from its file's."""
    if all(recordings[name].null_count == len(recordings) for name in ("offset", "channel")):
        return rows
    owners = pc.index_in(rows["recording_id"], recordings["recording_id"])
    origins = np.rint(recordings["offset"].take(owners).fill_null(0).to_numpy() * SAMPLE_RATE)
    origins *= 1 if into == "file" else -1
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name in columns.keys() & {"start", "end"}:
        # In whole samples, so that there and back is exact.
        times = columns[name].to_numpy()
        shifted = (np.rint(times * SAMPLE_RATE) + origins) / SAMPLE_RATE
        columns[name] = np.where(origins == 0, times, shifted)
    if "channel" in columns:
        columns["channel"] = pc.coalesce(rows["channel"], recordings["channel"].take(owners))
    return pa.table(columns, schema=rows.schema)
