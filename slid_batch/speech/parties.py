"""Calls that have one party on each channel."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from slid_batch.audio.samples import MOST_TRACKS, SAMPLE_RATE, Audio, Floats, Samples
from slid_batch.errors import DecodeError

Parties = dict[int | None, Samples]
"""What to listen to, by channel; None stands for the downmix."""

_FRAME = SAMPLE_RATE // 20
_BLOCK = 1200 * _FRAME
_ECHO_FRAMES = 11
_LEAD_DB, _SLIGHT_LEAD_DB, _ACTIVE_DB = 10.0, 3.0, 15.0
_AUDIBLE_DB, _UNRELATED_CORRELATION = 30.0, 0.5
_FLOOR = 1e-9
_FEWEST_FRAMES = 10
_ONE_SOURCE_CORRELATION, _MOST_CENTRED, _MOST_SHARED = 0.8, 0.05, 0.5


def parties_of(audio: Audio, channels: Literal["auto", "split", "mix"]) -> Parties:
    """Return the channels without each other's crosstalk, or the downmix.

    `auto` splits where the channels take turns, and no voice is in the middle between them; or
    where they have nothing in common, as when one plays music.
    `split` takes channels that are copies of each other for one.
    """
    if audio.channel is not None:
        return {audio.channel: audio.samples}
    if channels == "split" and audio.channels > MOST_TRACKS:
        raise DecodeError(f"it has {audio.channels} channels; up to {MOST_TRACKS} can be split")
    if channels == "mix" or not audio.tracks or len(audio.samples) < _FRAME:
        return {0 if channels == "split" else None: audio.samples}
    levels, correlation = _measure(audio.tracks)
    is_active = levels > np.quantile(levels, 0.05, axis=1, keepdims=True) + _ACTIVE_DB
    peaks = maximum_filter1d(levels, _ECHO_FRAMES, axis=1)
    second, loudest = np.sort(peaks, axis=0)[-2:]
    is_heard, is_one_source = is_active.any(axis=0), correlation > _ONE_SOURCE_CORRELATION
    leads = peaks >= second + _LEAD_DB
    owned = np.count_nonzero(leads & is_active, axis=1)
    is_shared = is_heard & ~leads.any(axis=0)
    takes_turns = (
        np.count_nonzero(owned >= _FEWEST_FRAMES) > 1
        and is_shared.sum() < _MOST_SHARED * owned.sum()
        and (is_shared & is_one_source).sum() < _MOST_CENTRED * owned.sum()
    )
    if not takes_turns and _are_unrelated(levels, peaks, is_one_source):
        return dict(enumerate(audio.tracks))
    if channels == "auto" and not takes_turns:
        return {None: audio.samples}
    # Where the waveforms agree, a slight lead is enough to tell whose voice it is.
    is_spoken = is_heard & (loudest - second >= np.where(is_one_source, _SLIGHT_LEAD_DB, _LEAD_DB))
    if is_spoken.sum() < min(_FEWEST_FRAMES, (is_heard & is_one_source).sum()):
        return {0: audio.tracks[0]}
    return {
        channel: _Muted(track, _crosstalk(loudest - peaks[channel], is_spoken))
        for channel, track in enumerate(audio.tracks)
    }


def _are_unrelated(levels: Floats, peaks: Floats, is_one_source: NDArray[np.bool_]) -> bool:
    """Microphones in one room rise and fall together, and so does a channel with its leak."""
    loud = np.quantile(levels, 0.9, axis=1)
    if np.ptp(loud) > _AUDIBLE_DB or is_one_source.mean() > _MOST_CENTRED:
        return False
    with np.errstate(invalid="ignore"):  # A steady level has no correlation.
        together = np.atleast_2d(np.corrcoef(peaks))[np.triu_indices(len(peaks), 1)]
    return not (together > _UNRELATED_CORRELATION).any()


def _crosstalk(deficit: Floats, is_spoken: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark where a channel trails the loudest by as much as it does when it is only leaking."""
    leaks = deficit[is_spoken & (deficit > 0)]
    usual = np.median(leaks) if len(leaks) else np.inf
    return deficit >= max(usual - _LEAD_DB, min(usual, _LEAD_DB) / 2)


def _measure(tracks: tuple[Samples, ...]) -> tuple[Floats, Floats]:
    """Return each track's level in each frame, and the highest correlation of two tracks there."""
    length, pairs = len(tracks[0]) // _FRAME * _FRAME, np.triu_indices(len(tracks), 1)
    levels, correlations = [], []
    for start in range(0, length, _BLOCK):
        block = slice(start, min(start + _BLOCK, length))
        frames = np.stack([track[block].reshape(-1, _FRAME) for track in tracks], axis=1)
        frames -= frames.mean(axis=2, keepdims=True)
        products = frames @ frames.mT / _FRAME
        power = products.diagonal(axis1=1, axis2=2) + _FLOOR
        scales = np.sqrt(power[:, pairs[0]] * power[:, pairs[1]])
        correlations.append((np.abs(products[:, *pairs]) / scales).max(axis=1))
        levels.append(10 * np.log10(power))
    return np.concatenate(levels).T, np.concatenate(correlations)


class _Muted:
    def __init__(self, samples: Samples, is_muted: NDArray[np.bool_]) -> None:
        self._samples, self._is_open = samples, ~np.r_[is_muted, is_muted[-1]]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, window: slice, /) -> Floats:
        samples = self._samples[window]
        first, offset = divmod(window.indices(len(self))[0], _FRAME)
        gate = self._is_open[first : first + len(samples) // _FRAME + 2].repeat(_FRAME)
        return np.where(gate[offset : offset + len(samples)], samples, np.float32(0))
