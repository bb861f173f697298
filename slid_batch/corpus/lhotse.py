"""Lhotse's manifests of recordings, supervisions and cuts."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from slid_batch.corpus.json_lines import Entry, read_entries
from slid_batch.corpus.sheets import column_name
from slid_batch.errors import UsageError
from slid_batch.storage import Location

_NAME = re.compile(r"(.*[_.-])?(recordings|supervisions|cuts)([_.-].*)?\.jsonl?(\.gz)?")
_LABELS = ("text", "language", "speaker", "gender", "alignment")
_STRETCH = ("offset", "start", "duration", "end", "channel", "channel_selector")
_OWN = frozenset(("id", "recording_id", "path", *_STRETCH, *_LABELS))
_SAME_SECONDS = 1e-3


class _Recording(NamedTuple):
    sources: list[tuple[str, list[int]]]
    """Each file, and the recording's channels that it holds."""
    duration: float


def kind_of(entry: Mapping[str, Any]) -> str | None:
    """Return which of Lhotse's manifests has such entries, if any."""
    if {"sources", "sampling_rate"} <= entry.keys():
        return "recordings"
    if str(entry.get("type")).endswith("Cut"):
        return "cuts"
    return "supervisions" if {"id", "recording_id", "start"} <= entry.keys() else None


def manifests_among(folder: Location, names: Collection[str]) -> list[Location]:
    """Return the supervisions, and the recordings that have none; failing those, the cuts."""
    kinds = {}
    for name in sorted(filter(_NAME.fullmatch, names)):
        if first := next(read_entries(folder / name), None):
            kinds[name] = kind_of(first[2])
    supervised = {_recordings_name(name): name for name in kinds if kinds[name] == "supervisions"}
    chosen = [supervised.get(name, name) for name in kinds if kinds[name] == "recordings"]
    return [folder / name for name in chosen or [n for n in kinds if kinds[n] == "cuts"]]


def read_lhotse(file: Location, entries: Iterable[Entry], warnings: list[str]) -> Iterator[Entry]:
    """Yield flat rows, as a manifest of ours would have them."""
    recordings: dict[str, _Recording] = {}
    supervised = set()
    for origin, number, entry in entries:
        where, kind = f"{origin} {number}", kind_of(entry)
        if kind == "supervisions" and not recordings:
            recordings = _recordings_beside(file)
        try:
            if kind == "supervisions":
                supervised.add(entry["recording_id"])
                rows = [_row(entry, recordings.get(entry["recording_id"]), where)]
            else:
                rows = list(_cut(entry, where) if kind == "cuts" else _whole(entry, where))
        except (KeyError, TypeError, AttributeError) as error:
            raise _malformed(where, error) from None
        for row in rows:
            yield origin, number, row
    if unused := recordings.keys() - supervised:
        warnings.append(
            f"{len(unused):,} of the recordings have no supervision in {file} and were left out, "
            f"such as {min(unused)!r}"
        )


def _recordings_name(supervisions: str) -> str:
    return "recordings".join(supervisions.rsplit("supervisions", 1))


def _recordings_beside(supervisions: Location) -> dict[str, _Recording]:
    file = supervisions.parent / _recordings_name(supervisions.name)
    if file.name == supervisions.name or not file.exists():
        raise UsageError(
            f"{supervisions} holds Lhotse supervisions, and no recordings lie beside it. "
            "Name the two files alike, but for 'supervisions' and 'recordings'."
        )
    recordings = {}
    for origin, number, entry in read_entries(file):
        try:
            recordings[entry["id"]] = _recording(entry, f"{origin} {number}")
        except (KeyError, TypeError) as error:
            raise _malformed(f"{origin} {number}", error) from None
    return recordings


def _malformed(where: str, error: Exception) -> UsageError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return UsageError(f"{where}: not as Lhotse writes it ({cause}).")


def _recording(entry: Mapping[str, Any], where: str) -> _Recording:
    for source in entry["sources"]:
        if source["type"] not in ("file", "url"):
            why = "commands are never run" if source["type"] == "command" else "cannot be read"
            raise UsageError(
                f"{where}: the source is of type {source['type']!r}, and {why}. Give the "
                "audio as files."
            )
    for transform in entry.get("transforms") or ():
        if transform["name"] != "Resample":
            raise UsageError(
                f"{where}: the recording has a {transform['name']} transform, so its file is "
                "not what it describes. Give the manifest from before augmentation."
            )
    sources = [(source["source"], source["channels"]) for source in entry["sources"]]
    return _Recording(sources, entry["duration"])


def _whole(entry: Mapping[str, Any], where: str) -> Iterable[dict[str, Any]]:
    sources = _recording(entry, where).sources
    for path, channels in sources:
        suffix = f"-ch{channels[0]}" if len(sources) > 1 else ""
        yield {"id": f"{entry['id']}{suffix}", "path": path}


def _cut(cut: Mapping[str, Any], where: str) -> Iterable[dict[str, Any]]:
    if "recording" not in cut:
        raise UsageError(
            f"{where}: this {cut['type']} is not a stretch of one recording. Give the cuts from "
            "before mixing and padding, with their recordings."
        )
    recording = _recording(cut["recording"], where)
    for each in cut.get("supervisions") or [{**cut, "start": 0}]:
        start = max(cut["start"] + each["start"], 0)
        yield _row({**each, "start": start}, recording, where)


def _row(entry: Mapping[str, Any], recording: _Recording | None, where: str) -> dict[str, Any]:
    row = {name: entry[name] for name in ("id", *_LABELS) if name in entry}
    row["source_recording_id"] = entry.get("recording_id")
    for key, value in (entry.get("custom") or {}).items():
        row[f"custom_{key}" if column_name(key) in _OWN else key] = value
    if recording is None:
        return row
    named = entry.get("channel", 0)
    wanted = named if isinstance(named, list) else [named]
    for path, channels in recording.sources:
        if set(wanted) <= set(channels):
            row["path"] = path
            if len(wanted) == 1 < len(channels):
                row["channel"] = channels.index(wanted[0])
            if entry["start"] or abs(entry["duration"] - recording.duration) > _SAME_SECONDS:
                row["offset"], row["duration"] = entry["start"], entry["duration"]
            return row
    raise UsageError(
        f"{where}: no one file of the recording holds the channels {wanted}. Name one of them."
    )
