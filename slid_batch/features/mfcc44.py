"""`mfcc44`: the mean and variance of 20 MFCCs, the spectral centroid and the zero-crossing rate.

librosa's defaults are the definition, and the tests hold every value to them.
"""

import numpy as np

from slid_batch.audio.samples import Floats
from slid_batch.features.compiled import compiled, helper
from slid_batch.features.filter_banks import mel_bank
from slid_batch.features.spectra import FrontEnd
from slid_batch.features.tracks import cosine_basis, crossing_rates, floored_logs

_FRAME, _HOP, _BANDS, _MFCCS = 2048, 512, 128, 20
_BASIS = cosine_basis(_MFCCS, _BANDS)
_FRONT_END = FrontEnd(
    np.hanning(_FRAME + 1)[:-1], hop=_HOP, bank=mel_bank(n_fft=_FRAME, bands=_BANDS)
)


def mfcc44(samples: Floats) -> Floats:
    """Return the 44 values of one slice of contiguous 16 kHz samples.

    In order: 20 MFCC means, 20 MFCC variances, then mean and variance of the centroid (Hz) and
    of the zero-crossing rate.
    """
    energies, centroids = _FRONT_END(samples)
    return _summarise(samples, floored_logs(energies), centroids, _BASIS)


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
    values[-2], values[-1] = _moments(crossing_rates(samples, frames, _FRAME, _HOP))
    return values
