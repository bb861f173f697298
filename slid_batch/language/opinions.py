"""What the judge makes of a stretch of speech, and whether two stretches differ in language."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.language.ear import Ear
from slid_batch.language.timeline import CLEAR_LEAD, PROOF

_PASSAGE_SECONDS, _WHOLE_SECONDS, _SECONDS_PER_PASSAGE = 8, 20, 200
_LONG_SECONDS = 10
_FAIR_LEAD = 1.0
_UNLIKE = 3.0  # The lead of a language over one that does not sound like it.


class Opinion(NamedTuple):
    logits: Floats
    """A row for each passage heard."""
    heard_seconds: float
    length: int
    """Of all the speech that it stands for."""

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
        return bool((self.logits.max(axis=1) - self.logits[:, self.language] > PROOF).any())

    def is_apart_from(self, other: Opinion) -> bool:
        """Long speech needs less of a lead, unless the other's sounds like its language too."""
        is_clear = self.heard_seconds > _LONG_SECONDS and other.lead_over(self.language) > _UNLIKE
        return self.lead_over(other.language) > (CLEAR_LEAD if is_clear else PROOF)


def opinion_on(tape: Samples, judge: Ear) -> Opinion:
    """Hear short speech whole, and long speech in passages: twice as many if they disagree."""
    seconds = len(tape) / SAMPLE_RATE
    if seconds <= _WHOLE_SECONDS:
        return Opinion(judge.logits(tape[:])[None], seconds, len(tape))
    count, length = 2 + int(seconds / _SECONDS_PER_PASSAGE), _PASSAGE_SECONDS * SAMPLE_RATE

    def hear(shift: int) -> list[Floats]:
        """Hear a passage from each of `count` equal parts, `shift` samples past its middle."""
        middles = [(2 * i + 1) * len(tape) // (2 * count) + shift for i in range(count)]
        return [judge.logits(tape[at - length // 2 : at + length // 2]) for at in middles]

    rows, spare = hear(0), (len(tape) // count - length) // 2
    if len({row.argmax() for row in rows}) > 1 and spare >= length:
        rows += hear(spare)
    return Opinion(np.array(rows), len(rows) * _PASSAGE_SECONDS, len(tape))


def favours(language: str | None, rivals: Collection[str | None], tape: Samples, ear: Ear) -> bool:
    """Whether `ear` prefers `language` to its rivals by a margin. None stands for any other."""
    if language is None or not {language, *rivals} <= {None, *ear.languages}:
        return False
    logits = dict(zip(ear.languages, ear.logits(tape[:]), strict=True))
    own = logits.pop(language)
    return all(own - logits[name] > _FAIR_LEAD for name in logits if {None, name} & {*rivals})


def reconcile(opinions: dict[int, Opinion], flukes: set[int]) -> dict[int, Opinion]:
    """Return the opinion that stands for each label's speech.

    From the longest down, a label takes a language that is already known, unless there is proof
    of another. The `flukes` always take a known one.
    """
    standing: dict[int, Opinion] = {}
    known: list[Opinion] = []
    for label, opinion in sorted(opinions.items(), key=lambda item: -item[1].length):
        nearest = min(known, key=lambda other: opinion.lead_over(other.language), default=None)
        if nearest is None or (label not in flukes and opinion.is_apart_from(nearest)):
            known.append(nearest := opinion)
        standing[label] = nearest
    return standing
