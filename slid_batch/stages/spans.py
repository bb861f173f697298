"""From stretches of speech in one language to a recording's timeline of languages."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.language.verdict import Choice
from slid_batch.speech.runs import Ranges, bridge, length_of, overlaps
from slid_batch.stages.rows import columns_of, ranges_of, times_of

_PAUSE_IN_TURN = _SHORTEST_TURN = SAMPLE_RATE


class Stretch(NamedTuple):
    """Speech in one language on one channel, and the probability of each language."""

    channel: int | None
    speech: Ranges
    probabilities: Floats
    is_confirmed: bool


def speech_in(stretches: Sequence[Stretch]) -> Ranges:
    """Return where anyone speaks."""
    return bridge(np.concatenate([stretch.speech for stretch in stretches]), gap=0)


def rows_of(stretches: Sequence[Stretch], choice: Choice) -> dict[str, Any]:
    """Return a row for each stretch."""
    verdicts = [choice.decide([stretch.probabilities]) for stretch in stretches]
    return {
        "channel": [stretch.channel for stretch in stretches],
        **times_of(np.array([[own.speech[0, 0], own.speech[-1, 1]] for own in stretches])),
        "language": [verdict.language for verdict in verdicts],
        "confidence": [verdict.confidence for verdict in verdicts],
        "is_confirmed": [stretch.is_confirmed for stretch in stretches],
    }


def spans_of(stretches: Sequence[Stretch], choice: Choice) -> dict[str, Any]:
    """Return a row for each spell of one language, in order and without overlap."""
    anyone = speech_in(stretches)
    if len({stretch.channel for stretch in stretches}) > 1:
        stretches = _taking_turns(stretches)
    spans = []
    for language, group in groupby(stretches, lambda s: choice.decide([s.probabilities]).language):
        _, speech, probabilities, _ = zip(*group, strict=True)
        confidence = choice.decide(probabilities, list(map(length_of, speech))).confidence
        start, end = speech[0][0, 0] / SAMPLE_RATE, speech[-1][-1, 1] / SAMPLE_RATE
        spans.append({"start": start, "end": end, "language": language, "confidence": confidence})
    columns = columns_of(spans)
    return columns | {"speech_seconds": overlaps(ranges_of(columns), anyone) / SAMPLE_RATE}


def _taking_turns(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Put the channels on one timeline. Who began first holds it; a brief word takes no turn."""
    alike = groupby(stretches, lambda stretch: (stretch.channel, stretch.probabilities.argmax()))
    turns = [
        run[0]._replace(speech=turn[None])
        for run in (list(group) for _, group in alike)
        for turn in bridge(np.concatenate([own.speech for own in run]), gap=_PAUSE_IN_TURN)
    ]
    turns.sort(key=lambda turn: turn.speech[0, 0])
    shortest = min(_SHORTEST_TURN, max(length_of(turn.speech) for turn in turns))
    held: list[Stretch] = []
    for turn in turns:
        rest = np.maximum(turn.speech, held[-1].speech[0, 1] if held else 0)
        if length_of(rest) >= shortest:
            held.append(turn._replace(speech=rest))
    return held
