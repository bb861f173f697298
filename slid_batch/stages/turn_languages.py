"""The language of each turn, as the stage that fills `turns` under `slid run`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.engine.stage import Given, Processor, Result, fingerprint_of
from slid_batch.language.shares import Share, Spell, near_others, parts_of, pooled, worth_hearing
from slid_batch.language.verdict import Choice, Verdict
from slid_batch.speech.runs import length_of, overlapped, overlaps
from slid_batch.speech.tape import Tape
from slid_batch.stages.diarize import PLAIN_TURNS, DiarizeStage
from slid_batch.stages.identify import STRETCHES, IdentifyStage
from slid_batch.stages.line import Line
from slid_batch.stages.rows import in_time_order, ranges_of, stack, times_of
from slid_batch.stages.turns import TURNS, TurnsStage, publish_plain

if TYPE_CHECKING:
    from slid_batch.language.ear import Ear

_Odds = dict[str | None, float]

# How much likelier a language is that the recording holds: for a share, which may bring a new
# one, and for a single turn. The language that either has so far is likelier again.
_SHARES_ODDS, _TURNS_ODDS, _EXPECTED_ODDS = 5.0, 50.0, 3.0
# Identification's windows have already sampled a longer turn.
_SHORTEST_CHECKED, _LONGEST_CHECKED = SAMPLE_RATE // 2, 15 * SAMPLE_RATE
_SCOUTED, _JUDGED = 3 * SAMPLE_RATE, 4 * SAMPLE_RATE


class TurnLanguagesStage(TurnsStage):
    """Sorts each speaker's turns by the languages found, and hears what is in doubt.

    A share is judged as a whole, so that a short turn draws on the speaker's others. Then single
    turns are checked, because diarization gives some to the wrong speaker.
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
        return {**super().identity(), "version": 4, "identify": self._identify.fingerprint}

    @property
    def fingerprint(self) -> str:
        """It begins as that of plain turns, so that `slid diarize` leaves the languages be."""
        return f"{fingerprint_of(super().identity())}+{fingerprint_of(self.identity())}"

    def load(self) -> Processor:
        return partial(self._process, *self._identify.identifier.load_ears())

    def _process(self, judge: Ear, scout: Ear, given: Given) -> Result:
        plain = given.results["diarize"]
        if not (plain.rows and STRETCHES.folder in given.results["identify"].rows):
            return publish_plain(given)
        turns = plain.rows[PLAIN_TURNS.folder]
        ranges, speakers = ranges_of(turns), np.array(turns["speaker"])
        channels = dict(zip(turns["speaker"], turns["channel"], strict=True))
        lines = {channel: Line(given, channel) for channel in dict.fromkeys(channels.values())}
        hearing = _Hearing(judge, scout, self._identify.choice)
        shares = [
            share
            for name, channel in channels.items()
            for share in lines[channel].shares_of(name, ranges[speakers == name])
        ]
        if len(channels) > 1:  # What was found of a lone speaker is already that speaker's.
            doubted, shares = worth_hearing(shares)
            for share in doubted:
                shares += hearing.divide(share, lines[channels[share.speaker]])
        checked = [
            part
            for channel, line in lines.items()
            for part in hearing.check([s for s in shares if channels[s.speaker] == channel], line)
        ]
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
            for share in pooled(checked)
        ]
        return replace(plain, rows={TURNS.folder: in_time_order(stack(groups))})


class _Hearing:
    def __init__(self, judge: Ear, scout: Ear, choice: Choice) -> None:
        self._judge, self._scout, self._choice = judge, scout, choice
        self._unwanted = set(choice.languages) - set(choice.allowed)

    def divide(self, share: Share, line: Line) -> list[Share]:
        """Hear a share end to end, and divide it again by what is found."""
        from slid_batch.language.listening import listen

        if not len(speech := line.clearest(share.turns)):
            return [share]
        tape, spells = Tape.around(line.sound, speech), []
        ears = {"judge": self._judge, "scout": self._scout}
        odds = _odds_for(share, line.present, _SHARES_ODDS)
        for passage in listen(tape, tape.pauses(speech), **ears, is_one_voice=True):
            verdict = self._decide(passage.probabilities, odds)
            start = int(tape.locate(passage.start, passage.end)[0, 0])
            spells.append(Spell(start, verdict.language, verdict.confidence))
        return parts_of(share.speaker, share.turns, spells)

    def check(self, shares: list[Share], line: Line) -> Iterator[Share]:
        """Yield the shares of a line, with each doubtful turn apart and heard by itself."""
        # Where the user named the languages, speech in none of them is a finding, not a doubt.
        present = {share.language for share in shares if share.language or self._unwanted}
        shares = pooled(shares)
        for share, is_near in zip(shares, near_others(shares), strict=True):
            is_doubted = is_near & line.unconfirmed(share)
            if not is_doubted.all():
                yield share._replace(turns=share.turns[~is_doubted])
            for turn in share.turns[is_doubted, None]:
                yield self._check_turn(share._replace(turns=turn), line, present)

    def _check_turn(self, turn: Share, line: Line, present: set[str | None]) -> Share:
        """A turn may move to another of the languages `present`. It is too short to bring one."""
        from slid_batch.language.opinions import favours, opinion_on

        speech, rivals = line.clearest(turn.turns), present - {turn.language}
        if not (rivals and _SHORTEST_CHECKED <= length_of(speech) <= _LONGEST_CHECKED):
            return turn
        tape = Tape.around(line.sound, speech)
        brief, fuller = _middle(tape, _SCOUTED), _middle(tape, _JUDGED)
        if self._scout is not self._judge and favours(turn.language, rivals, brief, self._scout):
            return turn
        probabilities = opinion_on(fuller, self._judge).probabilities(self._judge)
        # Speech that has no language yet may be in one that long odds would drown.
        held = _TURNS_ODDS if turn.language else _SHARES_ODDS * _EXPECTED_ODDS
        odds = _odds_for(turn, present, held)
        odds |= dict.fromkeys(self._unwanted, odds.get(None, 1))  # Null stands for these.
        language, confidence, _ = self._decide(probabilities, odds)
        return (
            turn._replace(language=language, confidence=confidence) if language in rivals else turn
        )

    def _decide(self, probabilities: Floats, odds: _Odds) -> Verdict:
        weights = np.array([odds.get(language, 1) for language in self._judge.languages])
        return self._choice.decide([probabilities * weights])


def _middle(tape: Tape, length: int) -> Floats:
    """The ends of a turn are the likeliest to hold its neighbours' words."""
    spare = max(len(tape) - length, 0) // 2
    return tape[spare : len(tape) - spare]


def _odds_for(share: Share, present: Collection[str | None], held: float) -> _Odds:
    return dict.fromkeys(present, held) | {share.language: held * _EXPECTED_ODDS}
