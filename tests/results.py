"""An OUT with chosen results, written through the engine's own store so that no model runs."""

import os
from pathlib import Path

import pyarrow as pa
import soundfile
import xxhash

from slid_batch.corpus.metadata import save_metadata
from slid_batch.corpus.reading import read_corpus
from slid_batch.engine.parts import Part, ledger_table, write_draft
from slid_batch.engine.run_folder import new_run_id
from slid_batch.engine.store import Store
from slid_batch.stages.catalogue import CATALOGUE
from slid_batch.storage import Location


def turn(recording_id, start, end, speaker="S1", language="en", confidence=0.9, channel=None):
    return locals()


def verdict(recording_id, language, confidence=0.95):
    if language is None:
        return {"recording_id": recording_id, "outcome": "no_speech", "candidates": []}
    is_sure = confidence >= 0.7
    return {
        "recording_id": recording_id,
        "language": language if is_sure else None,
        "confidence": confidence,
        "start": 0.0,
        "end": 2.0,
        "speech_seconds": 2.0,
        "outcome": "identified" if is_sure else "unknown",
        "candidates": [{"language": language, "probability": confidence}],
    }


def publish(store, stage, ledger, tables, identity):
    """`tables` hold the rows of the stage's first tables."""
    part = Part(stage, f"{new_run_id()}-000000", (), identity)
    contents = list(zip(CATALOGUE[stage], tables, strict=False))
    draft = write_draft(store.staging, part, ledger=ledger, contents=contents, recordings=ledger)
    store.publish(draft, store.staging)


def write_results(
    corpus,
    out,
    *,
    layout="",
    statuses=None,
    model=None,
    stretches=(),
    known=("de", "en", "it", "no"),
    **stages,
):
    """Each keyword is a stage, with the rows of its first table. A verdict is a span too."""
    store, location = Store(Location.parse(out)), Location.parse(corpus)
    listing = read_corpus(location, layout=layout, out=store.root)
    save_metadata(store.root, listing.metadata)
    entries = listing.recordings.to_pylist()
    for entry in entries:
        entry["status"] = (statuses or {}).get(entry["recording_id"], "ok")
        if entry["status"] != "failed":
            entry["digest"] = xxhash.xxh3_64_hexdigest(
                Path(os.fsdecode(entry["location"])).read_bytes()
            )
            info = soundfile.info(entry["location"])
            entry |= {
                "duration": entry["listed_duration"] or info.duration,
                "sample_rate": info.samplerate,
            }
            entry |= {"channels": info.channels, "file_duration": info.duration}
    identity = {"languages": known, "model": model or {}}
    for stage, rows in stages.items():
        ledger = pa.Table.from_pylist(entries, ledger_table(stage).schema)
        tables = [pa.Table.from_pylist(rows, table.schema) for table in CATALOGUE[stage]]
        spans = []
        if stage == "identify":
            spans.append(tables[1].filter(tables[1]["end"].is_valid()))
            spans.append(pa.Table.from_pylist(list(stretches), tables[2].schema))
        publish(store, stage, ledger, [tables[0], *spans], identity)
    store.remember(location, {"corpus": {"layout": layout}})
    return out
