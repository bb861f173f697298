"""Lhotse's recording and supervision manifests."""

import gzip
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slid_batch.corpus.sheets import columns_of
from slid_batch.outputs.carried import carried_columns, transcripts
from slid_batch.outputs.writing import first_of_each, write_json_lines
from slid_batch.storage import Location

FILES = ("recordings.jsonl.gz", "supervisions.jsonl.gz")

_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
_OGG_NAME = r"(?i)\.(opus|ogg|oga)$"
_HEADER_BYTES = 64
_READERS = 16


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
    rows = np.flatnonzero(is_ogg & (rates == _OPUS_RATES[-1]))

    def read(share: NDArray[np.intp]) -> None:
        rates[share] = [_opus_rate(path) for path in recordings["path"].take(share).to_pylist()]

    with ThreadPoolExecutor(_READERS) as pool:
        list(pool.map(read, np.array_split(rows, _READERS)))
    return recordings.drop_columns("sample_rate").append_column("sample_rate", pa.array(rates))


def _opus_rate(path: str) -> int:
    try:
        with Location.parse(path).open() as file:
            _, is_opus, header = file.read(_HEADER_BYTES).partition(b"OpusHead")
    except OSError:  # The corpus need not be at hand; Lhotse will name the file if it is gone.
        return _OPUS_RATES[-1]
    stated = int.from_bytes(header[4:8], "little")
    return next((rate for rate in _OPUS_RATES if is_opus and stated <= rate), _OPUS_RATES[-1])
