"""The `turns` table: diarization's turns, and under `slid run` the language of each."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.engine.stage import Columns, Given, Processor, Result, Stage, Table, fingerprint_of
from slid_batch.speech.runs import Ranges, intersect, length_of, overlapped, overlaps, without
from slid_batch.speech.tape import Tape
from slid_batch.stages.diarize import PLAIN_TURNS, DiarizeStage
from slid_batch.stages.identify import SPANS, VERDICT, IdentifyStage
from slid_batch.stages.rows import in_time_order, ranges_of, stack, times_of
from slid_batch.stages.speech import speech_on

if TYPE_CHECKING:
    from slid_batch.language.listening import Ear

TURNS = Table("turns", pa.schema([*PLAIN_TURNS.schema, *VERDICT]))

_SHORTEST_PART = SAMPLE_RATE
# A language that the recording is known to hold is this much likelier for each of its speakers.
_PRESENT_WEIGHT = 5.0


class _Spell(NamedTuple):
    """What a speaker speaks from `start` until the next spell."""

    start: int
    language: str | None
    confidence: float | None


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
    """Listens to each speaker's speech end to end, so that a short turn draws on the others."""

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
        channels, shared = np.array(turns["channel"], object), overlapped(ranges)
        parties = parties_of(given.audio, self._diarize.channels)
        groups = []
        for speaker, channel in dict(zip(turns["speaker"], turns["channel"], strict=True)).items():
            own = ranges[speakers == speaker]
            if len(own) == len(ranges):
                spells = _spells_of(spans)
            else:
                speech = intersect(speech_on(given.results["speech"].rows, channel).ranges, own)
                alone = without(speech, overlapped(ranges[channels == channel]))
                clear = alone if length_of(alone) > length_of(speech) / 4 else speech
                spells = self._listen(parties[channel], clear, spans, judge=judge, scout=scout)
            for spell, parts in zip(spells, _divide(own, spells), strict=True):
                groups.append(
                    {
                        "channel": channel,
                        "speaker": speaker,
                        **times_of(parts),
                        "overlap_seconds": overlaps(parts, shared) / SAMPLE_RATE,
                        "language": spell.language,
                        "confidence": spell.confidence,
                    }
                )
        return replace(plain, rows={TURNS.folder: in_time_order(stack(groups))})

    def _listen(
        self, samples: Samples, speech: Ranges, spans: Columns, *, judge: Ear, scout: Ear
    ) -> list[_Spell]:
        from slid_batch.language.listening import listen

        if not len(speech):
            return [_Spell(0, None, None)]
        tape, present = Tape.around(samples, speech), set(spans["language"])
        only = next(iter(present)) if len(present) == 1 else None
        weights = np.array([_PRESENT_WEIGHT if each in present else 1 for each in judge.languages])
        spells = []
        for passage in listen(tape, tape.pauses(speech), judge=judge, scout=scout, expected=only):
            verdict = self._identify.choice.decide([passage.probabilities * weights])
            start = int(tape.locate(passage.start, passage.end)[0, 0])
            spells.append(_Spell(start, verdict.language, verdict.confidence))
        return spells


def _spells_of(spans: Columns) -> list[_Spell]:
    return list(map(_Spell, ranges_of(spans)[:, 0], spans["language"], spans["confidence"]))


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
