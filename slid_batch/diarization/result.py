"""What every method of diarization returns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.diarization.vectors import Labels
from slid_batch.speech.runs import Ranges, bridge

LEAST_SPEECH = SAMPLE_RATE // 2
"""A recording with no more speech than this has no turns."""


@dataclass(frozen=True)
class Diarization:
    """Turns in samples, sorted by start. Those of different speakers may overlap.

    `speakers` has a number for each turn, from 0 in order of first appearance. `embeddings` has a
    unit vector for each speaker, comparable across recordings, if the method gives any.
    """

    ranges: Ranges
    speakers: Labels
    embeddings: Floats | None = None

    @classmethod
    def empty(cls, embeddings: Floats | None = None) -> Diarization:
        return cls(np.empty((0, 2), np.int64), np.empty(0, np.int64), embeddings)

    @classmethod
    def joining(
        cls, ranges: Ranges, labels: Labels, *, pause: int, embeddings: Floats | None = None
    ) -> Diarization:
        """Join each label's stretches into turns, across pauses of at most `pause` samples.

        `labels` may be any row numbers of `embeddings`.
        """
        present = sorted(np.unique(labels), key=lambda label: ranges[labels == label, 0].min())
        own = [bridge(ranges[labels == label], gap=pause) for label in present]
        turns = np.concatenate(own)
        speakers = np.repeat(np.arange(len(own)), [len(part) for part in own])
        order = np.argsort(turns[:, 0], kind="stable")
        return cls(
            turns[order], speakers[order], None if embeddings is None else embeddings[present]
        )

    @property
    def speaker_count(self) -> int:
        return int(self.speakers.max(initial=-1)) + 1
