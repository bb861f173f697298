"""Which recordings must stay on one side of every split."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from slid_batch.config.training import GroupedBy
from slid_batch.errors import UsageError
from slid_batch.training.feature_files import Indices, Mask
from slid_batch.training.hashing import Keys, keys_of, mix
from slid_batch.training.recordings import Recordings
from slid_batch.training.voices import FindVoices, Voices, cluster_voices


@dataclass(frozen=True)
class Groups:
    grouped_by: GroupedBy
    codes: Indices
    """For each recording, a position in `keys`; -1 if it is in no group, and so is not used."""
    keys: Keys
    """For each group, the hash of its speaker's name, or else of a recording's id. Sorted."""
    speakers: Keys
    """For each recording, the key of its speaker's name; 0 if that is unknown or not used."""


def group_recordings(
    recordings: Recordings,
    used: Mask,
    asked: GroupedBy | None,
    find_voices: FindVoices,
) -> Groups:
    """Group as `asked`; by default by speaker, or by voice if any speaker is unknown.

    Groups become one if they hold copies of a recording: the same bytes, or the same features. So
    do groups that share a file in which some stretch names no speaker, as it may be any of theirs.
    """
    names = recordings.codes("speaker")
    grouped_by = asked or ("speaker" if np.all(names[used] >= 0) else "voice")
    named = (names >= 0) & (grouped_by != "recording")
    speakers = np.zeros(len(recordings), np.uint64)
    speakers[named] = mix(keys_of(recordings.labels["speaker"].categories), "speaker")[names[named]]
    if grouped_by == "speaker":
        used = used & named
        if not used.any():
            raise UsageError(
                "no labelled recording names its speaker. Give the manifest a `speaker` column, "
                "or leave out --group-by to group the recordings by voice."
            )
    members = np.flatnonzero(used)
    # A recording starts in the set of its speaker, or else in one of its own.
    anchors = np.where(named, speakers, recordings.keys)[members]
    sets = pd.factorize(anchors)[0]
    for copies in (recordings.audio_keys, recordings.feature_keys):
        sets = _join_equal(sets, copies[members])
    if grouped_by == "voice":
        voices = find_voices(recordings.ids.filter(used))
        sets = _join_voices(sets, recordings.keys[members], named[members], voices)
        members, anchors, sets = members[sets >= 0], anchors[sets >= 0], sets[sets >= 0]
    files = recordings.file_keys[members]
    is_anyones = np.isin(files, files[~named[members]])
    sets = _join_equal(sets, np.where(is_anyones, files, anchors))

    # A name outlasts any one recording, so it is the better key. The top bit ranks names first.
    ranked = np.where(named[members], anchors >> 1, anchors >> 1 | np.uint64(2**63))
    keys, positions = np.unique(least_keys(ranked, sets), return_inverse=True)
    codes = np.full(len(recordings), -1)
    codes[members] = positions[sets]
    return Groups(grouped_by, codes, keys, speakers)


def least_keys(keys: Keys, sets: Indices) -> Keys:
    """Return the least key in each set. `sets` gives the set of each key."""
    least = np.full(sets.max(initial=-1) + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, sets, keys)
    return least


def _join_equal(sets: Indices, keys: Keys) -> Indices:
    """Return each recording's set, after joining the sets that hold equal keys."""
    order = np.argsort(keys)
    copies = np.flatnonzero(np.diff(keys[order]) == 0)
    ends = sets[order[copies]], sets[order[copies + 1]]
    links = coo_array((np.ones(len(copies), bool), ends), shape=(sets.max(initial=0) + 1,) * 2)
    joined: NDArray[np.int32] = connected_components(links, directed=False)[1]
    return joined[sets].astype(np.intp)


def _join_voices(sets: Indices, keys: Keys, named: Mask, voices: Voices) -> Indices:
    """Join sets that sound alike. One with neither a name nor a voice gets -1."""
    owners = pd.Index(keys).get_indexer(keys_of(voices.recording_ids))
    heard = np.unique(sets[owners])
    heard = heard[np.argsort(least_keys(keys, sets)[heard])]
    points = np.full(sets.max() + 1, -1)
    points[heard] = np.arange(len(heard))
    joined = np.full(len(points), -1)
    joined[heard] = cluster_voices(voices.embeddings, points[sets[owners]], voices.same_voice)
    only_named = np.setdiff1d(sets[named], heard)
    joined[only_named] = joined.max() + 1 + np.arange(len(only_named))
    return joined[sets]
