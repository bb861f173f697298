"""From a file's bytes to mono samples at 16 kHz: read, repair, downmix, resample, collect."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from typing import BinaryIO

import numpy as np

from slid_batch.audio.blocks import Block, Damage, to_floats
from slid_batch.audio.downmix import Downmix
from slid_batch.audio.limits import within_limits
from slid_batch.audio.readers import read_blocks
from slid_batch.audio.resample import resample
from slid_batch.audio.samples import MOST_TRACKS, SAMPLE_RATE, Audio, Floats, Samples
from slid_batch.audio.source import Source
from slid_batch.audio.spool import Track, collect
from slid_batch.errors import DecodeError


@contextmanager
def decode(
    file: BinaryIO,
    *,
    extension: str = "",
    scratch: str | None = None,
    with_tracks: bool = False,
    at_least: float = math.inf,
) -> Iterator[Audio]:
    """Decode a seekable file. The samples can be read until the context ends.

    The content decides the format; `extension` matters only for headerless telephone audio.
    Long audio is kept in a temporary file under `scratch`. If the rate or the channels change
    on the way, the result names the first. Decoding stops soon after `at_least` seconds.

    Raises DecodeError if the content is not audio, or is past a limit. Errors of `file` and of
    the scratch disk come out as they are.
    """
    damage, source = Damage(), Source(file)
    with closing(read_blocks(source, extension, damage)) as unchecked:
        blocks = within_limits(unchecked, source.size)
        first = next(blocks, None)
        if first is None:
            raise DecodeError("the file ends inside its header")
        channels = len(first.channels)
        count = channels if with_tracks and 1 < channels <= MOST_TRACKS else 0
        resampled = resample(_mixed(chain([first], blocks), count, damage))
        with collect(_until(resampled, at_least * SAMPLE_RATE), scratch) as rows:
            harm = damage.summary()
            if harm and len(rows) == 0:
                raise DecodeError(f"no audio is left: {harm}")
            columns: Sequence[Samples] = (
                [Track(rows, column) for column in range(count + 1)] if count else [rows]
            )
            yield Audio(columns[0], first.rate, channels, harm, tuple(columns[1:]))


def _until(blocks: Iterable[Floats], samples: float) -> Iterator[Floats]:
    for block in blocks:
        yield block
        if (samples := samples - len(block)) <= 0:
            return


def _mixed(blocks: Iterable[Block], tracks: int, damage: Damage) -> Iterator[tuple[Floats, int]]:
    """Yield the downmix and its rate. With `tracks`, each channel follows it as a column."""
    downmix = Downmix()
    for raw, rate in blocks:
        channels = [to_floats(channel, damage) for channel in raw]
        mix = downmix(channels, rate)
        if tracks:
            own = channels if len(channels) == tracks else [mix] * tracks
            mix = np.column_stack([mix, *own])
        yield mix, rate
