"""The `turns` table: diarization's turns, and under `slid run` the language of each."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.engine.stage import Columns, Given, Processor, Result, Stage, Table, fingerprint_of
from slid_batch.speech.runs import (
    Ranges,
    bridge,
    intersect,
    length_of,
    overlapped,
    overlaps,
    without,
)
from slid_batch.speech.tape import Tape
from slid_batch.stages.diarize import PLAIN_TURNS, DiarizeStage
from slid_batch.stages.identify import SPANS, VERDICT, IdentifyStage
from slid_batch.stages.rows import in_time_order, ranges_of, stack, times_of
from slid_batch.stages.speech import speech_on

if TYPE_CHECKING:
    from slid_batch.language.listening import Ear

TURNS = Table("turns", pa.schema([*PLAIN_TURNS.schema, *VERDICT]))

_SHORTEST_PART, _SHORTEST_SHARE = SAMPLE_RATE, 3 * SAMPLE_RATE
_MOST_HEARD = 8
# How much likelier a language is that the recording holds, and one that the spans give the share.
_PRESENT_WEIGHT, _EXPECTED_WEIGHT = 5.0, 15.0


class _Spell(NamedTuple):
    """What a speaker speaks from `start` until the next spell."""

    start: int
    language: str | None
    confidence: float


class _Share(NamedTuple):
    """A speaker's turns, or parts of turns, in one language."""

    speaker: str
    language: str | None
    confidence: float
    turns: Ranges


class TurnsStage(Stage):
    name = "turns"
    tables = (TURNS,)
    cpu_seconds_per_hour = 0.0
    listens = False

    def __init__(self, diarize: DiarizeStage) -> None:
        self._diarize = diarize
        self.needs = (diarize,)

    def identity(self) -> dict[str, Any]:
        return {"diarize": self._diarize.fingerprint}

    def load(self) -> Processor:
        return _publish


def _publish(given: Given) -> Result:
    plain = given.results["diarize"]
    rows = {TURNS.folder: in_time_order(plain.rows[PLAIN_TURNS.folder])} if plain.rows else {}
    return replace(plain, rows=rows)


class TurnLanguagesStage(TurnsStage):
    """Sorts each speaker's turns by the recording's language spans, and checks the largest shares.

    A share is heard end to end, so that a short turn draws on the speaker's others.
    """

    listens = True

    def __init__(self, diarize: DiarizeStage, identify: IdentifyStage) -> None:
        super().__init__(diarize)
        self._identify = identify
        speech = next(need for need in identify.needs if need.name == "speech")
        self.needs = (speech, identify, diarize)
        self.wants_tracks = diarize.wants_tracks
        self.models, self.modules = identify.identifier.models, identify.modules
        self.worker_memory = identify.worker_memory
        self.cpu_seconds_per_hour = identify.identifier.cpu_seconds_per_hour / 4

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "version": 1, "identify": self._identify.fingerprint}

    @property
    def fingerprint(self) -> str:
        """It begins as that of plain turns, so that `slid diarize` leaves the languages be."""
        return f"{fingerprint_of(super().identity())}+{fingerprint_of(self.identity())}"

    def load(self) -> Processor:
        return partial(self._process, *self._identify.identifier.load_ears())

    def _process(self, judge: Ear, scout: Ear, given: Given) -> Result:
        from slid_batch.speech.parties import parties_of

        plain, spans = given.results["diarize"], given.results["identify"].rows.get(SPANS.folder)
        if not (plain.rows and spans):
            return _publish(given)
        turns = plain.rows[PLAIN_TURNS.folder]
        ranges, speakers = ranges_of(turns), np.array(turns["speaker"])
        channels = dict(zip(turns["speaker"], turns["channel"], strict=True))
        spells = _spells_of(spans)
        shares = [s for name in channels for s in _shares(name, ranges[speakers == name], spells)]
        if len(channels) > 1:  # The spans of a lone speaker are already that speaker's.
            parties = parties_of(given.audio, self._diarize.channels)
            shares.sort(key=_length, reverse=True)
            heard, shares = shares[:_MOST_HEARD], shares[_MOST_HEARD:]
            for share in heard:
                channel = channels[share.speaker]
                speech = speech_on(given.results["speech"].rows, channel).ranges
                crowded = overlapped(ranges[[own == channel for own in turns["channel"]]])
                speech = _clearest(intersect(speech, share.turns), crowded)
                found = self._listen(parties[channel], speech, share, spans, judge, scout)
                shares += _parts(share.speaker, share.turns, found)
        shared = overlapped(ranges)
        groups = [
            {
                "channel": channels[share.speaker],
                "speaker": share.speaker,
                **times_of(share.turns),
                "overlap_seconds": overlaps(share.turns, shared) / SAMPLE_RATE,
                "language": share.language,
                "confidence": share.confidence,
            }
            for share in _pooled(shares)
        ]
        return replace(plain, rows={TURNS.folder: in_time_order(stack(groups))})

    def _listen(
        self, sound: Samples, speech: Ranges, share: _Share, spans: Columns, judge: Ear, scout: Ear
    ) -> list[_Spell]:
        from slid_batch.language.listening import listen

        if not len(speech):
            return [_Spell(0, share.language, share.confidence)]
        tape = Tape.around(sound, speech)
        odds = dict.fromkeys(spans["language"], _PRESENT_WEIGHT) | {
            share.language: _EXPECTED_WEIGHT
        }
        weights = np.array([odds.get(language, 1) for language in judge.languages])
        pauses, spells = tape.pauses(speech), []
        for passage in listen(tape, pauses, judge=judge, scout=scout, expected=share.language):
            verdict = self._identify.choice.decide([passage.probabilities * weights])
            start = int(tape.locate(passage.start, passage.end)[0, 0])
            spells.append(_Spell(start, verdict.language, verdict.confidence))
        return spells


