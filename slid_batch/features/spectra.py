"""The spectral front end: one FFT for each frame gives its band energies and its centroid.

Eight frames go through a radix-4 FFT side by side, one in each SIMD lane, and each spectrum is
reduced while it is still in cache. No spectrogram is ever stored.
"""

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.features.compiled import compiled, helper
from slid_batch.features.lanes import LANES, load, root, spread, store

Indices = NDArray[np.int64]


class FrontEnd:
    """Centred, zero-padded frames under `window`, every `hop` samples.

    The window's length is the FFT's, and must be twice a power of four (512, 2,048).
    `bank` has shape (bands, len(window) // 2 + 1), and weighs the power spectrum.
    """

    def __init__(self, window: NDArray[np.floating], *, hop: int, bank: Floats) -> None:
        points = len(window) // 2
        digits = points.bit_length() // 2
        if len(window) != 2 * 4**digits or digits < 2 or bank.shape[1] != points + 1:
            raise ValueError(f"no FFT for a window of {len(window)} and a bank of {bank.shape}")
        self._hop = hop
        # Splitting the packed spectrum doubles it; halving the window undoes that for free.
        self._window = (window / 2).astype(np.float32)
        angles = -np.pi * np.arange(2 * points) / points
        self._turns = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
        self._places = np.arange(points, dtype=np.int64).reshape((4,) * digits).T.flatten()
        bands, bins = np.nonzero(bank)
        self._band_starts = np.searchsorted(bands, np.arange(len(bank) + 1)).astype(np.int64)
        self._bins = bins.astype(np.int64)
        self._weights = bank[bands, bins].astype(np.float32)

    def __call__(self, samples: Floats) -> tuple[Floats, Floats]:
        """Return energies of shape (bands, frames) and centroids in Hz of shape (frames,).

        There are `1 + len(samples) // hop` frames. A silent frame's centroid is 0.
        """
        return _analyse(
            samples,
            self._hop,
            self._window,
            self._turns,
            self._places,
            self._band_starts,
            self._bins,
            self._weights,
        )


@helper
def deal(samples: Floats, margin: int, stride: int, rows: Floats) -> None:
    """Give each lane its own stretch of the padded signal, `stride` samples after the last."""
    for lane in range(LANES):
        first = lane * stride - margin
        skipped = max(-first, 0)
        stretch = samples[first + skipped : first + len(rows)]
        target = rows[skipped:]
        for row in range(len(stretch)):
            target[row, lane] = stretch[row]


@helper
def _transform(packed: Floats, turns: Floats) -> None:
    """In-place complex FFT of rows (real, imaginary, real...), leaving digit-reversed order."""
    size = len(packed)
    gap = size // 4
    step = 2
    while gap >= 2:
        for block in range(0, size, 4 * gap):
            for index in range(gap // 2):
                a = block + 2 * index
                b, c, d = a + gap, a + 2 * gap, a + 3 * gap
                sum_re, diff_re = (
                    load(packed, a) + load(packed, c),
                    load(packed, a) - load(packed, c),
                )
                sum_im = load(packed, a + 1) + load(packed, c + 1)
                diff_im = load(packed, a + 1) - load(packed, c + 1)
                odd_re, cross_re = (
                    load(packed, b) + load(packed, d),
                    load(packed, b) - load(packed, d),
                )
                odd_im = load(packed, b + 1) + load(packed, d + 1)
                cross_im = load(packed, b + 1) - load(packed, d + 1)
                store(packed, a, sum_re + odd_re)
                store(packed, a + 1, sum_im + odd_im)
                for row, turn, re, im in (
                    (b, index * step, diff_re + cross_im, diff_im - cross_re),
                    (c, 2 * index * step, sum_re - odd_re, sum_im - odd_im),
                    (d, 3 * index * step, diff_re - cross_im, diff_im + cross_re),
                ):
                    cos, sin = spread(turns[turn, 0]), spread(turns[turn, 1])
                    store(packed, row, re * cos - im * sin)
                    store(packed, row + 1, re * sin + im * cos)
        gap //= 4
        step *= 4


@helper
def _split_power(packed: Floats, turns: Floats, places: Indices, power: Floats) -> None:
    """Turn the FFT of (even + i odd) samples into the power spectrum of the real frame."""
    points = len(places)
    for low in range(points // 2 + 1):
        a, b = 2 * places[low], 2 * places[(points - low) & (points - 1)]
        even_re, odd_im = load(packed, a) + load(packed, b), load(packed, b) - load(packed, a)
        even_im = load(packed, a + 1) - load(packed, b + 1)
        odd_re = load(packed, a + 1) + load(packed, b + 1)
        cos, sin = spread(turns[low, 0]), spread(turns[low, 1])
        turned_re, turned_im = odd_re * cos - odd_im * sin, odd_re * sin + odd_im * cos
        re, im = even_re + turned_re, even_im + turned_im
        store(power, low, re * re + im * im)
        re, im = even_re - turned_re, even_im - turned_im
        store(power, points - low, re * re + im * im)


@helper
def zero_rows(count: int) -> Floats:
    return np.zeros((count, LANES), np.float32)


@compiled(
    "Tuple((f4[:, ::1], f4[::1]))"
    "(Array(f4, 1, 'C', True), i8, f4[::1], f4[:, ::1], i8[::1], i8[::1], i8[::1], f4[::1])"
)
def _analyse(
    samples: Floats,
    hop: int,
    window: Floats,
    turns: Floats,
    places: Indices,
    band_starts: Indices,
    bins: Indices,
    weights: Floats,
) -> tuple[Floats, Floats]:
    size, bands = len(window), len(band_starts) - 1
    frames = 1 + len(samples) // hop
    rounds = -(-frames // LANES)
    signal = zero_rows((rounds - 1) * hop + size)
    packed, power = zero_rows(size), zero_rows(size // 2 + 1)
    sums = zero_rows(bands + 2)
    energies = np.empty((bands, frames), np.float32)
    centroids = np.empty(frames, np.float32)
    deal(samples, size // 2, rounds * hop, signal)
    for round_ in range(rounds):
        for row in range(size):
            store(packed, row, load(signal, round_ * hop + row) * spread(window[row]))
        _transform(packed, turns)
        _split_power(packed, turns, places, power)
        for band in range(bands):
            energy = spread(0.0)
            for entry in range(band_starts[band], band_starts[band + 1]):
                energy = energy + load(power, bins[entry]) * spread(weights[entry])
            store(sums, band, energy)
        mass = moment = spread(0.0)
        # From the top down, so that the weak high bins are not lost against the strong low ones.
        for row in range(len(power) - 1, -1, -1):
            magnitude = root(load(power, row))
            mass, moment = mass + magnitude, moment + magnitude * spread(row)
        store(sums, bands, mass)
        store(sums, bands + 1, moment)
        for lane in range(LANES):
            frame = lane * rounds + round_
            if frame < frames:
                for band in range(bands):
                    energies[band, frame] = sums[band, lane]
                mean_bin = sums[bands + 1, lane] / sums[bands, lane] if sums[bands, lane] else 0.0
                centroids[frame] = mean_bin * SAMPLE_RATE / size
    return energies, centroids
