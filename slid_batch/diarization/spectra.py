"""Short-time spectra and mel filters in the manner of Kaldi and HTK."""

from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from slid_batch.audio.samples import SAMPLE_RATE, Floats

_FFT_SIZE = 512
_PRE_EMPHASIS = np.float32(0.97)


def magnitudes(samples: Floats, *, taper: Floats, hop: int) -> Floats:
    """Return shape (frames, 257), for the whole frames that `samples` holds: at least one.

    Each frame loses its mean, is pre-emphasised on its own, and is tapered.
    """
    frames = sliding_window_view(samples, len(taper))[::hop]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames[:, 1:] -= _PRE_EMPHASIS * frames[:, :-1]
    frames[:, 0] *= 1 - _PRE_EMPHASIS
    frames *= taper
    spectra: Floats = np.abs(scipy.fft.rfft(frames, _FFT_SIZE))
    return spectra


@cache
def mel_filters(bands: int, lowest: float = 20, highest: float = SAMPLE_RATE / 2) -> Floats:
    """Return shape (257, bands): triangles of height 1, evenly spaced on the mel scale."""
    hertz = np.r_[lowest, highest, scipy.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)]
    mels = np.log1p(hertz / 700)
    edges, step = np.linspace(mels[0], mels[1], bands + 2, retstep=True)
    heights: Floats = np.maximum(1 - np.abs(mels[2:, None] - edges[1:-1]) / step, 0)
    return heights.astype(np.float32)
