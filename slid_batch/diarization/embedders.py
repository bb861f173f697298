"""Voices as vectors, whose cosine is high for one person and low for two."""

from typing import Protocol

import numpy as np
from scipy.ndimage import maximum_filter1d

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.diarization.lstm import Lstm
from slid_batch.diarization.models import LSTM_WEIGHTS, TDNN_WEIGHTS
from slid_batch.diarization.pieces import split_evenly
from slid_batch.diarization.tdnn import Tdnn
from slid_batch.diarization.vectors import unit
from slid_batch.diarization.wespeaker import WeSpeaker
from slid_batch.pretrained import Pretrained
from slid_batch.speech.runs import Ranges

_SHORTEST = SAMPLE_RATE // 4
_PIECE = 2 * SAMPLE_RATE
_EXCERPTS, _EXCERPT = 12, 5 * SAMPLE_RATE
_GATE_FRAME, _GATE_REACH = 256, 9
_TDNN_WEIGHT = 0.6


class Embedder(Protocol):
    dimensions: int
    spread: float | None
    """The usual squared distance of a second's unit vector from its voice's centre, if known."""

    def __call__(self, sound: Floats, /) -> Floats:
        """Describe the voice in a quarter of a second to a few seconds of speech."""


class Builtin:
    """Two networks side by side, which err on different voices.

    The LSTM has learned from thousands of speakers, but hears little of the weak, high bands.
    """

    spread: float | None = 0.35

    def __init__(self) -> None:
        self._lstm, self._tdnn = Lstm(LSTM_WEIGHTS), Tdnn(TDNN_WEIGHTS)
        self.dimensions = self._lstm.dimensions + self._tdnn.dimensions

    def __call__(self, sound: Floats) -> Floats:
        return np.concatenate([unit(self._lstm(sound)), _TDNN_WEIGHT * unit(self._tdnn(sound))])


def load_embedder(source: Pretrained | None = None) -> Embedder:
    """Load the bundled embedder, or the WeSpeaker-style ONNX model that is the first file."""
    return WeSpeaker(source.fetch()[0]) if source else Builtin()


def embed_ranges(samples: Samples, ranges: Ranges, embedder: Embedder) -> Floats:
    """Return a unit vector for each range. One that is too short is repeated."""
    sounds = (samples[start:end] for start, end in ranges)
    return np.stack([unit(embedder(np.resize(s, max(len(s), _SHORTEST)))) for s in sounds])


def embed_voice(samples: Samples, embedder: Embedder) -> Floats:
    """Return the unit vector of a recording of one speaker, from at most a minute of it."""
    excerpts = split_evenly(np.array([[0, len(samples)]]), longest=_EXCERPT)
    chosen = np.linspace(0, len(excerpts) - 1, min(len(excerpts), _EXCERPTS)).round().astype(int)
    parts = [samples[start:end] for start, end in excerpts[chosen]]
    sound = without_pauses(np.concatenate([np.zeros(_GATE_FRAME, np.float32), *parts]))
    pieces = split_evenly(np.array([[0, len(sound)]]), longest=_PIECE)
    return unit(embed_ranges(sound, pieces, embedder).sum(axis=0))


def without_pauses(sound: Floats) -> Floats:
    """Keep what is loud, and its surroundings. Something is always left of 16 ms or more."""
    frames = sound[: len(sound) // _GATE_FRAME * _GATE_FRAME].reshape(-1, _GATE_FRAME)
    energy = frames.var(axis=1)
    floor, loud = np.quantile(energy, [0.05, 0.9])
    is_loud = energy >= max(loud / 100, min(4 * floor, loud / 4))
    return np.asarray(frames[maximum_filter1d(is_loud, _GATE_REACH)].ravel())
