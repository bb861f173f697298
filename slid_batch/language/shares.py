"""Sorting a speaker's turns by language."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.speech.runs import Ranges, bridge, intersect, length_of, overlaps

_SHORTEST_PART, _SHORTEST_SHARE = SAMPLE_RATE, 3 * SAMPLE_RATE
_ENOUGH_CONFIRMED = 3 * SAMPLE_RATE
_HEARD_OF_SHARE, _LEAST_BUDGET, _BUDGET_OF_SPEECH = 16 * SAMPLE_RATE, 50 * SAMPLE_RATE, 0.1
_NEAR = 15 * SAMPLE_RATE


class Spell(NamedTuple):
    """What a speaker speaks from `start` until the next spell."""

    start: int
    language: str | None
    confidence: float
    is_confirmed: bool = False
    """Whether this speaker was heard alone in it, and clearly in that language."""


class Share(NamedTuple):
    """A speaker's turns, or parts of turns, in one language."""

    speaker: str
    language: str | None
    confidence: float
    turns: Ranges
    confirmed: int
    """How many of its samples lie in confirmed spells."""

    @property
    def length(self) -> int:
        return length_of(self.turns)

    @property
    def is_settled(self) -> bool:
        enough = min(_ENOUGH_CONFIRMED, self.length / 2)
        return self.language is not None and self.confirmed >= enough


def shares_of(speaker: str, turns: Ranges, spells: Sequence[Spell]) -> list[Share]:
    """Sort a speaker's turns by language. A run that is not settled stays apart, to be heard.

    What is too brief to judge joins the speaker's main share.
    """
    parts = groupby(parts_of(speaker, turns, spells), lambda part: part.language)
    runs = [_joined(list(run)) for _, run in parts]
    settled = pooled([run for run in runs if run.is_settled])
    doubted = [run for run in runs if not run.is_settled]
    long = [run for run in doubted if run.length >= _SHORTEST_SHARE]
    short = pooled([run for run in doubted if run.length < _SHORTEST_SHARE])
    main, *others = sorted([*settled, *long, *short], key=lambda share: -share.length)
    least = min(_SHORTEST_SHARE, main.length / 4)
    brief = [main._replace(turns=one.turns, confirmed=0) for one in others if one.length < least]
    return [_joined([main, *brief]), *(one for one in others if one.length >= least)]


def worth_hearing(shares: Sequence[Share]) -> tuple[list[Share], list[Share]]:
    """Return the longest unsettled shares that the recording can afford, and all the others."""
    ranked = sorted(shares, key=lambda share: (share.is_settled, -share.length))
    costs = np.cumsum([min(one.length, _HEARD_OF_SHARE) for one in ranked if not one.is_settled])
    budget = max(_LEAST_BUDGET, _BUDGET_OF_SPEECH * sum(share.length for share in shares))
    count = np.count_nonzero(costs <= budget)
    return ranked[:count], ranked[count:]


def near_others(shares: Sequence[Share]) -> list[NDArray[np.bool_]]:
    """Mark each share's turns that have no language, or lie near a turn in another."""
    reach = {}
    for language in {share.language for share in shares}:
        others = [share.turns for share in shares if share.language != language]
        turns = np.concatenate([np.empty((0, 2), np.int64), *others])
        reach[language] = bridge(np.maximum(turns + np.array([-_NEAR, _NEAR]), 0), gap=0)
    return [(overlaps(s.turns, reach[s.language]) > 0) | (s.language is None) for s in shares]


def parts_of(speaker: str, turns: Ranges, spells: Sequence[Spell]) -> list[Share]:
    """Return each spell's part of the turns. A change near the edge of a turn moves to the edge."""
    starts = np.array([spell.start for spell in spells[1:]], np.int64)
    around = turns[np.maximum(np.searchsorted(turns[:, 0], starts, "right") - 1, 0)]
    nearer = around[np.arange(len(starts)), np.abs(around - starts[:, None]).argmin(axis=1)]
    changes = np.where(np.abs(nearer - starts) < _SHORTEST_PART, nearer, starts)
    edges = np.maximum.accumulate([0, *changes, turns[-1, 1]])
    parts = (intersect(turns, np.array([bounds])) for bounds in pairwise(edges))
    return [
        Share(speaker, spell.language, spell.confidence, part, length * spell.is_confirmed)
        for spell, part in zip(spells, parts, strict=True)
        if (length := length_of(part))
    ]


def pooled(shares: Sequence[Share]) -> list[Share]:
    """Return one share for each speaker and language."""
    alike = defaultdict(list)
    for share in shares:
        alike[share.speaker, share.language].append(share)
    return list(map(_joined, alike.values()))


def _joined(shares: Sequence[Share]) -> Share:
    _, _, confidences, turns, confirmed = zip(*shares, strict=True)
    return shares[0]._replace(
        confidence=float(np.average(confidences, weights=list(map(length_of, turns)))),
        turns=bridge(np.concatenate(turns), gap=0),
        confirmed=sum(confirmed),
    )
