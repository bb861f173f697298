"""Following the language through any length of speech, at a cost far below hearing all of it.

A cheap model, the scout, samples short windows and finds where the language seems to change. An
accurate one, the judge, then names each of the scout's languages from a few long passages.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.special import softmax

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.language.timeline import Labels, changes_in, cut_at_pauses, evidence_of, smooth
from slid_batch.speech.runs import Ranges, runs_of
from slid_batch.speech.tape import Pauses, Tape

# Speech this brief is taken as one language, and longer speech if there is no break in it.
_ONE_TURN_SECONDS, _UNBROKEN_SECONDS, _BREAK = 6, 10, SAMPLE_RATE
_WINDOW_SECONDS, _EDGE_SECONDS = 4.0, 1.6
_STRIDE, _FEW_WINDOWS, _NEARBY_WINDOWS = 3, 15, 6
_PASSAGE_SECONDS, _WHOLE_SECONDS, _SECONDS_PER_PASSAGE = 8, 20, 200
_CLEAR_PAUSE = SAMPLE_RATE * 2 // 5
# Differences of logits: what is worth a closer look, and what shows another language.
_DOUBT, _PROOF = 1.5, 5.0


@dataclass(frozen=True)
class Ear:
    """A model. Its logits, divided by the temperature for their seconds, are calibrated."""

    languages: tuple[str, ...]
    logits: Callable[[Floats], Floats]
    temperature: Callable[[float], float] = lambda _: 1.0


class Passage(NamedTuple):
    """A stretch in one language, with a probability for each language of the judge."""

    start: int
    end: int
    probabilities: Floats


class _Opinion(NamedTuple):
    logits: Floats
    """A row for each passage heard."""
    heard_seconds: float
    length: int

    def probabilities(self, judge: Ear) -> Floats:
        scaled = self.logits.mean(axis=0) / judge.temperature(self.heard_seconds)
        return np.asarray(softmax(scaled), np.float32)

    def is_divided(self) -> bool:
        others = self.logits[:, self.logits.mean(axis=0).argmax()]
        return bool((self.logits.max(axis=1) - others > _PROOF).any())


def listen(
    tape: Samples, pauses: Pauses, *, judge: Ear, scout: Ear, expected: str | None = None
) -> list[Passage]:
    """Return consecutive passages that cover `tape`, which holds only speech.

    Where a scout has already found only the `expected` language, the judge's assent is enough.
    """
    has_break = pauses.lengths.max(initial=0) >= _BREAK
    is_brief = len(tape) <= (_ONE_TURN_SECONDS if has_break else _UNBROKEN_SECONDS) * SAMPLE_RATE
    if is_brief or expected:
        opinion = _judge(tape, judge)
        whole = Passage(0, len(tape), opinion.probabilities(judge))
        assents = judge.languages[whole.probabilities.argmax()] == expected
        if is_brief or (assents and not opinion.is_divided()):
            return [whole]
    survey = _Survey(tape, pauses, scout)
    opinions: dict[int, _Opinion] = {}
    known: list[int] = []
    while True:
        labels = survey.labels(known)
        groups = {int(label): survey.ranges(labels == label) for label in np.unique(labels)}
        for label, ranges in groups.items():
            group = Tape(tape, ranges)
            if label not in opinions or not 0.5 < len(group) / opinions[label].length < 2:
                opinions[label] = _judge(group, judge)
        if scout is not judge and any(opinions[label].is_divided() for label in groups):
            # The scout takes two languages for one.
            return listen(tape, pauses, judge=judge, scout=judge)
        verdicts = _verdicts({label: opinions[label] for label in groups}, judge)
        changes = changes_in(np.array([verdicts[label].argmax() for label in labels]))
        # Where the language changes once, it may change back within a few words.
        is_first_change = bool(changes) and not known
        known = list(groups) if changes else known
        if not (survey.hear_around(changes, reach=_NEARBY_WINDOWS) or is_first_change):
            break
    edges = [0, *survey.place_changes(changes, labels), len(tape)]
    return [
        Passage(start, end, verdicts[labels[first]])
        for (start, end), first in zip(pairwise(edges), [0, *changes], strict=True)
    ]


def _judge(tape: Samples, judge: Ear) -> _Opinion:
    seconds = len(tape) / SAMPLE_RATE
    if seconds <= _WHOLE_SECONDS:
        return _Opinion(judge.logits(tape[:])[None], seconds, len(tape))
    count, length = 2 + int(seconds / _SECONDS_PER_PASSAGE), _PASSAGE_SECONDS * SAMPLE_RATE
    starts = [(2 * i + 1) * len(tape) // (2 * count) - length // 2 for i in range(count)]
    logits = np.array([judge.logits(tape[start : start + length]) for start in starts])
    return _Opinion(logits, count * _PASSAGE_SECONDS, len(tape))


def _verdicts(opinions: dict[int, _Opinion], judge: Ear) -> dict[int, Floats]:
    """Return probabilities for each of the scout's labels, longest first.

    A label takes a language that is already known, unless the judge has proof of another.
    """
    verdicts: dict[int, Floats] = {}
    known: dict[int, Floats] = {}
    for label, opinion in sorted(opinions.items(), key=lambda item: -item[1].length):
        logits = opinion.logits.mean(axis=0)
        nearest = max(known, key=lambda language: logits[language], default=None)
        if nearest is None or logits.max() - logits[nearest] > _PROOF:
            nearest = int(logits.argmax())
            known[nearest] = opinion.probabilities(judge)
        verdicts[label] = known[nearest]
    return verdicts


class _Survey:
    """The scout's evidence for each window. A window that it has not heard has none."""

    def __init__(self, tape: Samples, pauses: Pauses, scout: Ear) -> None:
        self._tape, self._pauses, self._scout = tape, pauses, scout
        self._edges = np.array(cut_at_pauses(0, len(tape), pauses, seconds=_WINDOW_SECONDS))
        count = len(self._edges) - 1
        self._evidence = np.zeros((count, len(scout.languages)), np.float32)
        self._is_heard = np.zeros(count, bool)
        stride = 1 if count <= _FEW_WINDOWS else _STRIDE
        self.hear_around([*range(0, count, stride), count - 1], reach=0)

    def labels(self, known: list[int]) -> Labels:
        """Smooth the evidence, after hearing the neighbours of each window that is against it."""
        while True:
            labels = smooth(self._evidence, known)
            is_doubted = self._evidence[np.arange(len(labels)), labels] < -_DOUBT
            changes = changes_in(labels)
            unsettled = [*np.flatnonzero(is_doubted), *changes, *(i - 1 for i in changes)]
            if not self.hear_around(unsettled, reach=1):
                return labels

    def ranges(self, windows: Labels) -> Ranges:
        return self._edges[runs_of(windows)]

    def hear_around(self, windows: list[int], *, reach: int) -> bool:
        """Return whether any of them was new."""
        is_wanted = np.zeros_like(self._is_heard)
        is_wanted[windows] = True
        is_new = binary_dilation(is_wanted, np.ones(2 * reach + 1)) & ~self._is_heard
        for window in np.flatnonzero(is_new):
            self._evidence[window] = self._weigh(*self._edges[window : window + 2])
        self._is_heard |= is_new
        return bool(is_new.any())

    def place_changes(self, changes: list[int], labels: Labels) -> list[int]:
        """Return where the language changes, in or between the windows on each side of a change."""
        places = [0]
        for window in changes:
            start, middle, end = self._edges[window - 1 : window + 2].tolist()
            old, new = labels[window - 1 : window + 1]
            leads = self._evidence[window - 1 : window + 1][:, [old, new]] @ [1, -1] * [1, -1]
            if leads.min() > _PROOF and self._pauses.length_at(middle) >= _CLEAR_PAUSE:
                places.append(middle)
                continue
            edges = [
                *cut_at_pauses(max(start, places[-1]), middle, self._pauses, seconds=_EDGE_SECONDS),
                *cut_at_pauses(middle, end, self._pauses, seconds=_EDGE_SECONDS)[1:],
            ]
            evidence = np.array([self._weigh(*piece) for piece in pairwise(edges)])
            scores = np.cumsum(evidence[:, old] - evidence[:, new])[:-1]
            scores += [min(self._pauses.length_at(edge) / _CLEAR_PAUSE, 1) for edge in edges[1:-1]]
            places.append(edges[1 + scores.argmax()])
        return places[1:]

    def _weigh(self, start: int, end: int) -> Floats:
        return evidence_of(self._scout.logits(self._tape[start:end]), (end - start) / SAMPLE_RATE)
