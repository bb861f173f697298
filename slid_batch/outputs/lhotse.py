"""Lhotse's recording and supervision manifests."""

import gzip
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.sheets import columns_of
from slid_batch.outputs.carried import carried_columns, transcripts
from slid_batch.outputs.headers import OPUS_RATES, opus_rates
from slid_batch.outputs.writing import first_of_each, write_json_lines
from slid_batch.storage import Location

FILES = ("recordings.jsonl.gz", "supervisions.jsonl.gz")

_OGG_NAME = r"(?i)\.(opus|ogg|oga)$"


def write(segments: pa.Table, files: Sequence[Location]) -> None:
    described = ("file_id", "path", "sample_rate", "channels", "file_duration")
    recordings = first_of_each(segments.select(described), "file_id")
    own = ["id", "file_id", "start", "duration", "channel", "channels", "language", "speaker"]
    custom = {"source_recording_id": segments["recording_id"]}
    custom |= columns_of(segments.select(["confidence", "declared_language", "declared_speaker"]))
    custom |= carried_columns(segments, list(custom))
    custom.pop("text", None)
    columns = [*segments.select([*own, "gender"]).columns, transcripts(segments), *custom.values()]
    supervisions = pa.table(columns, list(map(str, range(len(columns)))))
    contents: list[tuple[pa.Table, Sequence[str], Callable[..., dict[str, Any]]]] = [
        (_with_opus_rates(recordings), described, _recording),
        (supervisions, supervisions.column_names, partial(_supervision, list(custom))),
    ]
    for target, content in zip(files, contents, strict=True):
        with target.create() as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
            write_json_lines(packed, *content)


def _recording(name: str, path: str, rate: int, channels: int, duration: float) -> dict[str, Any]:
    numbers, samples = list(range(channels)), round(duration * rate)
    source = {"type": "url" if "://" in path else "file", "channels": numbers, "source": path}
    return {
        "id": name,
        "sources": [source],
        "sampling_rate": rate,
        "num_samples": samples,
        "duration": samples / rate,
        "channel_ids": numbers,
    }


def _supervision(custom_names: Sequence[str], *row: Any) -> dict[str, Any]:
    name, recording, start, duration, channel, channels, *labels = row
    language, speaker, gender, text, *custom = labels
    downmix = list(range(channels)) if channels > 1 else 0
    return {
        "id": name,
        "recording_id": recording,
        "start": start,
        "duration": duration,
        "channel": downmix if channel is None else channel,
        "text": text,
        "language": language,
        "speaker": speaker,
        "gender": gender,
        "custom": {k: v for k, v in zip(custom_names, custom, strict=True) if v is not None},
    }


def _with_opus_rates(recordings: pa.Table) -> pa.Table:
    """Opus decodes at 48 kHz for us, but for Lhotse at the rate in its header."""
    rates = recordings["sample_rate"].to_numpy().copy()
    is_ogg = np.asarray(pc.match_substring_regex(recordings["path"], _OGG_NAME))
    rows = np.flatnonzero(is_ogg & (rates == OPUS_RATES[-1]))
    rates[rows] = opus_rates(recordings["path"].take(rows).to_pylist())
    return recordings.drop_columns("sample_rate").append_column("sample_rate", pa.array(rates))
