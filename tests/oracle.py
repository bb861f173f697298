"""The published features as plain librosa calls: the oracle of the tests, the benchmark's peer."""

import librosa
import numpy as np

RATE = 16_000


def librosa_mfcc44(samples):
    mfcc = librosa.feature.mfcc(y=samples, sr=RATE, n_mfcc=20)
    centroid = librosa.feature.spectral_centroid(y=samples, sr=RATE)
    rate = librosa.feature.zero_crossing_rate(samples)
    return np.r_[
        mfcc.mean(1), mfcc.var(1), centroid.mean(), centroid.var(), rate.mean(), rate.var()
    ]


def librosa_file(path):
    """Return a row of 44 values for each slice of a file."""
    samples, _ = librosa.effects.trim(librosa.load(path, sr=RATE)[0], top_db=20)
    slices = (samples[start : start + 4 * RATE] for start in range(0, len(samples), 4 * RATE))
    return np.array([librosa_mfcc44(piece) for piece in slices if len(piece) >= RATE])


def assert_agrees(ours, librosas):
    np.testing.assert_allclose(ours, librosas, rtol=1e-3, atol=1e-3)
