"""Whisper checkpoints, loaded once for each process and calibrated."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch

from slid_batch.audio.samples import Floats
from slid_batch.language.arithmetic import Arithmetic
from slid_batch.language.ear import Ear
from slid_batch.language.log_mel import at_speaking_level
from slid_batch.language.models import Checkpoint
from slid_batch.language.whisper import LONGEST, Whisper

_FITTED_SECONDS = 20
_CLEAR_LEAD, _SCOUTS_SHARE = 2.5, 0.3
_STEP_FRAMES = 50  # One second.


@dataclass(frozen=True)
class Temperature:
    """What divides the logits of so many seconds of speech. `scripts/calibrate.py` fits it."""

    at_five_seconds: float = 0.64
    exponent: float = -0.32

    def __call__(self, seconds: float) -> float:
        return float(self.at_five_seconds * (min(seconds, _FITTED_SECONDS) / 5) ** self.exponent)


def load_whisper(checkpoint: Checkpoint, arithmetic: str) -> Whisper:
    return _load(checkpoint, checkpoint.source.version, arithmetic)


def whisper_ear(checkpoint: Checkpoint, arithmetic: str) -> Ear:
    whisper = load_whisper(checkpoint, arithmetic)

    def logits(samples: Floats) -> Floats:
        return whisper.logits(at_speaking_level(samples))

    return Ear(whisper.languages, logits, Temperature())


def with_second_opinion(judge: Ear, scout: Ear) -> Ear:
    """Where the judge is torn, the scout has a share of the vote: their errors differ."""
    if judge is scout or judge.languages != scout.languages:
        return judge

    def logits(samples: Floats) -> Floats:
        own = judge.logits(samples)
        second, first = np.sort(own)[-2:]
        if first - second >= _CLEAR_LEAD:
            return own
        return own + np.float32(_SCOUTS_SHARE) * (scout.logits(samples) - own)

    return replace(judge, logits=logits)


def encoder_features(whisper: Whisper, samples: Floats) -> Floats:
    """Return the mean of the encoder's states, then their mean over each step of about a second."""
    pieces = np.array_split(at_speaking_level(samples), -(-len(samples) // LONGEST))
    states = np.concatenate([whisper.states(piece) for piece in pieces])
    steps = np.array_split(states, max(round(len(states) / _STEP_FRAMES), 1))
    return np.array([rows.mean(axis=0) for rows in (states, *steps)])


@lru_cache(maxsize=3)  # A judge, a scout and the encoder of the features.
def _load(checkpoint: Checkpoint, _version: str, arithmetic: str) -> Whisper:
    torch.set_num_threads(1)  # Dask gives each core a task of its own.
    return Whisper(checkpoint, Arithmetic.choose(arithmetic))
