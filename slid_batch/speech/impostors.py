"""Sounds that the segmentation model takes for speech: ring tones, swelling noise, hold music.

Speech keeps changing its timbre, and its harmonics never stand still. Tones and noise fail the
first, and music the second.
"""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from slid_batch.audio.samples import Floats
from slid_batch.features.filter_banks import mel_bank
from slid_batch.speech.runs import runs_of
from slid_batch.speech.segmenter import FRAME, Window

_SIZE, _STEP = 1024, 2  # One spectrum for every second frame.
_TAPER = np.hanning(_SIZE).astype(np.float32)
_TELEPHONE_BINS = 256
_BANK = mel_bank(n_fft=_SIZE, bands=24)[1:18, :_TELEPHONE_BINS]
_LAG = 2  # 68 ms.
_LOUD_SHARE, _TIMBRE_FLOOR = 1 / 30, 3e-3

_LEAST_TIMBRE_DB = 1.8
_LEAST_SWING_DB, _STEADY_SPECTRA = 1.0, 12
_TONE_STILLNESS, _MOST_STILLNESS, _DOUBTED_STILLNESS = 0.94, 0.86, 0.55
_SURE_PROBABILITY, _SURE_FRAMES = 0.98, 12


def impostor_frames(window: Window) -> NDArray[np.bool_]:
    """Mark the frames that are no speech, whatever the model says."""
    probability = window.speech_probability
    everything = np.ones(len(probability), bool)
    claimed = probability[::_STEP] > 0.5
    if claimed.sum() <= _LAG:
        return everything
    frames = sliding_window_view(np.pad(window.samples, (0, _SIZE)), _SIZE)[:: _STEP * FRAME]
    spectra = np.abs(scipy.fft.rfft(frames[: len(claimed)] * _TAPER)[:, :_TELEPHONE_BINS]) + 1e-9
    power = spectra**2 @ _BANK.T
    energy, stillness = power.sum(axis=1), _stillness(spectra)

    def loud_in(mask: NDArray[np.bool_], span: slice = slice(None)) -> NDArray[np.intp]:
        places = np.arange(len(mask))[span][mask[span]]
        return np.compress(energy[places] >= _LOUD_SHARE * np.quantile(energy[places], 0.9), places)

    tones = np.zeros(len(claimed), bool)
    for start, end in runs_of(claimed):
        tones[start:end] = (
            np.median(stillness[loud_in(claimed, slice(start, end))]) > _TONE_STILLNESS
        )
    if (claimed & ~tones).sum() <= _LAG:
        return everything
    # A siren glides, so its timbre moves and its harmonics do. It has no syllables.
    levels = 10 * np.log10((spectra[claimed & ~tones] ** 2).sum(axis=1))
    if len(levels) >= _STEADY_SPECTRA and np.ptp(np.quantile(levels, [0.1, 0.9])) < _LEAST_SWING_DB:
        return everything
    loud, marked = loud_in(claimed & ~tones), tones.repeat(_STEP)[: len(probability)]
    is_sure = np.count_nonzero(probability[~marked] > _SURE_PROBABILITY) >= _SURE_FRAMES
    typical = np.median(stillness[loud])
    moves = typical < _MOST_STILLNESS if is_sure else 0 < typical < _DOUBTED_STILLNESS
    return marked if moves and _timbre_spread(power, loud) > _LEAST_TIMBRE_DB else everything


def _stillness(spectra: Floats) -> Floats:
    """How alike each frame's harmonics are to those just before or after it; 1 for a tone."""
    ripple = np.sqrt(spectra[:, 6:200])
    ripple -= uniform_filter1d(ripple, 15, axis=1)
    ripple /= np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-12
    likeness: Floats = np.pad(np.vecdot(ripple[_LAG:], ripple[:-_LAG]), _LAG // 2, mode="edge")
    return likeness


def _timbre_spread(power: Floats, frames: NDArray[np.intp]) -> float:
    """The deviation of the spectrum's shape over time, in decibels."""
    smooth = (power[frames] + power[np.minimum(frames + 1, len(power) - 1)]) / 2
    shapes = 10 * np.log10(np.maximum(smooth, _TIMBRE_FLOOR * smooth.max(axis=1, keepdims=True)))
    return float(np.sqrt((shapes - shapes.mean(axis=1, keepdims=True)).var(axis=0).mean()))
