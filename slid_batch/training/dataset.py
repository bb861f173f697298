"""The recordings to learn from, each with its label and its group."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slid_batch.config.training import GroupedBy
from slid_batch.corpus.labels import language_key
from slid_batch.errors import UsageError
from slid_batch.training.feature_files import Indices, Layout, Mask
from slid_batch.training.groups import Groups, group_recordings
from slid_batch.training.recordings import Recordings
from slid_batch.training.voices import FindVoices

_HOW_TO_LABEL = (
    "Give the manifest a `language` column, or name the folders with --layout '{language}', "
    "and extract again."
)


@dataclass(frozen=True)
class Dataset:
    """Every array has a row for each recording of `recordings`, used or not."""

    recordings: Recordings
    target: str
    labels: tuple[str, ...]
    codes: Indices
    """Positions in `labels`; -1 for a recording that is not used."""
    groups: Groups
    unlabelled_recordings: int
    ungrouped_recordings: int

    @property
    def used(self) -> Mask:
        return self.codes >= 0

    @property
    def layout(self) -> Layout:
        return self.recordings.features.layout

    def read_as(self, layout: Layout) -> Self:
        return replace(self, recordings=self.recordings.read_as(layout))

    def fingerprint(self) -> str:
        """Return a hash of the ids, features, labels and groups, however they are stored."""
        rows = np.flatnonzero(self.used)
        rows = rows[np.argsort(self.recordings.keys[rows])]
        digest, recordings = hashlib.sha256(json.dumps(self.labels).encode()), self.recordings
        for array in (recordings.keys, recordings.feature_keys, self.codes, self.groups.codes):
            digest.update(array[rows].data)
        return digest.hexdigest()


def build_dataset(
    recordings: Recordings,
    *,
    target: str,
    languages: Collection[str],
    group_by: GroupedBy | None,
    find_voices: FindVoices,
) -> Dataset:
    """Keep the recordings in `languages` that have a `target` and a group."""
    labelled = recordings.codes(target) >= 0
    wanted = labelled & in_languages(recordings, languages)
    _label_codes(recordings, target, wanted)  # Refuse before the voices are paid for.
    groups = group_recordings(recordings, wanted, group_by, find_voices)
    used = groups.codes >= 0
    labels, codes = _label_codes(recordings, target, used)
    return Dataset(
        recordings=recordings,
        target=target,
        labels=labels,
        codes=codes,
        groups=groups,
        unlabelled_recordings=int(np.sum(~labelled)),
        ungrouped_recordings=int(np.sum(wanted & ~used)),
    )


def in_languages(recordings: Recordings, languages: Collection[str]) -> Mask:
    """Return the recordings that are declared to be in `languages`; all, if none is named."""
    if not languages:
        return np.ones(len(recordings), bool)
    declared = recordings.labels["language"]
    present = {language_key(name) for name in declared.categories}
    if absent := [name for name in languages if language_key(name) not in present]:
        raise UsageError(
            f"--languages names {', '.join(absent)}, and no recording with features is declared "
            f"so. The declared languages are: {', '.join(declared.categories) or 'none'}."
        )
    keys = set(map(language_key, languages))
    return np.asarray(declared.isin([x for x in declared.categories if language_key(x) in keys]))


def _label_codes(
    recordings: Recordings, target: str, used: Mask
) -> tuple[tuple[str, ...], Indices]:
    kept = recordings.labels[target][used].remove_unused_categories()
    labels = tuple(kept.categories)
    if not labels:
        raise UsageError(f"no recording has a {target}, and training needs them. {_HOW_TO_LABEL}")
    if len(labels) == 1:
        raise UsageError(
            f"every recording to train on has the {target} {labels[0]}, and training needs at "
            f"least two. Add recordings of another {target}."
        )
    codes = np.full(len(used), -1)
    codes[used] = kept.codes
    return labels, codes
