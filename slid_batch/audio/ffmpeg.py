"""Reads any container and codec that FFmpeg knows, through PyAV."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from slid_batch.audio.blocks import Block, Damage, silence
from slid_batch.audio.feeds import Feed
from slid_batch.audio.limits import check_format, check_stated_length
from slid_batch.audio.regroup import Regrouper
from slid_batch.audio.tags import ANY_TAG
from slid_batch.audio.timeline import Timeline
from slid_batch.errors import DecodeError

_NAMES_OTHER_FILES = {
    *("concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sdp"),
    *("avisynth", "vapoursynth", "vobsub", "webm_dash_manifest"),
}
_CONFINEMENT = {
    "format_whitelist": ",".join(sorted(av.formats_available - _NAMES_OTHER_FILES)),
    "protocol_whitelist": "none",
}
# PyAV 19 takes tags that are not UTF-8 unasked, and has dropped this option.
_ANY_TAG_ENCODING: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# For most other formats, FFmpeg's duration is a guess from the bit rate.
_STATES_SAMPLE_COUNT = {"flac", "nistsphere", "ape", "tak", "tta", "wv"}
_GAP_MEANS_LOSS = {"flac", "ogg", "wv"}
# Here a gap may be a pause that the recorder left out on purpose. In the remaining formats the
# timestamps are rough, or made up by FFmpeg from the first sample rate.
_HAS_TIMESTAMPS = {*_GAP_MEANS_LOSS, "matroska", "mov", "mpeg", "mpegts", "flv", "nut"}
# The first frame type that stands for a pause, which FFmpeg's decoders refuse.
_FIRST_PAUSE_TYPE = {"amr_nb": 8, "amr_wb": 9}
_AMR_FRAMES_PER_SECOND = 50
_BLOCK_SECONDS = 4.0
_MOST_BLOCK_SAMPLES = 1 << 22
_MOST_READ_ERRORS_IN_A_ROW = 100


def read_container(
    feed: Feed, damage: Damage, *, demuxer: str | None = None, **options: str
) -> Iterator[Block]:
    """Yield the main audio stream. Without `demuxer`, FFmpeg tells the format by the content."""
    try:
        with av.open(
            feed,
            "r",
            format=demuxer,
            container_options=_CONFINEMENT | options,
            **_ANY_TAG_ENCODING,
        ) as container:
            yield from _read_stream(container, _main_stream(container), damage)
    except av.FFmpegError as error:  # Some are OSErrors by class, yet all concern the content.
        reason = damage.summary() or "not a known audio format, or its header is broken"
        raise DecodeError(f"{reason} ({error.strerror})") from error
    finally:
        feed.raise_fault()


def _main_stream(container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise DecodeError("the file has no audio stream")
    decodable = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not decodable:
        raise DecodeError("the audio codec is not supported")
    best = container.streams.best("audio")
    main = best if best is not None and best in decodable else decodable[0]
    for stream in container.streams:
        if stream is not main:
            stream.discard = Discard.all
    main.codec_context.thread_count = 1
    if main.codec_context.name == "flac":
        main.codec_context.options = {"err_detect": "crccheck+explode"}
    return main


def _read_stream(
    container: InputContainer, stream: av.AudioStream, damage: Damage
) -> Iterator[Block]:
    name = container.format.name.partition(",")[0]
    tick = float(stream.time_base or 0)
    stated_seconds = (stream.duration or 0) * tick if name in _STATES_SAMPLE_COUNT else 0
    codec = stream.codec_context
    if codec.sample_rate:  # Some codecs tell it only with their first frame.
        check_format(codec.sample_rate, codec.channels)
    check_stated_length(stated_seconds or _rough_seconds(container, stream, name))
    block_seconds = min(
        _BLOCK_SECONDS, _MOST_BLOCK_SAMPLES / (codec.sample_rate * codec.channels or 1)
    )
    timeline = Timeline()
    regrouper = Regrouper()
    total = taken = 0.0
    for frame, after_loss in _frames(container, stream, damage):
        rate = frame.sample_rate
        seconds = frame.samples / rate
        pts = frame.pts
        start = None if pts is None else pts * tick
        gap = timeline.advance(start, seconds, exact=after_loss or name == "flac")
        if gap and (after_loss or name in _HAS_TIMESTAMPS):
            if name in _GAP_MEANS_LOSS:
                damage.note(Damage.UNDECODABLE)
            total += gap
            yield from regrouper.take()
            yield from silence(round(gap * rate), channels=frame.layout.nb_channels, rate=rate)
        regrouper.add(frame)
        total += seconds
        if total - taken >= block_seconds:
            yield from regrouper.take()
            taken = total
    yield from regrouper.take()
    if total < stated_seconds - 0.01:
        damage.note(Damage.CUT_OFF)
    if not total:
        yield Block.silent(0, channels=max(codec.channels, 1), rate=codec.sample_rate)


def _rough_seconds(container: InputContainer, stream: av.AudioStream, name: str) -> float:
    """Return about the length that the file states, or 0 where FFmpeg could only guess."""
    codec = stream.codec_context
    # A capture of a live stream counts its duration from the start of the broadcast.
    if name == "mov":
        return ((stream.duration or 0) - (stream.start_time or 0)) * float(stream.time_base or 0)
    if name == "matroska":
        return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
    if codec.name.startswith("pcm_") and codec.bit_rate and len(container.streams) == 1:
        return 8 * (container.size or 0) / codec.bit_rate
    return 0


def _frames(
    container: InputContainer, stream: av.AudioStream, damage: Damage
) -> Iterator[tuple[av.AudioFrame, bool]]:
    """Yield each frame that decodes, and whether a packet just before it did not."""
    decode = stream.codec_context.decode
    after_loss = False
    for packet in _packets(container, stream, damage):
        try:
            frames = decode(packet)
        except av.FFmpegError:
            data = b"" if packet is None else bytes(packet)
            frames = _amr_pause(data, stream.codec_context)
            # Demuxers of bare streams pass on the tags between joined files as packets.
            if data and not frames and not ANY_TAG.search(data):
                damage.note(Damage.UNDECODABLE)
                after_loss = True
        for frame in frames:
            if frame.sample_rate:
                yield frame, after_loss
                after_loss = False


def _amr_pause(packet: bytes, codec: av.AudioCodecContext) -> list[av.AudioFrame]:
    """Return the silence that a phone's AMR packet stands for, if it does."""
    first_pause_type = _FIRST_PAUSE_TYPE.get(codec.codec.canonical_name)
    if first_pause_type is None or not packet or packet[0] >> 3 & 0xF < first_pause_type:
        return []
    zeros = np.zeros((1, codec.sample_rate // _AMR_FRAMES_PER_SECOND), np.float32)
    frame = av.AudioFrame.from_ndarray(zeros, format="fltp", layout="mono")
    frame.sample_rate = codec.sample_rate
    return [frame]


def _packets(
    container: InputContainer, stream: av.AudioStream, damage: Damage
) -> Iterator["av.Packet[av.AudioStream] | None"]:
    """Yield the packets that can be read, then None to flush the codec."""
    errors = 0
    while errors < _MOST_READ_ERRORS_IN_A_ROW:
        try:
            for packet in container.demux(stream):
                if packet.size:  # An empty packet would end the codec's stream.
                    errors = 0
                    yield packet
            break
        except av.FFmpegError:
            damage.note(Damage.UNDECODABLE)
            errors += 1
    yield None
