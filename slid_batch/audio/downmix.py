"""Channels to mono: their mean, except that a channel is inverted where it would cancel the rest.

Two signals are compared by their agreement, 2 cov(a, b) / (var(a) + var(b)). It is 1 for equal
signals, -1 for opposite ones, and near 0 if they are unrelated or one is much the louder.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slid_batch.audio.samples import Floats

WINDOW_SECONDS = 0.05
PROBES_PER_WINDOW = 128
RELATED = 0.3
OPPOSED = -0.8  # The mean is 9.5 dB weaker than it would be with one signal inverted.
CANCELLED = -0.995  # 26 dB weaker.
# Spaced microphones are opposed for the length of a vowel; a wiring fault lasts.
LASTING_WINDOWS = 10
SILENT_ENERGY = 2 * PROBES_PER_WINDOW * 2.0**-30  # One step of 16-bit audio in each signal.


class Downmix:
    """Mixes the consecutive blocks of one recording."""

    def __init__(self) -> None:
        self._polarities: defaultdict[int, _Polarity] = defaultdict(_Polarity)

    def __call__(self, channels: Sequence[Floats], rate: int) -> Floats:
        mix = channels[0]
        if len(channels) == 1:
            return mix
        for index, channel in enumerate(channels[1:]):
            total = mix + channel
            for span in self._polarities[index].inverted_spans(mix, channel, rate):
                total[span] = mix[span] - channel[span]
            mix = total
        mix *= np.float32(1 / len(channels))
        return mix


class _Polarity:
    """Follows whether one channel is wired against the mix of those before it."""

    def __init__(self) -> None:
        self._inverted = False

    def inverted_spans(self, mix: Floats, channel: Floats, rate: int) -> list[slice]:
        # Every few samples tell the agreement as well as all do, at a fraction of the cost.
        step = max(round(WINDOW_SECONDS * rate / PROBES_PER_WINDOW), 1)
        window = step * PROBES_PER_WINDOW
        count = len(mix) // window
        if count == 0:
            return [slice(None)] if self._inverted else []
        probed = slice(0, count * window, step)
        pair = np.array([mix[probed], channel[probed]]).reshape(2, count, PROBES_PER_WINDOW)
        pair -= pair.sum(axis=2, keepdims=True) / PROBES_PER_WINDOW
        shared = 2 * np.vecdot(pair[0], pair[1])
        power = np.vecdot(pair, pair).sum(axis=0)
        agreement = np.where(power > SILENT_ENERGY, shared / np.maximum(power, SILENT_ENERGY), 0)
        if not self._inverted and agreement.min() >= OPPOSED:
            return []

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
