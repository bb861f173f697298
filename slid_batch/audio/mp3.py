"""Decodes MP3 with FFmpeg's codec, many frames to a packet."""

import sys
from collections.abc import Iterator
from typing import cast

import av

from slid_batch.audio.blocks import Block, Damage, silence
from slid_batch.audio.limits import check_stated_length
from slid_batch.audio.mp3_frames import (
    LONGEST_FRAME,
    Contents,
    Kind,
    count_frames,
    is_mono,
    kind_at,
    next_stream,
    parse_contents,
)
from slid_batch.audio.regroup import Regrouper
from slid_batch.audio.source import Source

_FRAMES_PER_PACKET = 64
# Encoders disagree on whether the first and last frames count.
_FRAME_COUNT_SLACK = 2


def read_mp3(source: Source, offset: int, damage: Damage) -> Iterator[Block]:
    """Yield the audio from the frame at `offset` on, through every file that was joined to it."""
    while kind := kind_at(source.read_at(offset, 3)):
        part = _Part(source, offset, kind, damage)
        yield from part.blocks()
        offset, _ = next_stream(source, max(part.offset, offset + 1))


class _Part:
    """One encoder's output: all of most files."""

    def __init__(self, source: Source, offset: int, kind: Kind, damage: Damage) -> None:
        self._source, self._kind, self._damage = source, kind, damage
        first = source.read_at(offset, LONGEST_FRAME)
        self._channels = 1 if is_mono(first) else 2
        contents = parse_contents(first, kind)
        self._contents = contents or Contents(frames=None)
        self._start = self.offset = offset + (kind.frame_bytes[first[:3]] if contents else 0)
        self._frames = 0

    def blocks(self) -> Iterator[Block]:
        """Yield the audio without the samples that the codec added at its ends."""
        stated, lead_in, lead_out = self._contents
        check_stated_length((stated or 0) * self._kind.frame_samples / self._kind.rate)
        yield Block.silent(0, channels=self._channels, rate=self._kind.rate)
        position = 0
        end = stated * self._kind.frame_samples - lead_out if stated else sys.maxsize
        for channels, _ in self._decode():
            kept = slice(max(lead_in - position, 0), max(end - position, 0))
            yield Block([channel[kept] for channel in channels], self._kind.rate)
            position += len(channels[0])
        if stated and self._frames < stated - _FRAME_COUNT_SLACK:
            self._damage.note(Damage.CUT_OFF)

    def _decode(self) -> Iterator[Block]:
        codec = cast(av.AudioCodecContext, av.CodecContext.create("mp3float", "r"))
        codec.thread_count = 1
        regrouper = Regrouper()
        stated = self._contents.frames
        while not stated or self._frames < stated:
            most = min(_FRAMES_PER_PACKET, stated - self._frames) if stated else _FRAMES_PER_PACKET
            data = self._source.read_at(self.offset, most * LONGEST_FRAME)
            count, end = count_frames(data, self._kind, most=most)
            if count:
                try:
                    frames = codec.decode(av.Packet(data[:end]))
                except av.FFmpegError:
                    frames = []
                regrouper.add(*frames)
                yield from regrouper.take()
                self.offset += end
                lost = count - len(frames)
            elif lost := self._skip_junk():
                count = lost
            else:
                return
            self._frames += count
            if lost > 0:
                self._damage.note(Damage.UNDECODABLE)
                length = lost * self._kind.frame_samples
                yield from silence(length, channels=self._channels, rate=self._kind.rate)

    def _skip_junk(self) -> int:
        """Move to where this part goes on, and estimate the frames lost. 0 if the part is over."""
        resume, tagged = next_stream(self._source, self.offset)
        following = self._source.read_at(resume, LONGEST_FRAME)
        junk = resume - self.offset
        if tagged or not self._frames:
            return 0
        if not following:
            # The rest of a last frame is no loss, nor is padding.
            if junk > LONGEST_FRAME and any(self._source.read_at(resume - 64, 64)):
                self._damage.note(Damage.UNDECODABLE)
            return 0
        if kind_at(following) is not self._kind or parse_contents(following, self._kind):
            return 0
        mean_frame_bytes = (self.offset - self._start) / self._frames
        self.offset = resume
        return max(round(junk / mean_frame_bytes), 1)
