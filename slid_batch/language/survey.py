"""Short windows over all the speech, heard only where the language may change."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.language.ear import Ear
from slid_batch.language.timeline import (
    CLEAR_LEAD,
    HOLD,
    PROOF,
    Labels,
    changes_in,
    cut_at_pauses,
    evidence_of,
    smooth,
)
from slid_batch.speech.runs import runs_of
from slid_batch.speech.tape import Pauses, Tape

_WINDOW_SECONDS, _EDGE_SECONDS = 4.0, 1.6
_STRIDE, _FEW_WINDOWS, _WINDOWS_PER_CHECK = 3, 24, 15
_MANY_EXAMPLES = 8
_CLEAR_PAUSE = SAMPLE_RATE * 2 // 5
_DOUBT = 1.5  # A window whose label trails by this much is worth a closer look.


class Survey:
    """The evidence for each window. At first it is the scout's, and a window unheard has none."""

    def __init__(self, tape: Samples, pauses: Pauses, scout: Ear) -> None:
        self._tape, self._pauses, self.ear = tape, pauses, scout
        self.edges = np.array(cut_at_pauses(0, len(tape), pauses, seconds=_WINDOW_SECONDS))
        count = len(self.edges) - 1
        self._evidence = np.zeros((count, len(scout.languages)), np.float32)
        self.is_heard = np.zeros(count, bool)
        self._reach = 1
        stride = min(-(-count // _FEW_WINDOWS), _STRIDE)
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

    def hand_over(self, judge: Ear, labels: Labels, languages: Labels, upheld: list[int]) -> None:
        """Go on with the judge, which calls the `labels` its `languages`.

        A language that the scout hears badly leaves only weak windows, each with another favourite.
        The judge hears the weakest, and the windows where the scout was sure count as heard,
        if the judge `upheld` their label.
        """
        rows, leads = np.arange(len(labels)), self._leads(labels) * np.isin(labels, upheld)
        weakest = np.argsort(np.where(self.is_heard, leads, np.inf))
        self.ear, self.is_heard, self._reach = judge, leads >= CLEAR_LEAD, 2
        self._evidence = np.empty((len(rows), len(judge.languages)), np.float32)
        # What the judge leaves unheard leans to the language that it has now.
        self._evidence[:] = -np.where(self.is_heard, 2 * leads, 1)[:, None]
        self._evidence[rows, languages] = 0
        self.hear_around(weakest[: 2 + len(rows) // _WINDOWS_PER_CHECK].tolist(), reach=0)

    def tape_of(self, is_wanted: NDArray[np.bool_]) -> Tape:
        return Tape(self._tape, self.edges[runs_of(is_wanted)])

    def bears_out(self, labels: Labels) -> NDArray[np.bool_]:
        """Return which windows were heard, and clearly sounded like their label."""
        return self.is_heard & (self._leads(labels) >= CLEAR_LEAD)

    def best_examples(self, labels: Labels, label: int) -> NDArray[np.bool_]:
        """Return the windows by which to judge one of several labels.

        One that was not heard may be in any language. A weak one often holds two, and speech that
        is half of each would make the two languages sound like one.
        """
        is_own = labels == label
        is_heard = is_own & self.is_heard
        if np.count_nonzero(is_heard) < _MANY_EXAMPLES:
            return np.asarray(is_heard if is_heard.any() else is_own)
        leads = self._leads(labels)
        return np.asarray(is_heard & (leads >= np.median(leads[is_heard])))

    def hear_around(self, windows: list[int], *, reach: int) -> bool:
        """Return whether any of them was new."""
        is_wanted = np.zeros_like(self.is_heard)
        is_wanted[windows] = True
        is_new = binary_dilation(is_wanted, np.ones(2 * reach + 1)) & ~self.is_heard
        for window in np.flatnonzero(is_new):
            self._evidence[window] = self._weigh(*self.edges[window : window + 2])
        self.is_heard |= is_new
        return bool(is_new.any())

    def place_changes(self, changes: list[int], labels: Labels) -> list[int]:
        """Return where the language changes, in or between the windows on each side of a change."""
        places = [0]
        for window in changes:
            start, middle, end = self.edges[window - 1 : window + 2].tolist()
            old, new = labels[window - 1 : window + 1]
            leads = self._evidence[window - 1 : window + 1][:, [old, new]] @ [1, -1] * [1, -1]
            pause = self._pauses.length_at(middle)
            if pause >= HOLD or (pause >= _CLEAR_PAUSE and leads.min() > PROOF):
                places.append(middle)
                continue
            edges = [
                *cut_at_pauses(max(start, places[-1]), middle, self._pauses, seconds=_EDGE_SECONDS),
                *cut_at_pauses(middle, end, self._pauses, seconds=_EDGE_SECONDS)[1:],
            ]
            scores = np.cumsum(self._leanings(edges, edges.index(middle), old, new))[:-1]
            scores += [min(self._pauses.length_at(edge) / _CLEAR_PAUSE, 1) for edge in edges[1:-1]]
            places.append(edges[1 + scores.argmax()])
        return places[1:]

    def _leanings(self, edges: list[int], middle: int, old: int, new: int) -> Floats:
        """Return how far `old` leads `new` in each piece, heard outwards from `edges[middle]`.

        Past the first piece that sounds like its side's language, all are taken to be in it.
        """
        leanings = np.full(len(edges) - 1, CLEAR_LEAD, np.float32)
        leanings[middle:] *= -1
        for side, pieces in ((1, range(middle)[::-1]), (-1, range(middle, len(leanings)))):
            for piece in pieces:
                evidence = self._weigh(*edges[piece : piece + 2])
                leanings[piece] = evidence[old] - evidence[new]
                if side * leanings[piece] > 0:
                    break
        return leanings

    def _leads(self, labels: Labels) -> Floats:
        """Return how far each window's label is ahead of every other language."""
        rows, rivals = np.arange(len(labels)), self._evidence.copy()
        rivals[rows, labels] = -np.inf
        leads: Floats = self._evidence[rows, labels] - rivals.max(axis=1)
        return leads

    def _weigh(self, start: int, end: int) -> Floats:
        return evidence_of(self.ear.logits(self._tape[start:end]), (end - start) / SAMPLE_RATE)
