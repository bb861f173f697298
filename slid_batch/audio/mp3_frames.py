"""Finds the frames of an MP3 file, and tells tags and joins from damage.

FFmpeg's demuxer reports both as bad packets, misses truncation, and hands over one frame at a time.
"""

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from slid_batch.audio.source import Source
from slid_batch.audio.tags import ANY_TAG, ID3V2, id3v2_length

LONGEST_FRAME = 1441
_FRAMES_TO_TRUST = 4
_SEARCH_BYTES = 1 << 16
_FRAME_OR_TAG = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|" + ID3V2, re.DOTALL)
_DECODER_DELAY = 529


class Kind(NamedTuple):
    """What consecutive Layer III frames have in common."""

    rate: int
    frame_samples: int
    frame_bytes: dict[bytes, int]
    """By the first three bytes of the header."""


def _kinds() -> Iterator[Kind]:
    mpeg1_kbits = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
    mpeg2_kbits = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
    for version, divisor, samples, kbits in (
        (0xFA, 1, 1152, mpeg1_kbits),
        (0xF2, 2, 576, mpeg2_kbits),
        (0xE2, 4, 576, mpeg2_kbits),
    ):
        for rate_index, full_rate in enumerate((44_100, 48_000, 32_000)):
            rate = full_rate // divisor
            sizes = {}
            for index, kbit in enumerate(kbits, start=1):
                for padding, private, unprotected in product((0, 1), repeat=3):
                    third = index << 4 | rate_index << 2 | padding << 1 | private
                    header = bytes([0xFF, version | unprotected, third])
                    sizes[header] = samples * kbit * 125 // rate + padding
            yield Kind(rate, samples, sizes)


_KINDS = {header: kind for kind in _kinds() for header in kind.frame_bytes}


class Contents(NamedTuple):
    """What a Xing, Info or VBRI frame says of the frames after it."""

    frames: int | None
    lead_in: int = 0
    lead_out: int = 0
    """Samples that the codec adds at each end."""


def kind_at(data: bytes, offset: int = 0) -> Kind | None:
    return _KINDS.get(data[offset : offset + 3])


def is_mono(frame: bytes) -> bool:
    return frame[3:4] >= b"\xc0"


def count_frames(data: bytes, kind: Kind, *, most: int, start: int = 0) -> tuple[int, int]:
    """Return how many whole frames follow each other from `start`, and where they end."""
    size_of, available, end = kind.frame_bytes.get, len(data), start
    for count in range(most):
        size = size_of(data[end : end + 3])
        if size is None or end + size > available:
            return count, end
        end += size
    return most, end


def starts_stream(source: Source, offset: int) -> bool:
    """Whether enough frames follow each other at `offset` to rule out chance."""
    data = source.read_at(offset, (_FRAMES_TO_TRUST + 1) * LONGEST_FRAME)
    kind = kind_at(data)
    if kind is None:
        return False
    count, end = count_frames(data, kind, most=_FRAMES_TO_TRUST)
    return count == _FRAMES_TO_TRUST or end == len(data)


def next_stream(source: Source, offset: int) -> tuple[int, bool]:
    """Return where frames go on, or else the file's size, and whether a tag lay on the way."""
    tagged = False
    while data := source.read_at(offset, _SEARCH_BYTES):
        # Windows overlap, so that no header is split between two.
        step = len(data) if len(data) < _SEARCH_BYTES else len(data) - 16
        for match in _FRAME_OR_TAG.finditer(data):
            at = match.start()
            if tag_length := id3v2_length(match[0]):
                tagged, step = True, at + tag_length
                break
            if kind_at(data, at) and starts_stream(source, offset + at):
                return offset + at, tagged or bool(ANY_TAG.search(data, 0, at))
        tagged = tagged or bool(ANY_TAG.search(data))
        offset += step
    return source.size, tagged


def parse_contents(frame: bytes, kind: Kind) -> Contents | None:
    """Read the frame that encoders put first in place of audio. None if `frame` is audio."""
    if frame[36:40] == b"VBRI":
        return Contents(int.from_bytes(frame[50:54]) or None)
    mono = is_mono(frame)
    side_information = (17 if mono else 32) if kind.frame_samples == 1152 else (9 if mono else 17)
    xing = frame[4 + side_information :]
    if not xing.startswith((b"Xing", b"Info")):
        return None
    flags = int.from_bytes(xing[4:8])
    frames = int.from_bytes(xing[8:12]) if flags & 1 else 0
    fields = sum(size for bit, size in enumerate((4, 4, 100, 4)) if flags >> bit & 1)
    encoder = xing[8 + fields :]
    if not encoder.startswith((b"LAME", b"Lavf", b"Lavc")):
        return Contents(frames or None)
    delay, padding = divmod(int.from_bytes(encoder[21:24]), 1 << 12)
    return Contents(frames or None, delay + _DECODER_DELAY, max(padding - _DECODER_DELAY, 0))
