"""`mfcc44`: the mean and variance of 20 MFCCs, the spectral centroid and the zero-crossing rate.

librosa's defaults are the definition, and the tests hold every value to them.
"""

import numpy as np

from slid_batch.audio.samples import Floats
from slid_batch.features.compiled import compiled, helper
from slid_batch.features.filter_banks import mel_bank
from slid_batch.features.spectra import FrontEnd

_FRAME, _HOP, _BANDS, _MFCCS = 2048, 512, 128, 20
_LEAST_POWER = 1e-10
_RANGE_DB = 80
_ZERO = np.float32(1e-10)
_DB_PER_LOG = 10 / np.log(10)


def _cosine_basis() -> Floats:
    """The orthonormal DCT-II, scaled to take natural logarithms and give decibels."""
    basis = np.cos(np.pi / _BANDS * np.outer(np.arange(_MFCCS), np.arange(_BANDS) + 0.5))
    basis[0] /= np.sqrt(2)
    scaled: Floats = (basis * np.sqrt(2 / _BANDS) * _DB_PER_LOG).astype(np.float32)
    return scaled


_BASIS = _cosine_basis()
_FRONT_END = FrontEnd(
    np.hanning(_FRAME + 1)[:-1], hop=_HOP, bank=mel_bank(n_fft=_FRAME, bands=_BANDS)
)


def mfcc44(samples: Floats) -> Floats:
    """Return the 44 values of one slice of contiguous 16 kHz samples.

    In order: 20 MFCC means, 20 MFCC variances, then mean and variance of the centroid (Hz) and
    of the zero-crossing rate.
    """
    energies, centroids = _FRONT_END(samples)
    floor = max(float(energies.max()) * 10 ** (-_RANGE_DB / 10), _LEAST_POWER)
    np.log(np.maximum(energies, floor, out=energies), out=energies)
    return _summarise(samples, energies, centroids, _BASIS)


@helper
def _crossing_rates(samples: Floats, frames: int) -> Floats:
    """Count sign changes once for each hop; a frame is the sum of the hops that it covers."""
    reach = _FRAME // _HOP // 2
    counts = np.zeros(frames, np.float32)
    for hop in range(frames):
        stretch = samples[max(hop * _HOP - 1, 0) : (hop + 1) * _HOP]
        count = 0
        for index in range(len(stretch) - 1):
            count += (stretch[index] < -_ZERO) != (stretch[index + 1] < -_ZERO)
        for frame in range(max(hop - reach + 1, 0), min(hop + reach + 1, frames)):
            counts[frame] += count
        if hop > 0 and hop + reach < frames:
            # The change into a frame's first sample lies outside that frame.
            counts[hop + reach] -= (stretch[0] < -_ZERO) != (stretch[1] < -_ZERO)
    for frame in range(frames):
        counts[frame] /= _FRAME
    return counts


@helper
def _moments(track: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for frame in range(len(track)):
        mean += track[frame]
    mean /= len(track)
    for frame in range(len(track)):
        variance += (track[frame] - mean) ** 2
    return mean, variance / len(track)


@compiled("f4[::1](Array(f4, 1, 'C', True), f4[:, ::1], f4[::1], f4[:, ::1])")
def _summarise(samples: Floats, log_energies: Floats, centroids: Floats, basis: Floats) -> Floats:
    frames = len(centroids)
    values = np.empty(2 * _MFCCS + 4, np.float32)
    for order in range(_MFCCS):
        track = np.zeros(frames, np.float32)
        for band in range(_BANDS):
            weight = basis[order, band]
            for frame in range(frames):
                track[frame] += weight * log_energies[band, frame]
        values[order], values[_MFCCS + order] = _moments(track)
    values[-4], values[-3] = _moments(centroids)
    values[-2], values[-1] = _moments(_crossing_rates(samples, frames))
    return values
