"""Recordings with known turns, and pyannote.metrics' score of a diarization against them."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from slid_batch.speech.detection import Speech, detect_speech
from slid_batch.speech.segmenter import FRAME, MODEL, Segmenter
from tests.conversations import RATE, Conversation
from tests.helpers import read_audio

_PARTS = ("missed detection", "false alarm", "confusion", "total")


@cache
def segmenter():
    return Segmenter(MODEL.fetch()[0])


def detect(samples):
    return detect_speech(samples, segmenter())


def labelled_conversations(folder):
    """Yield the recordings of a folder that have an RTTM file. Each is labelled to its end."""
    for rttm in sorted(folder.glob("*.rttm")):
        [audio] = (p for p in folder.glob(f"{rttm.stem}.*") if p.suffix not in (".rttm", ".uem"))
        rows = map(str.split, rttm.read_text().splitlines())
        turns = [(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]
        yield Conversation(read_audio(audio), turns)


def _annotation(turns):
    annotation = Annotation()
    for index, (start, end, speaker) in enumerate(turns):
        annotation[Segment(start, end), index] = speaker
    return annotation


def score(conversation, diarization):
    """Return the seconds missed, added and confused, those of speech, and 1 for an exact count."""
    found = zip(*(diarization.ranges.T / RATE), map(str, diarization.speakers), strict=True)
    reference = _annotation(conversation.turns)
    whole = Timeline([Segment(0, len(conversation.samples) / RATE)])
    parts = DiarizationErrorRate(collar=0.5)(
        reference, _annotation(found), uem=whole, detailed=True
    )
    return [*(parts[name] for name in _PARTS), diarization.speaker_count == len(reference.labels())]


def error_rate(scores):
    """Pool the rows of `score`, which are the last two axes."""
    totals = np.sum(scores, axis=-2)
    return totals[..., :3].sum(axis=-1) / totals[..., 3]


@dataclass(frozen=True)
class Loop:
    """A conversation played over and over, each time in new noise, without being held in memory.

    `reads` gets the length of each window that is asked for.
    """

    conversation: Conversation
    times: int
    reads: list = field(default_factory=list)

    @property
    def period(self):
        return len(self.conversation.samples) // FRAME * FRAME

    def __len__(self):
        return self.times * self.period

    def __getitem__(self, window):
        places = np.arange(*window.indices(len(self)))
        self.reads.append(len(places))
        noise = np.random.default_rng(window.start).standard_normal(len(places), np.float32)
        return self.conversation.samples[places % self.period] + 1e-3 * noise

    def speech(self):
        """Detect it in one period only, which is what makes hours affordable."""
        once, shifts = detect(self.conversation.samples), range(0, len(self), self.period)
        return Speech(
            np.concatenate([once.ranges + shift for shift in shifts]),
            [(first + shift // FRAME, bits) for shift in shifts for first, bits in once.voices],
        )

    def accuracies(self, firsts, speakers):
        """Return, for each period, the share of turns whose middle has the speaker's usual label.

        The turns that were found begin at the samples `firsts`.
        """
        starts, ends, names = map(np.array, zip(*self.conversation.turns, strict=True))
        middles = (starts + ends) / 2 * RATE + self.period * np.arange(self.times)[:, None]
        labels = speakers[firsts.searchsorted(middles) - 1]
        usual = {name: np.bincount(labels[:, names == name].ravel()).argmax() for name in names}
        return (labels == [usual[name] for name in names]).mean(axis=1)
