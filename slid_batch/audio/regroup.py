"""From PyAV's small frames to large blocks. An array for each would outweigh the decoding."""

from typing import cast

import av
import numpy as np

from slid_batch.audio.blocks import Block

_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Regrouper:
    """Gathers frames, whose rate, channels and sample format may change."""

    def __init__(self) -> None:
        self._fifo = av.AudioFifo()
        self._blocks: list[Block] = []

    def add(self, *frames: av.AudioFrame) -> None:
        for frame in frames:
            frame.pts = None  # Else the FIFO insists on times without gaps.
            try:
                self._fifo.write(frame)
            except ValueError:  # The frame differs in kind from those before it.
                self._close_block()
                self._fifo = av.AudioFifo()
                self._fifo.write(frame)

    def take(self) -> list[Block]:
        """Return all that was added since the last call."""
        self._close_block()
        blocks, self._blocks = self._blocks, []
        return blocks

    def _close_block(self) -> None:
        frame = self._fifo.read()
        if frame is None:
            return
        dtype = _DTYPES[frame.format.packed.name]
        channels = frame.layout.nb_channels
        planes = cast(tuple[bytes, ...], frame.planes)  # They are buffers, whatever the stubs say.
        if frame.format.is_planar:
            block = Block([np.frombuffer(p, dtype, frame.samples) for p in planes], frame.rate)
        else:
            samples = np.frombuffer(planes[0], dtype, frame.samples * channels)
            block = Block.interleaved(samples, channels=channels, rate=frame.rate)
        self._blocks.append(block)
