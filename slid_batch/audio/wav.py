"""The WAV header, which recorders often leave wrong, and plain samples read straight into NumPy.

Opening a file in a decoding library costs more than reading a short clip this way.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slid_batch.audio.blocks import Block
from slid_batch.audio.limits import check_format, check_stated_length
from slid_batch.audio.source import Source
from slid_batch.audio.truncation import is_placeholder

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_DTYPES = {
    (_PCM, 8): "u1",
    (_PCM, 16): "<i2",
    (_PCM, 32): "<i4",
    (_FLOAT, 32): "<f4",
    (_FLOAT, 64): "<f8",
}
_BLOCK_SAMPLES = 1 << 20
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MOST_PADDING = 4096


class Wav(NamedTuple):
    rate: int
    channels: int
    dtype: str | None
    """None if the samples need a codec."""
    start: int
    end: int
    """Where the samples really end, whatever the header says."""
    cut_off: bool
    joined: bool
    """Whether another WAV file follows this one."""


def parse_wav(source: Source) -> Wav | None:
    """Return where a WAV or RF64 file keeps its samples; None for any other content."""
    head = source.read_at(0, 12)
    if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:] != b"WAVE":
        return None
    fmt, large_size, offset = b"", None, 12
    while len(header := source.read_at(offset, 8)) == 8:
        name, size = struct.unpack("<4sI", header)
        offset += 8
        if name == b"fmt ":
            fmt = source.read_at(offset, min(size, 40))
        elif name == b"ds64":
            large_size = int.from_bytes(source.read_at(offset + 8, 8), "little")
        elif name == b"data" and len(fmt) >= 16:
            size = size if large_size is None else large_size
            return _describe(source, fmt, start=offset, size=size)
        elif name == b"\0\0\0\0":
            break
        offset += size + size % 2
    return None


def read_wav(source: Source, wav: Wav) -> Iterator[Block]:
    """Yield the samples of a file whose `dtype` is known."""
    dtype = np.dtype(wav.dtype)
    frame_bytes = dtype.itemsize * wav.channels
    check_stated_length((wav.end - wav.start) / frame_bytes / wav.rate)
    step = _BLOCK_SAMPLES // wav.channels * frame_bytes
    end = wav.end - (wav.end - wav.start) % frame_bytes
    for offset in range(wav.start, max(end, wav.start + 1), step):
        data = source.read_at(offset, min(step, end - offset))
        yield Block.interleaved(np.frombuffer(data, dtype), channels=wav.channels, rate=wav.rate)


def _describe(source: Source, fmt: bytes, *, start: int, size: int) -> Wav:
    codec, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", fmt)
    check_format(rate, channels)
    if codec == _EXTENSIBLE:
        codec = int.from_bytes(fmt[24:26], "little")
    packed = channels > 0 and frame_bytes * 8 == channels * bits
    dtype = _DTYPES.get((codec, bits)) if packed else None

    end = start + size
    cut_off = joined = False
    if end > source.size:
        # A missing last byte is only a pad that the writer counted.
        cut_off = end > source.size + 1 and not is_placeholder(size)
        end = source.size
    elif end < source.size:
        following = source.read_at(end, 9)
        joined = b"RIFF" in following[:5]
        unfinished = size == 0 or source.size - end > _MOST_PADDING
        if unfinished and not joined and not _is_metadata(source, end):
            end = source.size
    return Wav(rate, channels, dtype, start, end, cut_off, joined)


def _is_metadata(source: Source, offset: int) -> bool:
    """Tell a chunk or tag from samples that were written after the header was last updated."""
    for start in (offset, offset + 1):  # Writers disagree on padding odd chunks.
        header = source.read_at(start, 8)
        fits = start + 8 + int.from_bytes(header[4:], "little") <= source.size + 1
        if header.startswith((b"ID3", b"TAG", b"APETAGEX", b"LIST")) or (
            fits and _CHUNK_NAME.match(header)
        ):
            return True
    return False
