"""The k-means method's features: mean MFCCs of each stretch between silences."""

import numpy as np
import scipy.fft
from scipy.ndimage import correlate1d

from slid_batch.audio.samples import Floats, Samples
from slid_batch.diarization.spectra import magnitudes, mel_filters
from slid_batch.speech.impostors import impostor_frames
from slid_batch.speech.runs import Ranges, runs_of
from slid_batch.speech.segmenter import FRAME, Window

_GATE_FRAME, _SILENCE = 320, 0.05
_FULL_SCALE_QUANTILE = 0.99  # Not the peak, so that one click does not silence the rest.
_BLOCK = 500 * _GATE_FRAME

_HOP, _COEFFICIENTS = 160, 12
_TAPER = np.hamming(400).astype(np.float32)
_REGRESSION = np.arange(-2, 3) / 10
_CONTEXT = 4 * _HOP  # What a delta of deltas sees on each side.


def find_stretches(samples: Samples) -> Ranges:
    """Return the sample ranges between silences, without blocks of tones, music or noise."""
    whole = len(samples) // _GATE_FRAME * _GATE_FRAME
    peaks = [
        _peaks(samples[start : min(start + _BLOCK, whole)]) for start in range(0, whole, _BLOCK)
    ]
    if not peaks:
        return np.empty((0, 2), np.int64)
    threshold = _SILENCE * float(np.quantile(np.concatenate(peaks), _FULL_SCALE_QUANTILE))
    is_loud = [block > threshold for block in peaks]
    for index, block in enumerate(is_loud):
        # The last block is judged with what came before it, as it may be very short.
        start = max(min(index * _BLOCK, whole - _BLOCK), 0)
        block &= _may_be_speech(samples[start : min(start + _BLOCK, whole)], threshold)
    return runs_of(np.concatenate(is_loud)) * _GATE_FRAME


def _peaks(sound: Floats) -> Floats:
    peaks: Floats = np.abs(sound - sound.mean()).reshape(-1, _GATE_FRAME).max(axis=1)
    return peaks


def _may_be_speech(sound: Floats, threshold: float) -> bool:
    places = np.arange(len(sound) // FRAME) * FRAME // _GATE_FRAME
    is_loud = (_peaks(sound) > threshold)[places]
    window = Window(0, sound, is_loud.astype(np.float32), is_loud.astype(np.uint8))
    return bool((is_loud & ~impostor_frames(window)).any())


def mfccs(sound: Floats, *, deltas: bool) -> Floats:
    """Return shape (frames, 12), or (frames, 36) with deltas and delta-deltas."""
    bands = magnitudes(sound, taper=_TAPER, hop=_HOP) @ mel_filters(16, 300, 3000)
    tracks = [scipy.fft.dct(np.log(bands + 1e-10), norm="ortho")[:, 1 : 1 + _COEFFICIENTS]]
    for _ in range(2 * deltas):
        tracks.append(correlate1d(tracks[-1], _REGRESSION, axis=0, mode="nearest"))
    return np.hstack(tracks)


def mean_mfccs(samples: Samples, stretches: Ranges, *, deltas: bool) -> Floats:
    """Average, for each stretch, the frames that begin in it."""
    sums = np.zeros((len(stretches), _COEFFICIENTS * (1 + 2 * deltas)))
    edges = stretches.ravel()
    for start in range(0, edges[-1], _BLOCK):
        before = min(start, _CONTEXT)
        sound = samples[start - before : start + _BLOCK + _CONTEXT + len(_TAPER)]
        frames = mfccs(np.pad(sound, (0, len(_TAPER))), deltas=deltas)[before // _HOP :]
        frames = frames[: _BLOCK // _HOP]
        places = edges.searchsorted(start + np.arange(len(frames)) * _HOP, side="right")
        is_inside = places % 2 == 1
        np.add.at(sums, places[is_inside] // 2, frames[is_inside])
    means: Floats = (sums / (np.diff(stretches) // _HOP)).astype(np.float32)
    return means
