"""Whisper's input features, at a clip's true length."""

from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from slid_batch.audio.samples import Floats
from slid_batch.features.filter_banks import mel_bank

HOP = 160
_FRAME = 400
_WINDOW = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
_SPEAKING_LEVEL = 0.05
_RANGE = 8.0  # 80 dB.

_bank = cache(mel_bank)


def at_speaking_level(samples: Floats) -> Floats:
    """Whisper's features follow the gain, and a quiet recording is no other language."""
    level = np.sqrt(np.mean(np.square(samples, dtype=np.float64)))
    return samples * np.float32(_SPEAKING_LEVEL / max(level, 1e-9))


def log_mel(samples: Floats, *, bands: int) -> Floats:
    """Return shape (len(samples) // HOP, bands)."""
    padded = np.pad(samples, _FRAME // 2, mode="reflect")
    frames = sliding_window_view(padded, _FRAME)[::HOP][: len(samples) // HOP]
    power = np.abs(scipy.fft.rfft(frames * _WINDOW)) ** 2
    levels = np.log10(np.maximum(power @ _bank(n_fft=_FRAME, bands=bands).T, 1e-10))
    scaled: Floats = (np.maximum(levels, levels.max() - _RANGE) + 4) / 4
    return scaled
