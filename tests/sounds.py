"""Sounds that are not speech, different for every seed."""

import numpy as np
import scipy.signal

RATE = 16_000
KEYS = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)]
RINGS = [
    ((440, 480), [2, 4]),
    ((400, 450), [0.4, 0.2, 0.4, 2]),
    ((425,), [1, 4]),
    ((425,), [0.25, 0.25]),
    ((480, 620), [0.5, 0.5]),
    ((375, 400, 425), [0.4, 0.2, 0.4, 2]),
    ((1000,), [60]),
]


def _sines(frequencies, time):
    return sum(np.sin(2 * np.pi * frequency * time) for frequency in frequencies)


def ring(random, time):
    frequencies, cadence = RINGS[random.integers(len(RINGS))]
    is_on = np.searchsorted(np.cumsum(cadence), time % sum(cadence)) % 2 == 0
    return _sines(frequencies, time) * is_on


def keys(random, time):
    period = random.uniform(0.15, 0.6)
    pressed = np.array(KEYS)[random.integers(len(KEYS), size=int(time[-1] / period) + 1)]
    return _sines(pressed[(time / period).astype(int)].T, time) * (time % period < 0.6 * period)


def hum(random, time):
    vibrato = random.choice([0, 0.01, 0.03]) * np.sin(2 * np.pi * random.uniform(3, 7) * time)
    phase = 2 * np.pi * random.uniform(50, 400) * np.cumsum(1 + vibrato) / RATE
    tremolo = 1 + random.choice([0, 0.5, 1]) * np.sin(2 * np.pi * random.uniform(1, 5) * time)
    return tremolo * sum(np.sin(k * phase) / k for k in range(1, random.integers(2, 15)))


def sweep(random, time):
    period = random.uniform(0.5, 8)
    return scipy.signal.chirp(
        time % period, random.uniform(80, 600), period, random.uniform(700, 4000)
    )


def siren(random, time):
    pitch = random.uniform(600, 1000) + 300 * np.sin(2 * np.pi * random.uniform(0.5, 4) * time)
    wave = [np.sin, scipy.signal.square, scipy.signal.sawtooth][random.integers(3)]
    return wave(2 * np.pi * np.cumsum(pitch) / RATE)


def chords(random, time, intervals=(0, 4, 7)):
    beat, decay = random.choice([0.2, 0.25, 0.4, 0.5, 1, 2]), random.choice([0, 1.5, 4])
    notes = random.integers(-12, 14, size=int(time[-1] / beat) + 1)[(time / beat).astype(int)]
    since = time % beat
    vibrato = random.choice([0, 0, 0.005]) * np.sin(2 * np.pi * 5 * time)
    phase = 2 * np.pi * np.cumsum(220 * 2 ** (notes / 12) * (1 + vibrato)) / RATE
    harmonics = range(1, random.integers(2, 9))
    sound = sum(np.sin(k * phase * 2 ** (step / 12)) / k for step in intervals for k in harmonics)
    attack = np.minimum(since / random.choice([0.001, 0.02, 0.1]), 1)
    return sound * attack * np.exp(-decay * since)


def melody(random, time):
    return chords(random, time, intervals=(0,))


def noise(random, time):
    spectrum = np.fft.rfft(random.standard_normal(len(time)))
    slope = np.maximum(np.fft.rfftfreq(len(time), 1 / RATE), 20) ** -random.choice([0, 0.5, 1])
    swell = np.sin(2 * np.pi * random.uniform(0.5, 5) * time)
    return np.fft.irfft(spectrum * slope, len(time)) * [1, 1 + swell, swell > 0][random.integers(3)]


KINDS = (ring, keys, hum, sweep, siren, chords, melody, noise)


def sound(kind, seed, seconds=None):
    random = np.random.default_rng(seed)
    time = np.arange(round((seconds or random.uniform(3, 10)) * RATE)) / RATE
    samples = kind(random, time)
    hiss = random.choice([0, 0.001, 0.02]) * random.standard_normal(len(time))
    return (0.3 * (samples / np.abs(samples).max() + hiss)).astype(np.float32)
