"""Lhotse's recording and supervision manifests."""

import gzip
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slid_batch.outputs.writing import first_of_each, write_json_lines
from slid_batch.storage import Location

FILES = ("recordings.jsonl.gz", "supervisions.jsonl.gz")

_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
_OGG_NAME = r"(?i)\.(opus|ogg|oga)$"
_HEADER_BYTES = 64
_READERS = 16


def write(segments: pa.Table, files: Sequence[Location]) -> None:
    described = ("recording", "path", "sample_rate", "channels", "recording_duration")
    supervised = ["id", "recording", "start", "duration", "channel", "channels", "language"]
    supervised += ["speaker", "gender", "confidence", "recording_id"]
    recordings = first_of_each(segments.select(described), "recording")
    contents: list[tuple[pa.Table, Sequence[str], Callable[..., dict[str, Any]]]] = [
        (_with_opus_rates(recordings), described, _recording),
        (segments, supervised, _supervision),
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


def _supervision(*row: Any) -> dict[str, Any]:
    name, recording, start, duration, channel, channels, *labels = row
    language, speaker, gender, confidence, source = labels
    downmix = list(range(channels)) if channels > 1 else 0
    return {
        "id": name,
        "recording_id": recording,
        "start": start,
        "duration": duration,
        "channel": downmix if channel is None else channel,
        "language": language,
        "speaker": speaker,
        "gender": gender,
        "custom": {"source_recording_id": source, "confidence": confidence},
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
