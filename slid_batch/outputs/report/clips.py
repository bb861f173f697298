"""A few seconds of a recording, to listen to in the page."""

import base64
import io
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.corpus.folder import file_info
from slid_batch.corpus.recordings import extension_of
from slid_batch.corpus.stretches import stretch_of
from slid_batch.errors import DecodeError
from slid_batch.storage import Location, storage_faults

_log = logging.getLogger(__name__)
_BITS_PER_SECOND = 32_000
_PEAK, _MOST_GAIN = 0.8, 30
# The client has to decode all that precedes an excerpt.
_LATEST_START_SECONDS = 20 * 60


def excerpt(entry: Mapping[str, Any], start: float, seconds: float) -> dict[str, Any] | None:
    """Choose up to so many seconds, from about `start`, within a recording of the ledger."""
    first = entry["offset"] or 0.0
    last = first + entry["duration"]
    start = max(min(start, last - seconds), first)
    if start > _LATEST_START_SECONDS:
        return None
    place = {"start": start, "end": min(start + seconds, last), "channel": entry["channel"]}
    key = f"{entry['file_version']} {place}"
    return {"key": key, "path": entry["path"], "file_version": entry["file_version"], **place}


def make_clip(wanted: Mapping[str, Any]) -> str | None:
    """Return an excerpt as MP3 in base 64, unless its file is out of reach or has changed."""
    from slid_batch.audio.decode import decode

    try:
        source = Location.parse(wanted["path"])
        info = file_info(source)
        if not (info and wanted["file_version"].startswith(f"{info[0]}:{info[1]}:")):
            return None
        start, end, channel = wanted["start"], wanted["end"], wanted["channel"]
        options: dict[str, Any] = {
            "extension": extension_of(source.path),
            "with_tracks": channel is not None,
        }
        with source.open() as file, decode(file, at_least=end, **options) as whole:
            samples = stretch_of(whole, start, end - start, channel).samples[:]
    # fsspec raises ValueError where a web server cannot send a range.
    except storage_faults(DecodeError, ValueError) as error:
        _log.debug("no excerpt of %s: %s", wanted["path"], error)
        return None
    return base64.b64encode(_as_mp3(samples)).decode()


def _as_mp3(samples: Floats) -> bytes:
    import av

    gain = _PEAK / max(float(np.abs(samples).max(initial=0)), _PEAK / _MOST_GAIN)
    frame = av.AudioFrame.from_ndarray(samples[None] * gain, format="fltp", layout="mono")
    frame.sample_rate, file = SAMPLE_RATE, io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("mp3", SAMPLE_RATE, layout="mono", bit_rate=_BITS_PER_SECOND)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
