"""Channels to mono: their mean, except that a channel is inverted where it would cancel the rest.

Two signals are compared by their agreement, 2 cov(a, b) / (var(a) + var(b)). It is 1 for equal
signals, -1 for opposite ones, and near 0 if they are unrelated or one is much the louder.
"""

from collections import defaultdict

import numpy as np

from slid_batch.audio.samples import Floats

WINDOW_SECONDS = 0.05
RELATED = 0.3
OPPOSED = -0.8  # The mean is 9.5 dB weaker than it would be with one signal inverted.
CANCELLED = -0.995  # 26 dB weaker.
# Spaced microphones are opposed for the length of a vowel; a wiring fault lasts.
LASTING_WINDOWS = 10
SILENT_POWER = 1e-9  # About one step of 16-bit audio.


class Downmix:
    """Mixes the consecutive blocks of one recording."""

    def __init__(self) -> None:
        self._polarities: defaultdict[int, _Polarity] = defaultdict(_Polarity)

    def __call__(self, channels: Floats, rate: int) -> Floats:
        """Turn shape (channels, time) into (time,)."""
        mix: Floats = channels[0]
        if len(channels) == 1:
            return mix
        window = round(WINDOW_SECONDS * rate)
        for index, channel in enumerate(channels[1:]):
            total = mix + channel
            for span in self._polarities[index].inverted_spans(mix, channel, window):
                total[span] = mix[span] - channel[span]
            mix = total
        mix *= np.float32(1 / len(channels))
        return mix


class _Polarity:
    """Follows whether one channel is wired against the mix of those before it."""

    def __init__(self) -> None:
        self._inverted = False

    def inverted_spans(self, mix: Floats, channel: Floats, window: int) -> list[slice]:
        count = len(mix) // window
        if count == 0:
            return [slice(None)] if self._inverted else []
        a, b = (x[: count * window].reshape(count, window) for x in (mix, channel))
        products = np.vecdot(a, b) / window
        if not self._inverted and products.min() >= 0:
            return []

        ones = np.ones(window, np.float32)
        mean_a, mean_b = (np.vecdot(x, ones) / window for x in (a, b))
        shared = 2 * (products - mean_a * mean_b)
        power = (np.vecdot(a, a) + np.vecdot(b, b)) / window
        # Silence with an offset leaves only rounding errors once the offset is taken out.
        floor = SILENT_POWER + 1e-5 * power
        power = np.maximum(power - mean_a**2 - mean_b**2, 0)
        agreement = np.where(power > floor, shared / np.maximum(power, floor), 0)

        spans = []
        edges = np.flatnonzero(np.diff(agreement < -RELATED, prepend=False, append=False))
        previous_end = 0
        for start, end in edges.reshape(-1, 2).tolist():
            self._forget_if_in_phase(agreement[previous_end:start])
            overall = shared[start:end].sum() / power[start:end].sum()
            lasting = end - start >= LASTING_WINDOWS
            if overall < CANCELLED or (overall < OPPOSED and (lasting or self._inverted)):
                self._inverted = True
                spans.append(slice(start * window, end * window if end < count else None))
            previous_end = end
        self._forget_if_in_phase(agreement[previous_end:])
        return spans

    def _forget_if_in_phase(self, agreement: Floats) -> None:
        self._inverted = self._inverted and not (agreement > RELATED).any()
