"""The `turns` table: diarization's turns, and under `slid run` the language of each."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table, fingerprint_of
from slid_batch.language.shares import Share, Spell, parts_of, pooled, shares_of, worth_hearing
from slid_batch.speech.runs import (
    Ranges,
    intersect,
    length_of,
    overlapped,
    overlaps,
    without,
)
from slid_batch.speech.tape import Tape
from slid_batch.stages.diarize import PLAIN_TURNS, DiarizeStage
from slid_batch.stages.identify import STRETCHES, VERDICT, IdentifyStage
from slid_batch.stages.rows import in_time_order, ranges_of, stack, times_of
from slid_batch.stages.speech import all_speech, speech_by_channel

if TYPE_CHECKING:
    from slid_batch.language.ear import Ear

TURNS = Table("turns", pa.schema([*PLAIN_TURNS.schema, *VERDICT]))

_FILLED = 0.8
# How much likelier a language is that the recording holds, and one that the spans give the share.
_PRESENT_WEIGHT, _EXPECTED_WEIGHT = 5.0, 15.0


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
    """Sorts each speaker's turns by the languages found, and hears the shares in doubt.

    A share is judged as a whole, so that a short turn draws on the speaker's others.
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
        return {**super().identity(), "version": 2, "identify": self._identify.fingerprint}

    @property
    def fingerprint(self) -> str:
        """It begins as that of plain turns, so that `slid diarize` leaves the languages be."""
        return f"{fingerprint_of(super().identity())}+{fingerprint_of(self.identity())}"

    def load(self) -> Processor:
        return partial(self._process, *self._identify.identifier.load_ears())

    def _process(self, judge: Ear, scout: Ear, given: Given) -> Result:
        plain = given.results["diarize"]
        if not (plain.rows and STRETCHES.folder in given.results["identify"].rows):
            return _publish(given)
        turns = plain.rows[PLAIN_TURNS.folder]
        ranges, speakers = ranges_of(turns), np.array(turns["speaker"])
        channels = dict(zip(turns["speaker"], turns["channel"], strict=True))
        lines = {channel: _Line(given, channel) for channel in set(channels.values())}
        shares = [
            share
            for name, channel in channels.items()
            for share in lines[channel].shares_of(name, ranges[speakers == name])
        ]
        if len(channels) > 1:  # What was found of a lone speaker is already that speaker's.
            doubted, shares = worth_hearing(shares)
            for share in doubted:
                shares += self._listen(share, lines[channels[share.speaker]], judge, scout)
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
            for share in pooled(shares)
        ]
        return replace(plain, rows={TURNS.folder: in_time_order(stack(groups))})

    def _listen(self, share: Share, line: _Line, judge: Ear, scout: Ear) -> list[Share]:
        """Hear a share end to end, and divide it again by what is found."""
        from slid_batch.language.listening import listen

        if not len(speech := line.clearest(share.turns)):
            return [share]
        odds = dict.fromkeys(line.present, _PRESENT_WEIGHT) | {share.language: _EXPECTED_WEIGHT}
        weights = np.array([odds.get(language, 1) for language in judge.languages])
        tape, spells = Tape.around(line.sound, speech), []
        pauses = tape.pauses(speech)
        for passage in listen(tape, pauses, judge=judge, scout=scout, is_one_voice=True):
            verdict = self._identify.choice.decide([passage.probabilities * weights])
            start = int(tape.locate(passage.start, passage.end)[0, 0])
            spells.append(Spell(start, verdict.language, verdict.confidence))
        return parts_of(share.speaker, share.turns, spells)


class _Line:
    """A channel, or the downmix, and what the earlier stages found on it."""

    def __init__(self, given: Given, channel: int | None) -> None:
        detected = given.results["speech"].rows
        turns = given.results["diarize"].rows[PLAIN_TURNS.folder]
        self._stretches = given.results["identify"].rows[STRETCHES.folder]
        self.sound = given.audio.track(channel)
        self.present = set(self._stretches["language"])
        anyone = all_speech(detected)
        self._speech = speech_by_channel(detected).get(channel, anyone)
        self._crowded = overlapped(ranges_of(turns)[[own == channel for own in turns["channel"]]])
        is_own = np.array([own == channel for own in self._stretches["channel"]])
        # A trained model hears the channels mixed.
        heard = self._speech if is_own.any() else anyone
        self._rows = np.flatnonzero(is_own | ~is_own.any())
        self._windows = ranges_of(self._stretches)[self._rows]
        self._spoken = overlaps(self._windows, heard)

    def clearest(self, turns: Ranges) -> Ranges:
        speech = intersect(self._speech, turns)
        alone = without(speech, self._crowded)
        return alone if length_of(alone) > length_of(speech) / 4 else speech

    def shares_of(self, speaker: str, turns: Ranges) -> list[Share]:
        """A window confirms only a speaker who fills it: it may sound like another's language."""
        is_filled = overlaps(self._windows, self.clearest(turns)) >= _FILLED * self._spoken
        is_near = overlaps(self._windows, turns) > 0
        found = self._stretches
        spells = [
            Spell(
                int(self._windows[index, 0]),
                found["language"][row := self._rows[index]],
                found["confidence"][row],
                bool(found["is_confirmed"][row] and is_filled[index]),
            )
            for index in np.flatnonzero(is_near | ~is_near.any())
        ]
        return shares_of(speaker, turns, spells)
