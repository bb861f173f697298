"""Conversations spliced from recordings of single speakers, with labels by construction."""

import csv
import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.signal
import soxr
from safetensors import safe_open

from slid_batch.diarization.models import TDNN_WEIGHTS
from slid_batch.speech.runs import bridge, runs_of
from tests.helpers import read_audio

RATE = 16_000
_FRAME = 320


@dataclass(frozen=True)
class Conversation:
    """`turns` are (start, end, speaker), in seconds."""

    samples: np.ndarray
    turns: list[tuple[float, float, str]]


def unseen_speakers(corpora, source):
    """Return the files of each speaker in `source` whom the default embedder was not trained on."""
    files = defaultdict(list)
    if source == "speakers":
        for path in sorted((corpora / source).glob("*.opus")):
            files[path.name.partition("-")[0]].append(path)
        return dict(files)
    with safe_open(TDNN_WEIGHTS, "np") as weights:
        held_out = json.loads(weights.metadata()["held_out"])
    with (corpora / source / "manifest.csv").open() as manifest:
        for row in csv.DictReader(manifest):
            if source == "telephone" or row["speaker"] in held_out:
                files[row["speaker"]].append(corpora / source / row["path"])
    return dict(files)


@cache
def phrases(path):
    """Return the stretches of a recording between its pauses, at one level."""
    samples = read_audio(path)
    energy = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME).var(axis=1)
    floor, loud = np.quantile(energy, [0.05, 0.95])
    runs = bridge(runs_of(energy > max(loud / 300, min(5 * floor, loud / 10))), gap=15) * _FRAME
    return [samples[a:b] * (0.1 / np.sqrt(loud)) for a, b in runs if b - a > 0.5 * RATE]


def splice(voices, seed, *, seconds=120, overlap=0.0, noise_db=None, room=False, telephone=False):
    """Let `voices`, a dict of each speaker's files, take turns until time or speech runs out.

    `overlap` is the share of turns that begin before the last one ends. In a `room`, each speaker
    has a seat with its own echoes.
    """
    random = np.random.default_rng(seed)
    files = max(15, seconds // 8)
    left = {
        name: [p for at in random.permutation(len(paths))[:files] for p in phrases(paths[at])]
        for name, paths in voices.items()
    }
    gains = {name: 10 ** random.uniform(-0.4, 0.2) for name in voices}
    waiting, placed, end, name = list(voices), [], RATE // 2, None
    while waiting or end < seconds * RATE:
        able = [other for other in left if left[other] and (other != name or len(left) == 1)]
        if not able:
            break
        name = waiting.pop() if waiting else able[random.integers(len(able))]
        cuts_in = len(left) > 1 and placed and random.random() < overlap
        start = end + int(RATE * (-random.uniform(0.1, 0.5) if cuts_in else random.uniform(0.1, 1)))
        wanted = start + RATE * random.uniform(1, 7)
        while left[name] and start < wanted:
            phrase = left[name].pop(0)
            placed.append((start, phrase * gains[name], name))
            end = start + len(phrase)
            start = end + int(RATE * random.uniform(0.3, 0.7))
    samples = random.normal(0, 0.05 * 10 ** (-(noise_db or 55) / 20), end + RATE // 2)
    seats = {name: _echoes(random) for name in voices if room}
    for start, phrase, name in placed:
        heard = scipy.signal.oaconvolve(phrase, seats[name]) if room else phrase
        samples[start : start + len(heard)] += heard
    turns = [(start / RATE, (start + len(phrase)) / RATE, name) for start, phrase, name in placed]
    return Conversation((by_telephone(samples) if telephone else samples).astype(np.float32), turns)


def _echoes(random):
    """An impulse response that falls by 60 dB in half a second, and holds half of the energy."""
    tail = random.standard_normal(RATE // 2) * np.logspace(0, -3, RATE // 2)
    return np.r_[1, tail[1:] / np.linalg.norm(tail)] / np.sqrt(2)


def by_telephone(samples):
    """Pass 300 to 3,400 Hz, at 8 kHz, through 8-bit mu-law."""
    band = scipy.signal.butter(4, [300, 3400], "bandpass", fs=RATE, output="sos")
    narrow = soxr.resample(scipy.signal.sosfilt(band, samples), RATE, 8000).clip(-1, 1)
    codes = np.round(127 * np.log1p(255 * np.abs(narrow)) / np.log(256))
    return soxr.resample(np.sign(narrow) * (256 ** (codes / 127) - 1) / 255, 8000, RATE)


def built_conversations(corpora, source, count, *, seed=0, most=8, **conditions):
    """Yield `count` conversations of 1, 2, ... `most` speakers, half with overlap and noise."""
    speakers = unseen_speakers(corpora, source)
    for index in range(count):
        random = np.random.default_rng([seed, index])
        names = random.choice(list(speakers), 1 + index % min(most, len(speakers)), replace=False)
        rough = {"overlap": 0.3, "noise_db": 20} if random.random() < 0.5 else {}
        voices = {str(name): speakers[name] for name in names}
        yield splice(voices, random, **{"seconds": 40 + 12 * len(names)} | rough | conditions)
