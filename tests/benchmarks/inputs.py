"""Corpora as people bring them, at any size, from VoxLingua107's speech."""

import os
from functools import cache

import numpy as np
import soundfile
import soxr

from tests.audio.recordings import encoded
from tests.helpers import CORPORA, read_audio

RATE = 16_000
DISTINCT = 50


@cache
def languages():
    """Each language's clips. A clip has one speaker."""
    folders = sorted(path for path in (CORPORA / "voxlingua").iterdir() if path.is_dir())
    clips = {folder.name: sorted(folder.rglob("*.ogg"))[:12] for folder in folders}
    return {name: list(map(read_audio, paths)) for name, paths in clips.items() if paths}


def speech(seconds, number=0):
    clips = list(languages().values())[number % len(languages())]
    return np.resize(np.roll(np.concatenate(clips), -number * 50_000), round(seconds * RATE))


def write_wav(path, samples, rate=RATE, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype)


def one_file(folder, size):
    write_wav(folder / "clip.wav", speech(5 * size))


def clips(folder, size, *, count=5000, seconds=3):
    """As `<language>/<speaker>/<file>`."""
    names = list(languages())
    for index in range(count * size):
        own = index % DISTINCT
        first = folder / names[own % 5] / f"speaker{own}" / f"{own}.wav"
        if index < DISTINCT:
            write_wav(first, speech(seconds, own % 5 + len(names) * own))
        else:
            os.link(first, first.with_name(f"{index}.wav"))


def books(folder, size):
    folder.mkdir()
    for name, form, codec, rate in (
        ("a.m4a", "ipod", "aac", 44_100),
        ("b.opus", "ogg", "libopus", 48_000),
    ):
        samples = soxr.resample(speech(360 * size), RATE, rate, "LQ")
        (folder / name).write_bytes(encoded(samples, form, codec, rate, bit_rate=48_000))


def calls(folder, size, *, seconds=90):
    """Two parties in two languages, one on each channel, taking turns."""
    names = list(languages())
    for number in range(2 * size):
        turn = np.arange(seconds * RATE) // (6 * RATE) % 2
        parties = [speech(seconds, 2 * number + side) * (turn == side) for side in (0, 1)]
        path = folder / names[2 * number % len(names)] / f"agent{number}" / "call.wav"
        write_wav(path, soxr.resample(np.column_stack(parties), RATE, 8000), 8000, "ULAW")


def lopsided(folder, size):
    """One file as long as all the others together."""
    clips(folder, size, count=60, seconds=60)
    with soundfile.SoundFile(folder / "long.wav", "w", RATE, 1) as file:
        for _ in range(6 * size):
            file.write(speech(600))
