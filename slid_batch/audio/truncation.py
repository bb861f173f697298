"""Whether a container states more bytes than its file has. FFmpeg just stops at the end."""

from typing import Literal
from uuid import UUID

from slid_batch.audio.source import Source

MATROSKA = b"\x1a\x45\xdf\xa3"
ASF = UUID("75B22630-668E-11CF-A6D9-00AA0062CE6C").bytes_le
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_FILE_PROPERTIES = UUID("8CABDCA1-A947-11CF-8EE4-00C00C205365").bytes_le
_MP4_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"sidx")


def is_placeholder(size: int) -> bool:
    """Whether `size` is what writers to a pipe put in a header: about 2**31, 2**32 or 2**63."""
    return 0x7EFF_0000 <= size <= 0x8000_0100 or 0xFFFF_0000 <= size < 2**32 or size >= 2**62


def is_cut_off(source: Source) -> bool:
    """Check AIFF, AU, AVI, Wave64, CAF, MP4, Matroska and ASF. Other formats pass."""
    stated = _stated_size(source)
    # A missing last byte is only a pad that the writer counted.
    return stated > source.size + 1


def _stated_size(source: Source) -> int:
    def size_at(offset: int, width: int, order: Literal["big", "little"]) -> int:
        size = int.from_bytes(source.read_at(offset, width), order)
        return 0 if is_placeholder(size) else size

    head = source.read_at(0, 4096)
    if head.startswith((b"FORM", b"RIFX")):
        return 8 + size_at(4, 4, "big")
    if head.startswith(b".snd"):
        return size_at(4, 4, "big") + size_at(8, 4, "big")
    if head.startswith(b"RIFF"):
        return 8 + size_at(4, 4, "little")
    if head.startswith(b"riff"):
        return size_at(16, 8, "little") - 7  # Wave64 pads to eight bytes.
    if head.startswith(ASF) and (at := head.find(_ASF_FILE_PROPERTIES)) > 0:
        is_broadcast = size_at(at + 88, 1, "little") & 1
        return 0 if is_broadcast else size_at(at + 40, 8, "little")
    if head.startswith(MATROSKA) and (at := head.find(_MATROSKA_SEGMENT)) > 0:
        return _end_of_matroska_element(source, at + len(_MATROSKA_SEGMENT))
    if head.startswith(b"caff"):
        offset = 8
        while offset < source.size and (size := size_at(offset + 4, 8, "big")):
            if source.read_at(offset, 4) == b"data":
                return offset + 12 + size
            offset += 12 + size
        return 0
    offset = 0
    while source.read_at(offset + 4, 4) in _MP4_BOXES:
        size = size_at(offset, 4, "big")
        size = size_at(offset + 8, 8, "big") if size == 1 else size
        if size < 8:  # The box runs to the end of the file.
            break
        offset += size
    return offset


def _end_of_matroska_element(source: Source, size_offset: int) -> int:
    """The size's leading zeros give its width; all ones, as browsers write, mean unknown."""
    field = source.read_at(size_offset, 8)
    width = 9 - int.from_bytes(field[:1]).bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(field[:width]) & unknown
    return 0 if size == unknown else size_offset + width + size
