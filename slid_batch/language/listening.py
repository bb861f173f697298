"""Following the language through any length of speech, at a cost far below hearing all of it.

A cheap model, the scout, samples short windows and finds where the language seems to change. An
accurate one, the judge, then names each of the scout's languages from a few long passages, and
hears the windows of which the scout was least sure.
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
_LONG_SECONDS, _REVIEWED_SECONDS, _WINDOWS_PER_CHECK = 10, 30, 15
_MANY_CHANGES, _WINDOWS_PER_TURN = 16, 5
_CLEAR_PAUSE = SAMPLE_RATE * 2 // 5
# Differences of logits: from what is worth a closer look, to what shows another language.
_DOUBT, _CLEAR_LEAD, _UNLIKE, _PROOF = 1.5, 2.0, 4.0, 5.0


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

    @property
    def language(self) -> int:
        return int(self.logits.mean(axis=0).argmax())

    def lead_over(self, language: int) -> float:
        mean = self.logits.mean(axis=0)
        return float(mean.max() - mean[language])

    def is_divided(self) -> bool:
        return bool((self.logits.max(axis=1) - self.logits[:, self.language] > _PROOF).any())

    def is_apart_from(self, other: _Opinion) -> bool:
        """Long speech needs less of a lead, unless the other's sounds like its language too."""
        is_clear = self.heard_seconds > _LONG_SECONDS and other.lead_over(self.language) > _UNLIKE
        return self.lead_over(other.language) > (_CLEAR_LEAD if is_clear else _PROOF)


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
    names: dict[int, int] = {}  # The judge's language for each of the scout's, once it takes over.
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
        # The judge picks the oddest windows to hear, so one alone proves no new language.
        flukes = {
            label
            for label in groups
            if names and label not in names.values() and np.count_nonzero(labels == label) == 1
        }
        verdicts = _verdicts({label: opinions[label] for label in groups}, judge, flukes)
        changes = changes_in(np.array([verdicts[label].argmax() for label in labels]))
        # Where the language changes once, it may change back within a few words.
        is_first_change = bool(changes) and not known
        known = list(groups) if changes else known
        if survey.hear_around(changes, reach=_NEARBY_WINDOWS) or is_first_change:
            continue
        # In a dialogue of two languages the scout has heard every window, and told them apart.
        is_dialogue = len(changes) > max(_MANY_CHANGES, len(labels) / _WINDOWS_PER_TURN)
        if survey.ear is judge or is_dialogue or len(tape) <= _REVIEWED_SECONDS * SAMPLE_RATE:
            break
        names = {label: int(verdicts[label].argmax()) for label in groups}
        by_length = sorted(groups, key=lambda label: opinions[label].length)
        opinions = {names[label]: opinions[label] for label in by_length}
        known = list(opinions) if changes else []
        survey.hand_over(judge, labels, np.array([names[label] for label in labels]))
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


def _verdicts(opinions: dict[int, _Opinion], judge: Ear, flukes: set[int]) -> dict[int, Floats]:
    """Return probabilities for each of the scout's labels, longest first.

    A label takes a language that is already known, unless the judge has proof of another.
    """
    verdicts: dict[int, Floats] = {}
    known: list[_Opinion] = []
    for label, opinion in sorted(opinions.items(), key=lambda item: -item[1].length):
        nearest = min(known, key=lambda other: opinion.lead_over(other.language), default=None)
        if nearest is None or (label not in flukes and opinion.is_apart_from(nearest)):
            known.append(nearest := opinion)
        verdicts[label] = nearest.probabilities(judge)
    return verdicts


class _Survey:
    """The evidence for each window. At first it is the scout's, and a window unheard has none."""

    def __init__(self, tape: Samples, pauses: Pauses, scout: Ear) -> None:
        self._tape, self._pauses, self.ear = tape, pauses, scout
        self._edges = np.array(cut_at_pauses(0, len(tape), pauses, seconds=_WINDOW_SECONDS))
        count = len(self._edges) - 1
        self._evidence = np.zeros((count, len(scout.languages)), np.float32)
        self._is_heard = np.zeros(count, bool)
        self._reach = 1
        stride = 1 if count <= _FEW_WINDOWS else _STRIDE
        self.hear_around([*range(0, count, stride), count - 1], reach=0)

    def labels(self, known: list[int]) -> Labels:
        """Smooth the evidence, after hearing the neighbours of each window that is against it."""
        while True:
            labels = smooth(self._evidence, known)
            is_doubted = self._evidence[np.arange(len(labels)), labels] < -_DOUBT
            changes = changes_in(labels)
            is_new = self.hear_around(np.flatnonzero(is_doubted).tolist(), reach=self._reach)
            if not (self.hear_around([*changes, *(i - 1 for i in changes)], reach=1) or is_new):
                return labels

    def hand_over(self, judge: Ear, labels: Labels, languages: Labels) -> None:
        """Go on with the judge, which calls the `labels` its `languages`.

        A language that the scout hears badly leaves only weak windows, each with another favourite.
        The judge hears the weakest, and the windows where the scout was sure count as heard.
        """
        rows, rivals = np.arange(len(labels)), self._evidence.copy()
        rivals[rows, labels] = -np.inf
        leads = self._evidence[rows, labels] - rivals.max(axis=1)
        weakest = np.argsort(np.where(self._is_heard, leads, np.inf))
        self.ear, self._is_heard, self._reach = judge, leads >= _CLEAR_LEAD, 2
        self._evidence = np.empty((len(rows), len(judge.languages)), np.float32)
        # What the judge leaves unheard leans to the language that it has now.
        self._evidence[:] = -np.where(self._is_heard, 2 * leads, 1)[:, None]
        self._evidence[rows, languages] = 0
        self.hear_around(weakest[: 2 + len(rows) // _WINDOWS_PER_CHECK].tolist(), reach=0)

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
        return evidence_of(self.ear.logits(self._tape[start:end]), (end - start) / SAMPLE_RATE)
