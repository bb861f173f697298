"""What levels tell of speech: how clipped and how noisy it is, and where it dips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.speech.runs import Ranges, overlaps, runs_of

_FRAME = SAMPLE_RATE // 50
_BLOCK = 3000 * _FRAME
_CEILING = 0.95
_QUIET_SHARE = 0.1
_FEWEST_PAUSE_FRAMES = 25
_DIGITAL_SILENCE = 1e-10
_LOWEST_DB, _HIGHEST_DB = -20.0, 60.0
_LULL_POWER, _LULL_CONTEXT_FRAMES = 0.01, 100
_FEWEST_LULL_FRAMES = 6  # Longer than the closure of most consonants.
_LONGEST_LULL = SAMPLE_RATE // 2


class Quality(NamedTuple):
    clipping: float
    snr_db: float
    lulls: Ranges
    """Dips within the speech that are too brief for a detector, yet likely to part two words."""


def measure_quality(samples: Samples, speech: Ranges, *, others: Ranges | None = None) -> Quality:
    """Measure the `speech`, which must be sorted, apart and at least a frame long.

    `clipping` is the share of its samples within 5% of its peak. The noise is the median level of
    the pauses in which none of `others` speaks; with under half a second of those, it is that of
    the quietest speech.
    """
    starts = np.arange(len(samples) // _FRAME) * _FRAME
    frames = np.column_stack([starts, starts + _FRAME])
    is_speech = overlaps(frames, speech) >= _FRAME // 2
    is_pause = overlaps(frames, speech if others is None else others) == 0

    def blocks() -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
        for start in range(0, len(frames) * _FRAME, _BLOCK):
            block = samples[start : min(start + _BLOCK, len(frames) * _FRAME)].reshape(-1, _FRAME)
            yield block, is_speech[start // _FRAME :][: len(block)]

    measures = [(block.var(axis=1), np.abs(block[own]).max(initial=0)) for block, own in blocks()]
    power = np.concatenate([powers for powers, _ in measures])
    # Resampling and lossy codecs overshoot full scale at a clipped edge.
    ceiling = _CEILING * min(max(peak for _, peak in measures), 1)
    clipped = sum(np.count_nonzero(np.abs(block[own]) > ceiling) for block, own in blocks())
    # Padding and muted lines say nothing of the noise under the speech.
    pauses = power[is_pause & (power > _DIGITAL_SILENCE)]
    has_pauses = len(pauses) >= _FEWEST_PAUSE_FRAMES
    noise = np.median(pauses) if has_pauses else np.quantile(power[is_speech], _QUIET_SHARE)
    signal = max(power[is_speech].mean() - noise, _DIGITAL_SILENCE**2)
    snr_db = np.clip(10 * np.log10(signal / max(noise, _DIGITAL_SILENCE)), _LOWEST_DB, _HIGHEST_DB)
    clipping = clipped / (is_speech.sum() * _FRAME)
    return Quality(float(clipping), float(snr_db), _lulls(power, speech))


def _lulls(power: Floats, speech: Ranges) -> Ranges:
    runs = runs_of(power < _LULL_POWER * maximum_filter1d(power, _LULL_CONTEXT_FRAMES))
    lulls = runs[runs[:, 1] - runs[:, 0] >= _FEWEST_LULL_FRAMES] * _FRAME
    # A long dip may be a soft voice beside a loud one, so only its middle counts.
    middles = lulls.sum(axis=1, keepdims=True) // 2
    lulls = np.clip(lulls, middles - _LONGEST_LULL // 2, middles + _LONGEST_LULL // 2)
    padded = lulls + np.array([-_FRAME, _FRAME])
    return np.asarray(lulls[overlaps(padded, speech) == padded[:, 1] - padded[:, 0]])
