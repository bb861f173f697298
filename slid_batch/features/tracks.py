"""Values for each frame that several feature sets use, as librosa defines them."""

import numpy as np

from slid_batch.audio.samples import Floats
from slid_batch.features.compiled import helper

DB_PER_LOG = 10 / np.log(10)

_LEAST_POWER = 1e-10
_RANGE_DB = 80
_ZERO = np.float32(1e-10)


def floored_logs(energies: Floats) -> Floats:
    """Take natural logarithms in place, with a floor 80 dB below the greatest energy."""
    floor = max(float(energies.max()) * 10 ** (-_RANGE_DB / 10), _LEAST_POWER)
    return np.log(np.maximum(energies, floor, out=energies), out=energies)


def cosine_basis(orders: int, bands: int) -> Floats:
    """The orthonormal DCT-II, scaled to take natural logarithms and give decibels."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(orders), np.arange(bands) + 0.5))
    basis[0] /= np.sqrt(2)
    scaled: Floats = (basis * np.sqrt(2 / bands) * DB_PER_LOG).astype(np.float32)
    return scaled


@helper
def crossing_rates(samples: Floats, frames: int, frame_length: int, hop_length: int) -> Floats:
    """Count sign changes once for each hop; a centred frame is the sum of an even number."""
    reach = frame_length // hop_length // 2
    counts = np.zeros(frames, np.float32)
    for hop in range(frames):
        stretch = samples[max(hop * hop_length - 1, 0) : (hop + 1) * hop_length]
        count = 0
        for index in range(len(stretch) - 1):
            count += (stretch[index] < -_ZERO) != (stretch[index + 1] < -_ZERO)
        for frame in range(max(hop - reach + 1, 0), min(hop + reach + 1, frames)):
            counts[frame] += count
        if hop > 0 and hop + reach < frames:
            # The change into a frame's first sample lies outside that frame.
            counts[hop + reach] -= (stretch[0] < -_ZERO) != (stretch[1] < -_ZERO)
    for frame in range(frames):
        counts[frame] /= frame_length
    return counts
