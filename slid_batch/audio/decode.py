"""From a file's bytes to mono samples at 16 kHz: read, repair, downmix, resample, collect."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import BinaryIO

from slid_batch.audio.blocks import Damage, checked_rate, to_floats
from slid_batch.audio.downmix import Downmix
from slid_batch.audio.readers import read_blocks
from slid_batch.audio.resample import resample
from slid_batch.audio.samples import Audio
from slid_batch.audio.source import Source
from slid_batch.audio.spool import collect
from slid_batch.errors import DecodeError


@contextmanager
def decode(file: BinaryIO, *, extension: str = "", scratch: str | None = None) -> Iterator[Audio]:
    """Decode a seekable file. The samples can be read until the context ends.

    The content decides the format; `extension` matters only for headerless telephone audio.
    Long audio is kept in a temporary file under `scratch`. If the rate or the channels change
    on the way, the result names the first.

    Raises DecodeError if the content is not audio. Errors of `file` and of the scratch disk
    come out as they are.
    """
    damage = Damage()
    downmix = Downmix()
    with closing(read_blocks(Source(file), extension, damage)) as blocks:
        first = next(blocks, None)
        if first is None:
            raise DecodeError("the file ends inside its header")
        mono = (
            (
                downmix([to_floats(channel, damage) for channel in channels], checked_rate(rate)),
                rate,
            )
            for channels, rate in chain([first], blocks)
        )
        with collect(resample(mono), scratch) as samples:
            harm = damage.summary()
            if harm and len(samples) == 0:
                raise DecodeError(f"no audio is left: {harm}")
            yield Audio(samples, first.rate, len(first.channels), harm)
