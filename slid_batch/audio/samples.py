"""The one form that audio takes after decoding: mono float32 at 16 kHz."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
MOST_TRACKS = 8

Floats = NDArray[np.float32]


class Samples(Protocol):
    """An array, or long audio on disk. Read it in windows: `samples[start:end]`."""

    def __len__(self) -> int: ...

    def __getitem__(self, window: slice, /) -> Floats: ...


@dataclass(frozen=True)
class Audio:
    """A decoded recording. `sample_rate` and `channels` describe the file, not `samples`."""

    samples: Samples
    sample_rate: int
    channels: int
    damage: str | None = None
    """What was lost or repaired, if anything."""
    tracks: tuple[Samples, ...] = ()
    """Each channel by itself, if that was asked for and there are from 2 to `MOST_TRACKS`."""
    channel: int | None = None
    """Which of a file's channels this is, if a manifest named one. `channels` is then 1."""

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    def track(self, channel: int | None) -> Samples:
        """Return a channel as recorded. None is the downmix, and a mono file has no tracks."""
        return self.samples if channel is None or self.channels == 1 else self.tracks[channel]
