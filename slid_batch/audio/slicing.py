"""Trimming a recording's quiet edges, and cutting the rest into slices."""

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE, Samples

_FRAME, _HOP = 2048, 512
_BLOCK = 2048 * _HOP
_LEAST_POWER = 1e-10
_SILENT_POWER = 2.5e-9  # -86 dBFS: just above the dither of 16-bit audio.


def trim_bounds(samples: Samples, *, top_db: float) -> tuple[int, int] | None:
    """Return the sample range that `librosa.effects.trim` keeps, or None for silence.

    librosa keeps silence whole, because its threshold is relative to the loudest frame.
    """
    power = _frame_power(samples)
    peak = power.max()
    if peak < _SILENT_POWER:
        return None
    loud = np.flatnonzero(np.maximum(power, _LEAST_POWER) > peak * 10 ** (-top_db / 10))
    return int(loud[0]) * _HOP, min(len(samples), (int(loud[-1]) + 1) * _HOP)


def slice_bounds(
    start: int, end: int, *, seconds: float, shortest_seconds: float
) -> list[tuple[int, int]]:
    """Return the sample ranges of consecutive slices between `start` and `end`.

    The last slice may be short; it is left out if shorter than `shortest_seconds`.
    """
    length, shortest = round(seconds * SAMPLE_RATE), round(shortest_seconds * SAMPLE_RATE)
    return [(first, min(first + length, end)) for first in range(start, end - shortest + 1, length)]


def _frame_power(samples: Samples) -> NDArray[np.float64]:
    """Mean square of centred, zero-padded frames, from one sum for each hop."""
    margin = _FRAME // _HOP // 2
    energies = np.zeros(len(samples) // _HOP + 2 * margin)
    for start in range(0, len(samples), _BLOCK):
        block = samples[start : start + _BLOCK]
        whole = len(block) // _HOP
        hops, rest = block[: whole * _HOP].reshape(whole, _HOP), block[whole * _HOP :]
        first = margin + start // _HOP
        energies[first : first + whole] = np.vecdot(hops, hops)
        energies[first + whole] = rest @ rest
    return np.convolve(energies, np.full(2 * margin, 1 / _FRAME), mode="valid")
