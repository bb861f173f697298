"""Streaming resampling that gives the samples of `librosa.load(sr=16000)`."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import soxr

from slid_batch.audio.samples import SAMPLE_RATE, Floats

# soxr copies its input through several buffers, which this keeps small.
CHUNK = 131_072


def resample(blocks: Iterable[tuple[Floats, int]]) -> Iterator[Floats]:
    """Bring blocks, each given with its rate, to 16 kHz. The rate may change on the way.

    A block is mono, or has a column for each track.
    """
    for rate, group in groupby(blocks, key=itemgetter(1)):
        stretch = (samples for samples, _ in group)
        yield from stretch if rate == SAMPLE_RATE else _resample_from(rate, stretch)


def _resample_from(rate: int, blocks: Iterator[Floats]) -> Iterator[Floats]:
    first = next(blocks)
    tracks = math.prod(first.shape[1:])
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, tracks, dtype="float32", quality="HQ")
    taken = given = 0
    for block in chain([first], blocks):
        taken += len(block)
        for start in range(0, len(block), CHUNK):
            resampled = stream.resample_chunk(block[start : start + CHUNK])
            given += len(resampled)
            yield resampled
    tail = stream.resample_chunk(first[:0], last=True)
    yield tail
    # soxr rounds the length to the nearest sample; librosa rounds it up and pads.
    missing = math.ceil(taken * (SAMPLE_RATE / rate)) - given - len(tail)
    yield np.zeros((max(missing, 0), *first.shape[1:]), np.float32)
