"""The metadata that taggers put before and after audio, whatever its format."""

import re

from slid_batch.audio.source import Source

ID3V2 = rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}"
ANY_TAG = re.compile(rb"\ATAG|APETAGEX|LYRICSBEGIN|" + ID3V2, re.DOTALL)
_ID3V2 = re.compile(ID3V2, re.DOTALL)
_ID3V1_BYTES = 128
_APE_FOOTER_BYTES = 32


def id3v2_length(data: bytes) -> int:
    """Return the length of the ID3v2 tag that `data` starts with, or 0."""
    if not _ID3V2.match(data):
        return 0
    body = data[6] << 21 | data[7] << 14 | data[8] << 7 | data[9]
    has_footer = data[5] & 0x10
    return 10 + body + (10 if has_footer else 0)


def start_of_audio(source: Source) -> int:
    """Return the offset that follows any leading ID3v2 tags and zeros."""
    offset = 0
    while True:
        head = source.read_at(offset, 4096)
        skipped = id3v2_length(head) or len(head) - len(head.lstrip(b"\0"))
        if not skipped:
            return offset
        offset += skipped


def hide_trailing_tags(source: Source) -> None:
    """End `source` before any ID3v1, APE and Lyrics3 tags, which decoders take for bad audio."""
    while 0 < (length := _trailing_tag_length(source)) < source.size:
        source.size -= length


def _trailing_tag_length(source: Source) -> int:
    tail = source.read_at(source.size - _ID3V1_BYTES, _ID3V1_BYTES)
    footer = tail[-_APE_FOOTER_BYTES:]
    if footer.startswith(b"APETAGEX"):
        has_header = footer[23] & 0x80
        return int.from_bytes(footer[12:16], "little") + (_APE_FOOTER_BYTES if has_header else 0)
    if tail.endswith(b"LYRICS200") and tail[-15:-9].isdigit():
        return int(tail[-15:-9]) + 15
    return _ID3V1_BYTES if tail.startswith(b"TAG") else 0
