"""What every reader produces: blocks of samples, and notes on what was lost."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import Floats

# Full scale is 1, but some programs write floats on the scale of 16-bit integers.
LARGEST_SAMPLE = 65_536.0


class Block(NamedTuple):
    """An array of samples for each channel, in the type that the codec gives. May be empty."""

    channels: list[NDArray[Any]]
    rate: int

    @classmethod
    def interleaved(cls, samples: NDArray[Any], *, channels: int, rate: int) -> Self:
        return cls([samples[index::channels] for index in range(channels)], rate)

    @classmethod
    def silent(cls, length: int, *, channels: int, rate: int) -> Self:
        return cls([np.zeros(length, np.float32)] * channels, rate)


class Damage:
    """The kinds of harm met in one file, each noted once."""

    CUT_OFF = "the file is cut off"
    UNDECODABLE = "part of the audio could not be decoded"
    INVALID_SAMPLES = "invalid samples were replaced by silence"

    def __init__(self) -> None:
        self._notes: list[str] = []

    def note(self, harm: str) -> None:
        if harm not in self._notes:
            self._notes.append(harm)

    def summary(self) -> str | None:
        return "; ".join(self._notes) or None


def silence(length: int, *, channels: int, rate: int) -> Iterator[Block]:
    """Yield `length` samples of silence, a second at a time."""
    for start in range(0, length, rate):
        yield Block.silent(min(rate, length - start), channels=channels, rate=rate)


def to_floats(samples: NDArray[Any], damage: Damage) -> Floats:
    """Return one channel as finite, contiguous float32 with a full scale of 1."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            return _repair(np.ascontiguousarray(samples, dtype=np.float32), damage)
    floats = samples.astype(np.float32)
    floats *= 2.0 ** (1 - 8 * samples.itemsize)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats


def _repair(samples: Floats, damage: Damage) -> Floats:
    # The sum of squares clears nearly every block in one pass. NaN fails every comparison.
    if samples.dot(samples) <= LARGEST_SAMPLE**2:
        return samples
    valid = np.abs(samples) <= LARGEST_SAMPLE
    if not valid.all():
        damage.note(Damage.INVALID_SAMPLES)
    return np.where(valid, samples, np.float32(0))
