"""The voice embedder's training examples: who is heard, at which speeds, through which channels."""

import csv
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import soxr

from slid_batch.audio.decode import decode
from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.diarization import tdnn
from slid_batch.diarization.embedders import without_pauses
from slid_batch.diarization.spectra import mel_filters

SOURCES = ("commonvoice", "voxlingua", "malayalam")
SPEEDS = (0.87, 0.93, 1.0, 1.07, 1.15, 1.24)  # Each makes a new speaker. Most real ones are men.
CROP = 74  # Frames: 1.2 s.


def read_speakers(corpora: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """Return the training speakers' files, and a quarter of those who say enough for a test."""
    files, seconds = defaultdict(list), defaultdict[str, float](float)
    for source in SOURCES:
        with (corpora / source / "manifest.csv").open() as manifest:
            for row in csv.DictReader(manifest):
                files[row["speaker"]].append(corpora / source / row["path"])
                seconds[row["speaker"]] += float(row["duration_s"])
    held_out = [name for name in files if seconds[name] > 14 and zlib.crc32(name.encode()) % 4 == 0]
    return {name: paths for name, paths in files.items() if name not in held_out}, held_out


def speech_of(paths: list[Path]) -> Floats:
    """Join one speaker's recordings, at one level and without their pauses."""
    parts = []
    for path in paths:
        with path.open("rb") as file, decode(file) as audio:
            speech = without_pauses(audio.samples[:])
        parts.append(speech / speech.std())
    return np.concatenate(parts)


def at_speed(speech: Floats, speed: float) -> Floats:
    return np.asarray(soxr.resample(speech, SAMPLE_RATE * speed, SAMPLE_RATE))


def crops(voices: list[Floats], chosen: list[int], random: np.random.Generator) -> Floats:
    """Return two augmented crops of each chosen voice, which share no frame if it has enough."""
    powers = []
    for voice in (voices[index] for index in chosen):
        first = random.integers(len(voice))
        second = first + CROP + random.integers(max(len(voice) - 2 * CROP, 1))
        powers += [voice[(start + np.arange(CROP)) % len(voice)] for start in (first, second)]
    return tdnn.levels(augment(np.stack(powers), random))


def augment(powers: Floats, random: np.random.Generator) -> Floats:
    """Put each crop in another room and channel. Band powers add, so this needs no waveform."""
    count, frames, bands = powers.shape
    hertz = mel_filters(bands).argmax(axis=0) * SAMPLE_RATE / 512
    waves = np.cos(np.outer(np.arange(1, 6), np.linspace(0, np.pi, bands)))

    def some(share: float) -> list[int]:
        return [int(index) for index in np.flatnonzero(random.random(count) < share)]

    def curve(decibels: float) -> Floats:
        return np.asarray(10 ** (random.normal(0, decibels / np.arange(1, 6)) @ waves / 10), "f4")

    def mix(index: int, other: Floats, least: float, most: float) -> None:
        ratio = powers[index].mean() / other.mean() * 10 ** (-random.uniform(least, most) / 10)
        powers[index] += np.float32(ratio) * other

    lags = np.subtract.outer(np.arange(frames), np.arange(frames))
    for index in some(0.25):
        fall = 6 * tdnn.HOP / SAMPLE_RATE / random.uniform(0.15, 0.8)
        echoes = np.tril(10 ** (-fall * np.abs(lags)), -1).astype(np.float32) @ powers[index]
        mix(index, echoes * random.standard_exponential(echoes.shape, np.float32), -2, 12)
    for index in some(0.1):
        mix(index, powers[index - 1], 12, 25)
    for index in some(0.45):
        hiss = random.standard_exponential((frames, bands + 1), np.float32)
        mix(index, (hiss[:, 1:] + hiss[:, :-1]) * curve(8), 5, 30)
    for index in some(0.6):
        powers[index] *= curve(3)
    for index in some(0.1):
        powers[index] /= 1 + (hertz / random.uniform(4500, 7500)) ** 60
    for index in some(0.25):  # A telephone's band, and its codec's noise, which follows the speech.
        powers[index] *= np.exp(0.3 * random.standard_normal((frames, bands), np.float32))
        powers[index] /= 1 + (hertz / random.uniform(3300, 3800)) ** 60
        powers[index] /= 1 + (random.uniform(50, 330) / hertz) ** 8
    return powers
