"""What a run's scores were measured on, and what they leave out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slid_batch.config.training import GroupedBy
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices, Mask


@dataclass(frozen=True)
class Counts:
    groups: int
    recordings: int
    segments: int


@dataclass(frozen=True)
class Protocol:
    features: str
    target: str
    grouped_by: GroupedBy
    labels: tuple[str, ...]
    chance: float
    """The accuracy of guessing uniformly."""
    majority_share: float
    """The accuracy of always answering the commonest label of the scored recordings."""
    counts: dict[str, Counts]
    """For `train` and `test`, and for their parts `validation` and `scored`."""
    unlabelled_recordings: int
    ungrouped_recordings: int
    outdated_recordings: int
    untested_labels: tuple[str, ...]
    unvalidated_labels: tuple[str, ...]

    @classmethod
    def of(cls, data: Dataset, test: Mask, validation: Indices, scored: Indices) -> Protocol:
        """`validation` and `scored` give the recording of each such segment."""

        def count(recordings: Indices, segments: int | None = None) -> Counts:
            groups = np.count_nonzero(np.bincount(data.groups.codes[recordings]))
            if segments is None:
                segments = int(data.recordings.segments[recordings].sum())
            return Counts(int(groups), len(recordings), segments)

        def absent(owners: Indices) -> tuple[str, ...]:
            present = set(np.unique(data.codes[owners]).tolist())
            return tuple(label for code, label in enumerate(data.labels) if code not in present)

        truth = data.codes[np.unique(scored)]
        return cls(
            features=data.recordings.features.description.name,
            target=data.target,
            grouped_by=data.groups.grouped_by,
            labels=data.labels,
            chance=1 / len(data.labels),
            majority_share=float(np.bincount(truth).max() / len(truth)),
            counts={
                "train": count(np.flatnonzero(data.used & ~test)),
                "test": count(np.flatnonzero(test)),
                "validation": count(np.unique(validation), len(validation)),
                "scored": count(np.unique(scored), len(scored)),
            },
            unlabelled_recordings=data.unlabelled_recordings,
            ungrouped_recordings=data.ungrouped_recordings,
            outdated_recordings=data.recordings.features.outdated_recordings,
            untested_labels=absent(scored),
            unvalidated_labels=absent(validation),
        )

    def warnings(self) -> list[str]:
        """Return the reasons why the scores may be higher than on unseen speakers."""
        if self.grouped_by != "recording":
            return []
        return [
            "These scores are NOT on unseen speakers. The split is by recording, as in the "
            "published study, so a voice can be on both sides. Leave out --group-by to get the "
            "score that new voices will see."
        ]

    def notes(self) -> list[str]:
        """Return what was left out of the scores."""
        notes, unit = [], self.grouped_by
        if (scored := self.counts["scored"]) != self.counts["test"]:
            notes.append(
                f"Scored on a sample of the test: {scored.segments:,} segments of "
                f"{scored.recordings:,} recordings."
            )
        if self.unlabelled_recordings:
            notes.append(f"Unlabelled recordings left out: {self.unlabelled_recordings:,}.")
        if self.ungrouped_recordings:
            notes.append(
                f"Recordings with no known {unit} left out: {self.ungrouped_recordings:,}."
            )
        if self.outdated_recordings:
            notes.append(f"Recordings of older settings left out: {self.outdated_recordings:,}.")
        if self.untested_labels:
            notes.append(
                f"Trained on but not scored, for want of a second {unit} to test on: "
                f"{', '.join(self.untested_labels)}."
            )
        if self.unvalidated_labels == self.labels:
            notes.append(
                "Nothing was tuned or calibrated, and no model is named best: validation needs "
                f"two {self.target}s with three {unit}s each."
            )
        elif only_tested := [x for x in self.unvalidated_labels if x not in self.untested_labels]:
            notes.append(f"Not validated, for want of a third {unit}: {', '.join(only_tested)}.")
        return notes


def split_table(data: Dataset, test: Mask) -> bytes:
    """Return a Parquet file with the group and the side of each recording that was used.

    The keys of its speaker, audio and features still identify it after it is renamed or deleted.
    """
    used = data.used
    sides = pa.DictionaryArray.from_arrays(test[used].astype(np.int8), ["train", "test"])
    columns = {
        "recording_id": data.recordings.ids.filter(used),
        "group": data.groups.codes[used].astype(np.int32),
        "side": sides,
        "speaker_key": data.groups.speakers[used],
        "audio_key": data.recordings.audio_keys[used],
        "feature_key": data.recordings.feature_keys[used],
    }
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, compression="zstd", store_schema=False)
    return bytes(sink.getvalue().to_pybytes())
