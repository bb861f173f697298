"""pyannote's segmentation model: which of three voices speak in each frame of a 10 s window."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.pretrained import Pretrained, onnx_session

MODEL = Pretrained(
    "onnx-community/pyannote-segmentation-3.0",
    "733a93b6473d019a773298e08cefa686894b1854",
    ("onnx/model.onnx",),
)
FRAME = 270
"""Samples from one frame to the next. Frame `i` describes `FRAME` samples from `i * FRAME`."""
FRAME_SECONDS = FRAME / SAMPLE_RATE
WINDOW_FRAMES = 589
VOICES = 3

_MARGIN = 361  # The model hears this many samples on each side of a frame.
_HOP_FRAMES = 295
_BATCH = 8
# The model's classes, with a bit for each voice: nobody, one voice, or two at once.
_CLASS_VOICES = np.array([0b000, 0b001, 0b010, 0b100, 0b011, 0b101, 0b110], np.uint8)


class Window(NamedTuple):
    """`voices` has a bit for each voice in each frame. Another window numbers them afresh."""

    first_frame: int
    samples: Floats
    speech_probability: Floats
    voices: NDArray[np.uint8]


def window_starts(frames: int) -> list[int]:
    """Spread windows evenly, so that each overlaps the next by about half."""
    spare = max(frames - WINDOW_FRAMES, 0)
    count = 1 + max(round(spare / _HOP_FRAMES), min(spare, 1))
    return [round(start) for start in np.linspace(0, spare, count)]


def window_weights(frames: int) -> Floats:
    """A window knows its middle best."""
    return np.hamming(frames).astype(np.float32)


class Segmenter:
    def __init__(self, model: Path) -> None:
        self._session: Any = onnx_session(model)

    def __call__(self, samples: Samples) -> Iterator[Window]:
        frames = len(samples) // FRAME
        length = min(frames, WINDOW_FRAMES) * FRAME
        starts = iter(window_starts(frames))
        while batch := list(islice(starts, _BATCH)):
            sounds = np.stack([_with_margins(samples, start * FRAME, length) for start in batch])
            # The model's own normalisation has a floor, under which quiet speech is lost.
            sounds /= np.maximum(sounds.std(axis=1, keepdims=True), 1e-5)
            [logits] = self._session.run(None, {"input_values": sounds[:, None]})
            for start, sound, classes in zip(batch, sounds, logits, strict=True):
                voices = _CLASS_VOICES[classes[:, 1:].argmax(axis=1) + 1]
                yield Window(start, sound, 1 - np.exp(classes[:, 0]), voices)


def _with_margins(samples: Samples, start: int, length: int) -> Floats:
    before = min(start, _MARGIN)
    sound = samples[start - before : start + length + _MARGIN]
    return np.pad(sound, (_MARGIN - before, length + _MARGIN + before - len(sound)), mode="edge")
