"""`prosody` from librosa, PyWavelets and SciPy calls, each on all frames at once."""

import warnings
from functools import cache

import librosa
import numpy as np
import pywt
import scipy.signal
import scipy.stats
from numpy.lib.stride_tricks import sliding_window_view

HAMMING = scipy.signal.get_window("hamming", 320).astype(np.float32)
LOW_PASS = scipy.signal.firwin(33, 900, fs=16_000).astype(np.float32)
LAGS = np.arange(9, 69)


@cache
def mel_filters():
    return librosa.filters.mel(sr=16_000, n_fft=512, n_mels=40)


def library_pitch(samples):
    frames = 1 + len(samples) // 160
    low = scipy.signal.resample_poly(samples - samples.mean(), 1, 4, window=LOW_PASS)
    spans = sliding_window_view(np.pad(low, (100, 240)), 160 + LAGS[-1])[::40][:frames]
    own = spans[:, :160] - spans[:, :160].mean(axis=1, keepdims=True)
    products = scipy.signal.fftconvolve(spans, own[:, ::-1], "valid", axes=1)[:, LAGS]
    totals = np.pad(np.cumsum([spans, spans**2], axis=2, dtype=float), [(0, 0), (0, 0), (1, 0)])
    sums, squares = totals[:, :, 160:] - totals[:, :, :-160]
    energies = squares - sums**2 / 160
    floor = max(energies[:, 0].max() / 1000, 1e-10)
    spreads = np.sqrt(np.maximum(energies, floor))
    correlations = products / (spreads[:, :1] * spreads[:, LAGS])
    before, here, after = correlations[:, :-2], correlations[:, 1:-1], correlations[:, 2:]
    is_peak = (here >= 0.6) & (here > before) & (here >= after) & (energies[:, :1] > floor)
    shifts = (before - after) / np.where(is_peak, 2 * (before - 2 * here + after), 1)
    merits = here - (before - after) * shifts / 4 - 0.06 * np.log2(LAGS[1:-1])
    best = np.where(is_peak, merits, -np.inf).argmax(axis=1)
    pitches = 4000 / (LAGS[1:-1][best] + shifts[np.arange(frames), best])
    return np.clip(pitches, 60, 400) * is_peak.any(axis=1)


def library_tracks(samples):
    emphasised = librosa.effects.preemphasis(samples, coef=0.97, zi=0)
    power = (
        np.abs(librosa.stft(emphasised, n_fft=512, hop_length=160, win_length=320, window=HAMMING))
        ** 2
    )
    energy = (2 * power.sum(axis=0) - power[0] - power[-1]) / 512
    frames = librosa.util.frame(np.pad(emphasised, 160), frame_length=320, hop_length=160, axis=0)
    bands = pywt.wavedec(frames * HAMMING, "haar", level=4)[::-1]
    return np.vstack(
        [
            library_pitch(samples),
            librosa.power_to_db(energy),
            librosa.feature.zero_crossing_rate(emphasised, frame_length=320, hop_length=160),
            librosa.power_to_db(np.array([np.einsum("ij,ij->i", band, band) for band in bands])),
            librosa.feature.mfcc(S=librosa.power_to_db(mel_filters() @ power), n_mfcc=13),
        ]
    )


def library_statistics(tracks):
    frames = tracks.shape[1]
    steps = max(int(frames / 20 + 0.5), 1)
    bounds = np.arange(steps + 1) * frames // steps
    places = bounds[:-1, None] + np.arange(np.diff(bounds).max())
    values = tracks.astype(float)[:, np.minimum(places, frames - 1)]
    counted = np.tile(places < bounds[1:, None], (len(tracks), 1, 1))
    counted[0] &= values[0] > 0
    counts = counted.sum(axis=2)
    # SciPy loops in Python over rows that hold NaN. Filling the gaps with the mean avoids that,
    # and dilutes each central moment by a known share.
    means = (values * counted).sum(axis=2) / np.maximum(counts, 1)
    values = np.where(counted, values, means[..., None])
    shares = np.maximum(counts, 1) / values.shape[2]
    deviations = np.sqrt(values.var(axis=2) / shares)
    with warnings.catch_warnings(action="ignore"):
        skews = scipy.stats.skew(values, axis=2) * np.sqrt(shares)
        kurtoses = scipy.stats.kurtosis(values, axis=2, fisher=False) * shares - 3
    varies = deviations > np.maximum(1e-4, 1e-5 * np.abs(means))
    moments = [means, deviations, np.where(varies, skews, 0), np.where(varies, kurtoses, 0)]
    rows = np.c_[np.transpose(moments).reshape(steps, -1), counts[0] / np.diff(bounds)]
    summary = rows.mean(axis=0)
    summary[:4] *= steps / max(np.count_nonzero(counts[0]), 1)
    return np.vstack([summary, rows])


def library_prosody(samples):
    return library_statistics(library_tracks(samples))
