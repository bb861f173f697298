"""Feature tables with planted languages and voices, written as the engine writes them."""

import numpy as np
import pandas as pd
import pyarrow as pa

from slid_batch.engine.parts import Part, ledger_table, write_draft
from slid_batch.engine.stage import Table
from slid_batch.engine.store import Store
from slid_batch.stages.stored_features import find_features
from slid_batch.storage import Location
from slid_batch.training.dataset import build_dataset
from slid_batch.training.recordings import survey


def speakers(**counts):
    """(speaker, language) pairs from the number of speakers of each language."""
    return [(f"{code}{n}", code) for code, count in counts.items() for n in range(count)]


def recordings_of(pairs, each=2):
    rows = [
        (f"{speaker}-{language}-{n}.wav", speaker, language, language, ("male", "female")[at % 2])
        for at, (speaker, language) in enumerate(pairs)
        for n in range(each)
    ]
    return pd.DataFrame(rows, columns=["recording_id", "speaker", "language", "label", "gender"])


def planted(recordings, *, segments=2, columns=12, language=3.0, voice=0.3, seed=0):
    """Noise, plus a direction for each language and for each speaker."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((len(recordings) * segments, columns), np.float32)
    for column, strength in (("language", language), ("speaker", voice)):
        codes, names = pd.factorize(recordings[column], use_na_sentinel=False)
        directions = strength * random.standard_normal((len(names), columns), np.float32)
        values += directions[np.repeat(codes, segments)]
    return values


def write_features(out, recordings, values, *, name="mfcc44", per_part=10_000, first_part=0):
    """Add parts to `out`. Every recording has equally many rows of `values`, or sequences.

    A column `digest` stands for the files' bytes. Without one, no two files are the same.
    """
    store, segments = Store(Location.parse(out)), len(values) // len(recordings)
    for number, first in enumerate(range(0, len(recordings), per_part), first_part):
        own = recordings.iloc[first : first + per_part].assign(path=lambda rows: rows.recording_id)
        labels = pa.table({key: pa.array(own[key], pa.string(), from_pandas=True) for key in own})
        rows = _rows(labels, values[first * segments : (first + len(own)) * segments])
        labelled = {"speaker": "speaker", "gender": "gender"}
        table = Table(f"features/{name}", rows.schema, labelled, by_language=True)
        schema = ledger_table(name).schema
        ledger = pa.table({field.name: pa.nulls(len(own), field.type) for field in schema})
        digests = labels["digest" if "digest" in own else "recording_id"]
        ledger = ledger.set_column(0, "recording_id", labels["recording_id"])
        ledger = ledger.set_column(schema.get_field_index("digest"), "digest", digests)
        part = Part(name, f"20270101T000000000Z-0000-{number:06}", (), {"slicing": {"seconds": 4}})
        contents = [(table, rows)]
        draft = write_draft(
            store.staging, part, ledger=ledger, contents=contents, recordings=labels
        )
        store.publish(draft, store.staging)
    return out


def dataset_in(out, client, features=None):
    recordings = survey(find_features(Store.existing(out), features), client)
    return build_dataset(
        recordings, target="language", languages=(), group_by=None, find_voices=None
    )


def _rows(labels, values):
    steps = {"value_000_steps": pa.nulls(len(values), pa.list_(pa.float32()))}
    if values.ndim == 3:
        steps = {
            f"value_{n:03}_steps": pa.array([row[~np.isnan(row)] for row in column])
            for n, column in enumerate(values.transpose(2, 0, 1))
        }
        values = np.nanmean(values, axis=1)
    owners, segment = np.divmod(np.arange(len(values)), len(values) // len(labels))
    return pa.table(
        {
            "recording_id": labels["recording_id"].take(owners),
            "channel": pa.nulls(len(values), pa.int32()),
            "segment": segment.astype(np.int32),
            "start": 4.0 * segment,
            "end": 4.0 * segment + 4,
            **{label: labels[label].take(owners) for label in ("speaker", "gender")},
            **{f"value_{n:03}": column for n, column in enumerate(values.T)},
            **steps,
        }
    )
