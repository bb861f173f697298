"""Resemblyzer's voice encoder, as `scripts/convert_resemblyzer.py` stores it."""

from pathlib import Path

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from slid_batch.audio.samples import Floats
from slid_batch.diarization.vectors import unit
from slid_batch.features.filter_banks import mel_bank
from slid_batch.pretrained import onnx_session

_BANDS, _HOP = 40, 160
_TAPER = np.hanning(401)[:-1].astype(np.float32)
# It hears powers, not their logarithms: the louder the sound, the more its weak bands count.
_LEVELS = 10 ** (np.array([[-30], [-19]], np.float32) / 10)


class Lstm:
    dimensions = 256

    def __init__(self, model: Path) -> None:
        self._session = onnx_session(model)
        self._bank = mel_bank(n_fft=len(_TAPER), bands=_BANDS).T

    def __call__(self, sound: Floats) -> Floats:
        """Add up what it makes of the sound at each level."""
        frames = sliding_window_view(sound - sound.mean(), len(_TAPER))[::_HOP] * _TAPER
        powers = np.abs(scipy.fft.rfft(frames)) ** 2 @ self._bank / (sound.var() + 1e-20)
        [voices] = self._session.run(None, {"powers": powers[:, None] * _LEVELS})
        return np.asarray(unit(voices).sum(axis=0))
