"""Speech detection over a whole recording."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import Samples
from slid_batch.speech.impostors import impostor_frames
from slid_batch.speech.runs import Ranges, bridge, runs_of
from slid_batch.speech.segmenter import FRAME, Segmenter, window_weights

_SHORTEST_PAUSE, _SHORTEST_SPEECH = 6, 6  # Frames: a tenth of a second.


@dataclass(frozen=True)
class Speech:
    """`ranges` are in samples. `voices` has each window's first frame and its voices' bits."""

    ranges: Ranges
    voices: list[tuple[int, NDArray[np.uint8]]]


def detect_speech(samples: Samples, segmenter: Segmenter) -> Speech:
    """Let the windows vote on each frame. `samples` must hold at least a tenth of a second."""
    votes = np.zeros(len(samples) // FRAME, np.float32)
    voices = []
    for window in segmenter(samples):
        probability = np.where(impostor_frames(window), 0, window.speech_probability)
        span = slice(window.first_frame, window.first_frame + len(probability))
        votes[span] += (probability - 0.5) * window_weights(len(probability))
        if (is_speech := probability > 0.5).any():
            voices.append((window.first_frame, window.voices * is_speech))
    runs = bridge(runs_of(votes > 0), gap=_SHORTEST_PAUSE)
    return Speech(runs[runs[:, 1] - runs[:, 0] >= _SHORTEST_SPEECH] * FRAME, voices)
