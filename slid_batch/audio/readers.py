"""Picks the one reader for a file, by its content."""

import codecs
from collections.abc import Generator, Iterator

from slid_batch.audio.blocks import Block, Damage
from slid_batch.audio.feeds import PieceFeed, SeekableFeed
from slid_batch.audio.formats import HEADERLESS, normalise
from slid_batch.audio.limits import check_stated_length
from slid_batch.audio.mp3_frames import starts_stream
from slid_batch.audio.ogg import OGG, empty_opus, links
from slid_batch.audio.source import Source
from slid_batch.audio.tags import hide_trailing_tags, start_of_audio
from slid_batch.audio.truncation import ASF, MATROSKA, is_cut_off
from slid_batch.audio.wav import Wav, parse_wav, read_wav
from slid_batch.errors import DecodeError

# FFmpeg's probe finds formats in headerless audio by chance, so only a signature overrules the
# extension of such a file.
_SIGNATURES = (
    *(b"RIFF", b"RIFX", b"riff", b"FORM", b".snd", b"caff", b"fLaC", b"wvpk", b"ID3"),
    *(b"NIST_1A", b"#!AMR", b"#!iLBC", OGG, MATROSKA, ASF),
)
_WAV_PACKET_BYTES = 1 << 16


def read_blocks(source: Source, extension: str, damage: Damage) -> Generator[Block, None, None]:
    """Yield the file's audio. One empty block stands for a valid header without samples."""
    if source.size == 0:
        raise DecodeError("the file is empty")
    wav = parse_wav(source)
    if wav and wav.cut_off:
        damage.note(Damage.CUT_OFF)
    if wav and wav.joined:
        damage.note("another WAV file is appended, and was not read")
    if wav and wav.dtype:
        yield from read_wav(source, wav)
    else:
        yield from _read_with_codec(source, wav, extension, damage)


def _read_with_codec(
    source: Source, wav: Wav | None, extension: str, damage: Damage
) -> Iterator[Block]:
    # PyAV is slow to import, and a corpus of plain WAV never needs it.
    from slid_batch.audio.ffmpeg import read_container
    from slid_batch.audio.mp3 import read_mp3

    if wav:
        source.size = wav.end
        options = {"ignore_length": "1", "max_size": str(_WAV_PACKET_BYTES)}
        yield from read_container(SeekableFeed(source), damage, demuxer="wav", **options)
        return

    head = source.read_at(0, 1024)
    has_signature = head.startswith(_SIGNATURES) or head[4:8] == b"ftyp"
    if not has_signature:
        _refuse_text(head)
    start = start_of_audio(source)
    is_mp3 = starts_stream(source, start)
    if not is_mp3 and is_cut_off(source):
        damage.note(Damage.CUT_OFF)
    hide_trailing_tags(source)

    if is_mp3:
        yield from read_mp3(source, start, damage)
    elif head.startswith(OGG) and (empty := empty_opus(source, damage)):
        yield empty
    elif head.startswith(OGG):
        for number, pages in enumerate(links(source, damage)):
            try:
                yield from read_container(PieceFeed(pages), damage, demuxer="ogg")
            except DecodeError:
                if number == 0:
                    raise
                damage.note(Damage.UNDECODABLE)
    elif not has_signature and (raw := HEADERLESS.get(normalise(extension))):
        check_stated_length(source.size / raw.bytes_per_second)
        options = {"sample_rate": str(raw.sample_rate)} if raw.sample_rate else {}
        yield from read_container(SeekableFeed(source), damage, demuxer=raw.demuxer, **options)
    else:
        # FFmpeg's probe passes over an AU file whose header states no samples.
        demuxer = "au" if head.startswith(b".snd") else None
        yield from read_container(SeekableFeed(source), damage, demuxer=demuxer)


def _refuse_text(head: bytes) -> None:
    try:
        # Incremental, because `head` may end inside a character.
        words = codecs.getincrementaldecoder("utf-8-sig")().decode(head).split()
    except UnicodeDecodeError:
        return
    # Headerless silence can be one printable byte repeated.
    if words and "".join(words).isprintable() and len(set(head)) > 8:
        kind = "a web page or XML" if words[0].startswith("<") else "text"
        raise DecodeError(f"the file is {kind}, not audio")
