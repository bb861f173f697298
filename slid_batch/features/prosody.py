"""`prosody`: four statistics of pitch, energy, zero crossings, Haar sub-bands and MFCCs.

Frames are 20 ms of the pre-emphasised signal under a Hamming window, every 10 ms. The statistics
are taken over steps of about 200 ms, so a slice becomes a sequence.
"""

import numpy as np

from slid_batch.audio.samples import Floats
from slid_batch.features.compiled import compiled, helper
from slid_batch.features.filter_banks import mel_bank
from slid_batch.features.lanes import LANES, load, spread, store
from slid_batch.features.pitch import pitch_track
from slid_batch.features.spectra import FrontEnd, deal, zero_rows
from slid_batch.features.tracks import DB_PER_LOG, cosine_basis, crossing_rates, floored_logs

_FRAME, _HOP, _FFT, _BANDS, _MFCCS, _LEVELS = 320, 160, 512, 40, 13, 4
_STEP_FRAMES = 20
_PRE_EMPHASIS = np.float32(0.97)
_MOMENTS = 4
_ZCR, _WAVELETS, _CEPSTRA = 2, 3, 4 + _LEVELS  # Where these begin, after pitch and energy.
_TRACKS = _CEPSTRA + _MFCCS
# Below this spread, skewness and kurtosis would be those of float32's rounding.
_FLAT, _FLAT_SHARE = 1e-4, 1e-5

_WINDOW = np.hamming(_FRAME + 1)[:-1].astype(np.float32)
_BASIS = cosine_basis(_MFCCS, _BANDS)
# As one more band, these weights give the frame's energy, by Parseval's theorem.
_WHOLE = (np.r_[1, np.full(_FFT // 2 - 1, 2), 1] / _FFT).astype(np.float32)
_FRONT_END = FrontEnd(
    np.pad(_WINDOW, (_FFT - _FRAME) // 2),
    hop=_HOP,
    bank=np.vstack([mel_bank(n_fft=_FFT, bands=_BANDS), _WHOLE]),
)


def prosody(samples: Floats) -> Floats:
    """Return 85 columns for one slice: a row of means over the steps, then a row for each step.

    In order: the mean, standard deviation, skewness and excess kurtosis of each of
    `prosody_tracks`, then the share of voiced frames. Pitch counts only where there is any.
    """
    return _statistics(prosody_tracks(samples))


def prosody_tracks(samples: Floats) -> Floats:
    """Return shape (21, 1 + len(samples) // 160), for contiguous 16 kHz samples.

    In order: pitch (Hz, 0 if unvoiced), energy (dB), zero-crossing rate, the energies (dB) of the
    Haar details from the finest and of the approximation, and 13 MFCCs.
    """
    emphasised = _emphasise(samples)
    energies, _ = _FRONT_END(emphasised)
    tracks = _time_tracks(emphasised, _WINDOW)
    tracks[0] = pitch_track(samples)
    tracks[1] = floored_logs(energies[_BANDS]) * np.float32(DB_PER_LOG)
    floored_logs(tracks[_WAVELETS:_CEPSTRA])[:] *= np.float32(DB_PER_LOG)
    np.matmul(_BASIS, floored_logs(energies[:_BANDS]), out=tracks[_CEPSTRA:])
    return tracks


@compiled("f4[::1](Array(f4, 1, 'C', True))")
def _emphasise(samples: Floats) -> Floats:
    emphasised = np.empty(len(samples), np.float32)
    emphasised[0] = samples[0]
    current, target = samples[1:], emphasised[1:]
    for index in range(len(current)):
        target[index] = current[index] - _PRE_EMPHASIS * samples[index]
    return emphasised


@helper
def _haar_energies(rows: Floats, energies: Floats) -> None:
    """Transform eight frames in place. Each level's factor of √½ is left to the energies."""
    size, scale = _FRAME, 1.0
    for level in range(_LEVELS):
        size, scale, energy = size // 2, scale / 2, spread(0.0)
        for row in range(size):
            even, odd = load(rows, 2 * row), load(rows, 2 * row + 1)
            store(rows, row, even + odd)
            energy = energy + (even - odd) * (even - odd)
        store(energies, level, energy * spread(scale))
    energy = spread(0.0)
    for row in range(size):
        energy = energy + load(rows, row) * load(rows, row)
    store(energies, _LEVELS, energy * spread(scale))


@compiled("f4[:, ::1](Array(f4, 1, 'C', True), f4[::1])")
def _time_tracks(samples: Floats, window: Floats) -> Floats:
    """Return all the tracks' rows, with the zero crossings and the wavelets' energies filled in."""
    frames = 1 + len(samples) // _HOP
    rounds = -(-frames // LANES)
    tracks = np.empty((_TRACKS, frames), np.float32)
    rates = crossing_rates(samples, frames, _FRAME, _HOP)
    signal = zero_rows((rounds - 1) * _HOP + _FRAME)
    rows, energies = zero_rows(_FRAME), zero_rows(_LEVELS + 1)
    deal(samples, _FRAME // 2, rounds * _HOP, signal)
    for round_ in range(rounds):
        for row in range(_FRAME):
            store(rows, row, load(signal, round_ * _HOP + row) * spread(window[row]))
        _haar_energies(rows, energies)
        for lane, frame in enumerate(range(round_, frames, rounds)):
            tracks[_ZCR, frame] = rates[frame]
            for band in range(_LEVELS + 1):
                tracks[_WAVELETS + band, frame] = energies[band, lane]
    return tracks


@helper
def _describe(values: Floats, moments: Floats) -> None:
    mean = second = third = fourth = 0.0
    for index in range(len(values)):
        mean += values[index]
    mean /= len(values)
    for index in range(len(values)):
        gap = values[index] - mean
        second, third, fourth = second + gap**2, third + gap**3, fourth + gap**4
    deviation = np.sqrt(second / len(values))
    moments[0], moments[1] = mean, deviation
    if deviation > max(_FLAT, _FLAT_SHARE * abs(mean)):
        moments[2] = third / len(values) / deviation**3
        moments[3] = fourth / len(values) / deviation**4 - 3


@compiled("f4[:, ::1](f4[:, ::1])")
def _statistics(tracks: Floats) -> Floats:
    frames = tracks.shape[1]
    steps = max((frames + _STEP_FRAMES // 2) // _STEP_FRAMES, 1)
    rows = np.zeros((1 + steps, _MOMENTS * _TRACKS + 1), np.float32)
    voiced, voiced_steps = np.empty(frames, np.float32), 0
    for step in range(steps):
        first, last, row = step * frames // steps, (step + 1) * frames // steps, rows[1 + step]
        count = 0
        for frame in range(first, last):
            voiced[count] = tracks[0, frame]
            count += tracks[0, frame] > 0
        if count:
            _describe(voiced[:count], row)
            voiced_steps += 1
        for track in range(1, _TRACKS):
            _describe(tracks[track, first:last], row[_MOMENTS * track :])
        row[-1] = count / (last - first)
        for column in range(len(row)):
            rows[0, column] += row[column]
    for column in range(rows.shape[1]):
        rows[0, column] /= max(voiced_steps, 1) if column < _MOMENTS else steps
    return rows
