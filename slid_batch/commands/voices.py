"""Running the voice stage for `slid train`, which groups unnamed speakers by its embeddings."""

from __future__ import annotations

import logging
import re
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.config.jobs import CorpusSettings
from slid_batch.config.settings import Settings
from slid_batch.corpus.recordings import SCHEMA, Corpus
from slid_batch.diarization.models import SAME_VOICE
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.store import Store
from slid_batch.errors import SlidError
from slid_batch.stages.catalogue import CATALOGUE, read_table
from slid_batch.stages.voice import VOICES, VoiceStage
from slid_batch.storage import Location
from slid_batch.training.voices import Voices

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def find_voices(store: Store, features: str, client: Client, ids: pa.ChunkedArray) -> Voices:
    """Return the voices of these recordings. Only those without a stored one are decoded."""
    log.info("grouping the recordings by voice")
    corpus, wanted = Location.parse(store.state()["corpus"]), ids.cast(pa.string())
    listing = Corpus(corpus, _listing(store, features, wanted))
    # Failures are judged below, as a share of all the recordings and not only of the new ones.
    settings, stages = Settings(corpus=CorpusSettings(failure_budget=1)), [VoiceStage()]
    request = Request(
        "voices",
        corpus,
        store,
        stages,
        CATALOGUE,
        settings,
        client,
        retry_failed=True,
        listing=listing,
    )
    run_stages(request)
    rows = _among(read_table(store, VOICES)[1], wanted)
    if (unread := len(ids) - len(rows)) > CorpusSettings().failure_budget * len(ids):
        raise SlidError(
            f"some speakers are not labelled, and {unread:,} of the {len(ids):,} recordings cannot "
            f"be read from {corpus} to tell their voices apart.\nRestore them (see: slid status "
            f"{store.root}), or name the speakers in a manifest and extract again."
        )
    values = pc.list_flatten(rows["embedding"]).to_numpy().reshape(len(rows), -1)
    return Voices(rows["recording_id"].to_pylist(), values, SAME_VOICE)


def _listing(store: Store, features: str, ids: pa.ChunkedArray) -> pa.Table:
    """Return a listing of these recordings from the ledger, as the corpus may have changed since.

    Recordings that already have a voice stay listed, or the engine would take them for deleted.
    """
    rows = store.ledger(features).rows
    heard = store.ledger(VoiceStage.name).rows["recording_id"]
    rows = _among(rows, pa.chunked_array([*ids.chunks, *heard.chunks]))
    # The ledger spells out the bytes of a name that are not UTF-8.
    paths = [
        _ESCAPED_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), path)
        for path in rows["path"].cast(pa.binary()).to_pylist()
    ]
    rows = rows.append_column("location", pa.array(paths, pa.binary()))
    rows = rows.append_column("modified", pa.nulls(len(rows), pa.float64()))
    return rows.append_column("estimated_seconds", rows["duration"]).select(SCHEMA.names)


def _among(rows: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    return rows.filter(pc.is_in(rows["recording_id"], ids))