def _clearest(speech: Ranges, crowded: Ranges) -> Ranges:
    alone = without(speech, crowded)
    return alone if length_of(alone) > length_of(speech) / 4 else speech


def _spells_of(spans: Columns) -> list[_Spell]:
    return list(map(_Spell, ranges_of(spans)[:, 0], spans["language"], spans["confidence"]))


def _shares(speaker: str, turns: Ranges, spells: list[_Spell]) -> list[_Share]:
    """Sort a speaker's turns by language. What is too brief to judge joins the main one."""
    main, *others = sorted(_pooled(_parts(speaker, turns, spells)), key=_length, reverse=True)
    least = min(_SHORTEST_SHARE, _length(main) / 4)
    others = [main._replace(turns=one.turns) if _length(one) < least else one for one in others]
    return _pooled([main, *others])


def _parts(speaker: str, turns: Ranges, spells: list[_Spell]) -> list[_Share]:
    divided = zip(spells, _divide(turns, spells), strict=True)
    return [_Share(speaker, s.language, s.confidence, part) for s, part in divided if len(part)]


def _pooled(shares: list[_Share]) -> list[_Share]:
    """Return one share for each speaker and language."""
    alike = defaultdict(list)
    for share in shares:
        alike[share.speaker, share.language].append(share)
    return [
        _Share(
            *key,
            float(np.average([one.confidence for one in group], weights=list(map(_length, group)))),
            bridge(np.concatenate([one.turns for one in group]), gap=0),
        )
        for key, group in alike.items()
    ]


def _length(share: _Share) -> int:
    return length_of(share.turns)


def _divide(turns: Ranges, spells: list[_Spell]) -> list[Ranges]:
    """Return each spell's part of the turns. A change near the edge of a turn moves to the edge."""
    changes = []
    for spell in spells[1:]:
        start, end = turns[max(int(np.searchsorted(turns[:, 0], spell.start, "right")) - 1, 0)]
        nearer = min(start, end, key=lambda edge: abs(edge - spell.start))
        changes.append(nearer if abs(nearer - spell.start) < _SHORTEST_PART else spell.start)
    edges = np.maximum.accumulate([0, *changes, turns[-1, 1]])
    clipped = (np.clip(turns, start, end) for start, end in pairwise(edges))
    return [parts[parts[:, 0] < parts[:, 1]] for parts in clipped]
