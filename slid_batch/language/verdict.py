"""From probabilities to an answer: a language, or the admission that there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import Floats

# Naming the languages makes all others this much less likely, but not impossible.
_OUTSIDE_WEIGHT = 0.2
_CANDIDATES = 5


class Verdict(NamedTuple):
    """`language` is None if it is unknown. `confidence` is the first candidate's probability."""

    language: str | None
    confidence: float
    candidates: list[dict[str, str | float]]


@dataclass(frozen=True)
class Choice:
    """`allowed` is a part of a model's `languages`, or all of them."""

    languages: tuple[str, ...]
    allowed: tuple[str, ...]
    min_confidence: float

    @cached_property
    def _is_allowed(self) -> NDArray[np.bool_]:
        return np.isin(self.languages, self.allowed)

    def decide(self, probabilities: Sequence[Floats], lengths: Sequence[int] = (1,)) -> Verdict:
        """Judge passages together. A candidate's probability is its expected share of their length.

        A main language that is certain where it is spoken is identified, whatever its share.
        """
        is_allowed = self._is_allowed
        weighted = np.array(probabilities, np.float64) * np.where(is_allowed, 1, _OUTSIDE_WEIGHT)
        rows = (weighted / weighted.sum(axis=1, keepdims=True))[:, is_allowed]
        shares = np.average(rows, axis=0, weights=lengths)
        order = np.argsort(-shares, kind="stable")[:_CANDIDATES]
        names = [self.languages[index] for index in np.flatnonzero(is_allowed)[order]]
        is_sure = (rows.max(axis=1) >= self.min_confidence).astype(bool)
        leaders = np.where(is_sure, rows.argmax(axis=1), rows.shape[1])
        is_identified = np.bincount(leaders, lengths).argmax() == order[0]
        candidates = [
            {"language": name, "probability": float(share)}
            for name, share in zip(names, shares[order], strict=True)
        ]
        return Verdict(names[0] if is_identified else None, float(shares[order[0]]), candidates)
