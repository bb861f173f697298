"""A channel of a recording, or its downmix, and what the earlier stages found on it."""

import numpy as np
from numpy.typing import NDArray

from slid_batch.engine.stage import Given
from slid_batch.language.shares import Share, Spell, shares_of
from slid_batch.speech.runs import Ranges, intersect, length_of, overlapped, overlaps, without
from slid_batch.stages.diarize import PLAIN_TURNS
from slid_batch.stages.identify import STRETCHES
from slid_batch.stages.rows import ranges_of
from slid_batch.stages.speech import all_speech, speech_by_channel

_FILLED, _MOSTLY = 0.8, 0.6


class Line:
    def __init__(self, given: Given, channel: int | None) -> None:
        detected = given.results["speech"].rows
        turns = given.results["diarize"].rows[PLAIN_TURNS.folder]
        found = given.results["identify"].rows[STRETCHES.folder]
        self.sound = given.audio.track(channel)
        self.present = set(found["language"])
        anyone = all_speech(detected)
        self._speech = speech_by_channel(detected).get(channel, anyone)
        self._crowded = overlapped(ranges_of(turns)[[own == channel for own in turns["channel"]]])
        is_own = np.array([own == channel for own in found["channel"]])
        # A trained model hears the channels mixed.
        heard, rows = (self._speech, is_own) if is_own.any() else (anyone, ~is_own)
        self._windows = ranges_of(found)[rows]
        self._spoken = overlaps(self._windows, heard)
        self._languages = np.array(found["language"], object)[rows]
        self._confidences = np.array(found["confidence"])[rows]
        self._is_confirmed = np.array(found["is_confirmed"])[rows]

    def clearest(self, turns: Ranges) -> Ranges:
        speech = intersect(self._speech, turns)
        alone = without(speech, self._crowded)
        return alone if length_of(alone) > length_of(speech) / 4 else speech

    def shares_of(self, speaker: str, turns: Ranges) -> list[Share]:
        is_near, confirms = overlaps(self._windows, turns) > 0, self._confirms(turns)
        spells = [
            Spell(int(self._windows[i, 0]), self._languages[i], self._confidences[i], confirms[i])
            for i in np.flatnonzero(is_near | ~is_near.any())
        ]
        return shares_of(speaker, turns, spells)

    def unconfirmed(self, share: Share) -> NDArray[np.bool_]:
        """Mark the turns that identification did not itself hear in the share's language."""
        speech = self.clearest(share.turns)
        sure = self._windows[self._confirms(share.turns) & (self._languages == share.language)]
        confirmed = overlaps(share.turns, intersect(speech, sure))
        return confirmed <= _MOSTLY * overlaps(share.turns, speech)

    def _confirms(self, turns: Ranges) -> NDArray[np.bool_]:
        """A window confirms only a speaker who fills it: it may sound like another's language."""
        is_filled = overlaps(self._windows, self.clearest(turns)) >= _FILLED * self._spoken
        return np.asarray(self._is_confirmed & is_filled)
