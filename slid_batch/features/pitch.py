"""Pitch every 10 ms, by normalised autocorrelation with a voicing decision.

Pitch lives in the first few harmonics, so the signal is first taken down to 4 kHz. That makes the
correlations sixteen times cheaper, and a parabola through each peak wins the resolution back.
"""

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.features.compiled import compiled, helper

LOWEST, HIGHEST = 60, 400

_DECIMATION = 4
_RATE = SAMPLE_RATE // _DECIMATION
_HOP = _RATE // 100
_WINDOW = 4 * _HOP  # 40 ms, which is more than two periods of the lowest pitch.
_SHORTEST, _LONGEST = _RATE // HIGHEST, -(-_RATE // LOWEST)
_FIRST_LAG, _LAGS = _SHORTEST - 1, 64  # A peak needs a neighbour on each side.
_MARGIN = _WINDOW // 2 + _HOP // 2  # The window and its lagged copy straddle the frame's centre.
_REACH = 16
_CUTOFF = 900

_LEAST_CORRELATION = 0.6
_QUIETEST = 1e-3  # Of the energy of the loudest window.
_SILENCE = 1e-10
# Every multiple of the period correlates as well as the period itself.
_COST_PER_OCTAVE = 0.06
_COSTS = (_COST_PER_OCTAVE * np.log2(np.arange(_LAGS) + _FIRST_LAG)).astype(np.float32)


def _low_pass() -> Floats:
    taps = np.sinc(2 * _CUTOFF / SAMPLE_RATE * np.arange(-_REACH, _REACH + 1))
    taps *= np.hamming(len(taps))
    return np.asarray(taps / taps.sum(), np.float32)


_TAPS = _low_pass()


@helper
def _decimate(samples: Floats, length: int) -> Floats:
    """Return `length` samples at 4 kHz, of which the first lies `_MARGIN` before the signal."""
    count = -(-len(samples) // _DECIMATION)
    phases = np.zeros((_DECIMATION, count + 2 * _REACH // _DECIMATION), np.float32)
    offset = np.float32(0)
    for index in range(len(samples)):
        offset += samples[index]
    offset /= np.float32(len(samples))
    for phase in range(_DECIMATION):
        source, target = samples[phase::_DECIMATION], phases[phase, _REACH // _DECIMATION :]
        for index in range(len(source)):
            target[index] = source[index] - offset
    low = np.zeros(length, np.float32)
    target = low[_MARGIN:]
    for tap in range(len(_TAPS)):
        source, weight = phases[tap % _DECIMATION, tap // _DECIMATION :], _TAPS[tap]
        for index in range(count):
            target[index] += weight * source[index]
    return low


@helper
def _hop_products(low: Floats, hops: int) -> Floats:
    """Multiply each hop by its lagged copies once; a window is the sum of its four hops."""
    products = np.zeros((hops, _LAGS), np.float32)
    for hop in range(hops):
        sums, own = products[hop], low[hop * _HOP :]
        for index in range(0, _HOP, 4):
            a, b, c, d = own[index], own[index + 1], own[index + 2], own[index + 3]
            later = own[index + _FIRST_LAG :]
            for lag in range(_LAGS):
                sums[lag] += (
                    a * later[lag] + b * later[lag + 1] + c * later[lag + 2] + d * later[lag + 3]
                )
    return products


@helper
def _window_moments(low: Floats) -> tuple[Floats, Floats]:
    """Return the sum of the window that starts at each sample, and its energy about its mean."""
    count = len(low) - _WINDOW
    sums, energies = np.empty(count, np.float32), np.empty(count, np.float32)
    total = squares = 0.0
    for index in range(_WINDOW):
        total, squares = total + low[index], squares + np.float64(low[index]) ** 2
    for start in range(count):
        sums[start], energies[start] = total, squares - total * total / _WINDOW
        leaving, coming = np.float64(low[start]), np.float64(low[start + _WINDOW])
        total, squares = total + (coming - leaving), squares + (coming**2 - leaving**2)
    return sums, energies


@helper
def _best_pitch(correlations: NDArray[np.float32]) -> float:
    best, pitch = -np.inf, 0.0
    for lag in range(1, _LONGEST - _FIRST_LAG + 1):
        before, here, after = correlations[lag - 1], correlations[lag], correlations[lag + 1]
        if here >= _LEAST_CORRELATION and here > before and here >= after:
            shift = (before - after) / (2 * (before - 2 * here + after))
            merit = here - (before - after) * shift / 4 - _COSTS[lag]
            if merit > best:
                best, pitch = merit, min(max(_RATE / (_FIRST_LAG + lag + shift), LOWEST), HIGHEST)
    return pitch


@compiled("f4[::1](Array(f4, 1, 'C', True))")
def pitch_track(samples: Floats) -> Floats:
    """Return Hz for frames centred every 160 samples from the first; 0 where one is unvoiced."""
    frames = 1 + len(samples) // (_HOP * _DECIMATION)
    hops = frames + _WINDOW // _HOP - 1
    low = _decimate(samples, hops * _HOP + _FIRST_LAG + _LAGS)
    products = _hop_products(low, hops)
    sums, energies = _window_moments(low)
    loudest = 0.0
    for frame in range(frames):
        loudest = max(loudest, energies[frame * _HOP])
    floor = np.float32(max(loudest * _QUIETEST, _SILENCE))
    pitches, correlations = np.zeros(frames, np.float32), np.empty(_LAGS, np.float32)
    for frame in range(frames):
        start = frame * _HOP
        if energies[start] <= floor:
            continue
        mean, scale = sums[start] / np.float32(_WINDOW), np.sqrt(energies[start])
        own = products[frame:]
        later_sums, later_energies = sums[start + _FIRST_LAG :], energies[start + _FIRST_LAG :]
        for lag in range(_LAGS):
            product = own[0, lag] + own[1, lag] + own[2, lag] + own[3, lag]
            spread = scale * np.sqrt(max(later_energies[lag], floor))
            correlations[lag] = (product - mean * later_sums[lag]) / spread
        pitches[frame] = _best_pitch(correlations)
    return pitches
