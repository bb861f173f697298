"""The recordings on which a new model is compared with the one in use.

They come from the held-out side of the split, the only one that the model in use has surely left
alone. They are kept out of the new model's test as well, or choosing on them would inflate it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from slid_batch.storage import Location
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Mask, read_columns
from slid_batch.training.hashing import keys_of
from slid_batch.training.splits import hold_out

_SHARE_OF_HELD_OUT = 0.5


def heard_in_training(data: Dataset, split: Location) -> Mask:
    """Return the recordings of everyone that the model with this `split` file was trained on.

    Sides, groups, ids and names can all change between two trainings. So a recording counts if its
    id, audio, features or speaker were trained on, and then so do its speaker's and its group's.
    """
    rows = read_columns(split, ["recording_id", "side", "speaker_key", "audio_key", "feature_key"])
    rows = rows.filter(pc.equal(rows["side"], "train"))
    recordings, speakers, groups = data.recordings, data.groups.speakers, data.groups.codes
    heard = pd.Index(recordings.keys).isin(keys_of(rows["recording_id"].to_numpy()))
    heard |= pd.Index(recordings.audio_keys).isin(rows["audio_key"].to_numpy())
    heard |= pd.Index(recordings.feature_keys).isin(rows["feature_key"].to_numpy())
    names = np.union1d(rows["speaker_key"].to_numpy(), speakers[heard])
    heard |= pd.Index(speakers).isin(names[names != 0])
    return np.asarray(heard | np.isin(groups, groups[heard & (groups >= 0)]))


def choose_validation(data: Dataset, held_out: Mask, heard: Mask, seed: int) -> tuple[Mask, Mask]:
    """Return the validation recordings, and the test recordings.

    They overlap only for a label with too few held-out groups to spare any: it must not go
    unchecked, nor untested.
    """
    own = hold_out(data, held_out, share=_SHARE_OF_HELD_OUT, salt=f"promotion/{seed}") & ~heard
    shared = held_out & ~heard & ~np.isin(data.codes, data.codes[own])
    return own | shared, held_out & ~own


def without(data: Dataset, left_out: Mask) -> Dataset:
    """Return `data` with these recordings unused. Every label must keep some."""
    kept = data.used & ~left_out
    codes = np.full(len(kept), -1)
    remaining, codes[kept] = np.unique(data.groups.codes[kept], return_inverse=True)
    groups = replace(data.groups, codes=codes, keys=data.groups.keys[remaining])
    return replace(data, codes=np.where(kept, data.codes, -1), groups=groups)
