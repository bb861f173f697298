"""Splits chained Ogg into its links, since FFmpeg cannot follow a change of codec or rate."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from slid_batch.audio.blocks import Block, Damage
from slid_batch.audio.source import Source

OGG = b"OggS"
_HEADER_BYTES = 27
_BEGINS_STREAM = 0x02
_SAMPLES_SO_FAR = slice(6, 14)
_SEARCH_BYTES = 1 << 16


def links(source: Source, damage: Damage) -> Iterator[Iterator[bytes]]:
    """Yield the pages of each link. The file is read once, as the pages are asked for."""
    for _, pages in groupby(_numbered_pages(source, damage), key=itemgetter(0)):
        yield (page for _, page in pages)


def empty_opus(source: Source, damage: Damage) -> Block | None:
    """Describe an Opus file that has its headers and no audio, which FFmpeg refuses to open."""
    header = source.read_at(_HEADER_BYTES + 1, 10)
    if source.size > _SEARCH_BYTES or len(header) < 10 or not header.startswith(b"OpusHead"):
        return None
    if any(any(page[_SAMPLES_SO_FAR]) for _, page in _numbered_pages(source, damage)):
        return None
    return Block.silent(0, channels=max(header[9], 1), rate=48_000)


def _numbered_pages(source: Source, damage: Damage) -> Iterator[tuple[int, bytes]]:
    offset = link = 0
    in_first_pages = True
    while header := source.read_at(offset, _HEADER_BYTES + 255):
        if not header.startswith(OGG):
            # Pages that were lost here show later, as a gap in the timestamps.
            found = source.read_at(offset, _SEARCH_BYTES).find(OGG)
            offset += found if found > 0 else _SEARCH_BYTES - len(OGG)
            continue
        segments = int.from_bytes(header[_HEADER_BYTES - 1 : _HEADER_BYTES])
        length = _HEADER_BYTES + segments + sum(header[_HEADER_BYTES : _HEADER_BYTES + segments])
        page = source.read_at(offset, length)
        if len(page) < length:
            damage.note(Damage.CUT_OFF)
            return
        begins_stream = bool(page[5] & _BEGINS_STREAM)
        link += begins_stream and not in_first_pages
        in_first_pages = begins_stream
        yield link, page
        offset += length
