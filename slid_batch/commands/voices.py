"""The voices of the recordings that OUT has features for."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import Floats
from slid_batch.config.settings import Settings
from slid_batch.corpus.recordings import SCHEMA, Corpus
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.store import Store
from slid_batch.errors import FailureBudgetError, SlidError
from slid_batch.stages.catalogue import CATALOGUE, read_table
from slid_batch.stages.feature_sets import FEATURE_SETS
from slid_batch.stages.voice import VOICES, VoiceStage
from slid_batch.storage import Location

if TYPE_CHECKING:
    from distributed import Client


def recording_voices(store: Store, client: Client) -> tuple[list[str], Floats]:
    """Return recording ids and a unit row for each. Only new recordings are decoded.

    The files are those of the ledger: listing the corpus afresh could change the features.
    """
    corpus = Location.parse(store.state()["corpus"])
    listing = Corpus(corpus, _recordings_with_features(store))
    stages = [VoiceStage()]
    try:
        run_stages(
            Request("voices", corpus, store, stages, CATALOGUE, Settings(), client, listing=listing)
        )
    except FailureBudgetError:
        raise SlidError(
            f"some speakers are not labelled, and many files of {corpus} cannot be read to tell "
            f"their voices apart.\nRestore them (see: slid status {store.root}), or label speakers."
        ) from None
    _, rows = read_table(store, VOICES)
    values = pc.list_flatten(rows["embedding"]).to_numpy()
    return rows["recording_id"].to_pylist(), values.reshape(len(rows), -1)


def _recordings_with_features(store: Store) -> pa.Table:
    rows = pa.concat_tables(store.ledger(name).rows for name in FEATURE_SETS)
    rows = rows.filter(pc.field("status").isin(["ok", "damaged"]))
    rows = rows.take(pc.index_in(rows["recording_id"].unique(), rows["recording_id"]))
    rows = rows.append_column("location", rows["path"].cast(pa.binary()))
    return rows.append_column("estimated_seconds", rows["duration"]).select(SCHEMA.names)
