"""`slid export`: hand recordings or turns over to other tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.config.export import ExportSettings
from slid_batch.config.settings import Config, Options, Settings, load_settings
from slid_batch.corpus.metadata import metadata_of, read_metadata
from slid_batch.corpus.reading import read_corpus
from slid_batch.corpus.sheets import columns_of
from slid_batch.engine.store import Store
from slid_batch.errors import FailureBudgetError, UsageError
from slid_batch.outputs import cutting, kaldi
from slid_batch.outputs.criteria import Criteria
from slid_batch.outputs.destination import PRIVATE, refuse_bad_destination, replacing
from slid_batch.outputs.formats import FORMATS
from slid_batch.outputs.segments import Segments
from slid_batch.outputs.selection import select
from slid_batch.outputs.summary import ExportSummary
from slid_batch.storage import Location, PathOrUrl

if TYPE_CHECKING:
    from distributed import Client


def export(
    out: PathOrUrl,
    dest: PathOrUrl,
    *,
    format: str,
    by: str | None = None,
    languages: str | Sequence[str] | None = None,
    min_confidence: float | None = None,
    agree_with_declared: bool | None = None,
    min_duration: float | None = None,
    max_duration: float | None = None,
    max_clipping: float | None = None,
    min_snr: float | None = None,
    overlap: str | None = None,
    cut_audio: bool | None = None,
    failure_budget: float | None = None,
    config: Config | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> ExportSummary:
    """Write the segments of `out` that pass the filters into the folder `dest`.

    `by` is `turn` or `recording`: turns by default, if `out` has any and the corpus is not
    transcribed. `overlap` is `keep` or `remove`.

    With `cut_audio`, a manifest points at a WAV file for each segment instead of into
    the corpus. That is the default where a `nemo` segment is one channel of several.
    The export replaces the last one of its format in `dest`.
    """
    format = _one_of("format", format, list(FORMATS))
    store, target = Store.existing(out), Location.parse(dest)
    given: Options = {
        "corpus": {"failure_budget": failure_budget},
        "cluster": {"workers": workers, "scheduler": scheduler},
        "export": {
            "by": by,
            "overlap": overlap,
            "cut_audio": cut_audio,
            "languages": languages,
            "min_confidence": min_confidence,
            "agree_with_declared": agree_with_declared,
            "min_duration": min_duration,
            "max_duration": max_duration,
            "max_clipping": max_clipping,
            "min_snr": min_snr,
        },
    }
    settings = load_settings(config, given, remembered=store.state().get("settings"))
    criteria = _criteria(store, format, settings.export)
    unit = "turn" if criteria.by_turn else "recording"
    summary = ExportSummary(str(target), format, unit, files=list(FORMATS[format].files))
    segments = select(store, criteria, summary)
    refuse_bad_destination(target, store, segments.recordings["path"], summary.files)
    metadata = None if format == "rttm" else metadata_of(store.root, segments.recordings)
    if _is_cut(segments, settings.export.cut_audio):
        _export_cut(segments, segments.describe(metadata), store, target, settings, client)
    else:
        _export_references(segments, metadata, target)
    segments.count_kept()
    (target / PRIVATE / f"{format}.json").write_bytes(to_json(summary, indent=2))
    tried, budget = summary.recordings + len(summary.faults), settings.corpus.failure_budget
    if len(summary.faults) > budget * tried:
        raise FailureBudgetError(
            f"{len(summary.faults):,} of the {tried:,} recordings could not be cut, which is over "
            f"the budget of {budget * 100:g}%. The rest are exported.",
            summary,
        )
    return summary


def _criteria(store: Store, format: str, own: ExportSettings) -> Criteria:
    by = _choose_unit(store, format, own.by or ("turn" if own.overlap else None))
    if own.cut_audio and not FORMATS[format].is_for_training:
        raise UsageError(f"{format} cannot point at cut audio. Use --format audio.")
    if own.overlap and by == "recording":
        raise UsageError("--overlap is for turns. Leave it out, or export --by turn.")
    if own.languages == ():
        raise UsageError("--languages is empty. Name some, or leave it out to keep all.")
    usual = "remove" if FORMATS[format].is_for_training and by == "turn" else "keep"
    return Criteria(
        by_turn=by == "turn",
        removes_overlap=_one_of("overlap", own.overlap or usual, ["keep", "remove"]) == "remove",
        languages=own.languages or (),
        **own.model_dump(exclude={"by", "overlap", "cut_audio", "languages"}),
    )


def _one_of(option: str, value: str, choices: Sequence[str]) -> str:
    if value.lower() not in choices:
        raise UsageError(f"--{option} is {value!r}. Give one of {', '.join(choices)}.")
    return value.lower()


def _choose_unit(store: Store, format: str, by: str | None) -> str:
    has_turns = "turns" in store.stages()
    if by is None:
        # A transcript describes a whole recording, so turns would leave it behind.
        by = (
            "turn"
            if format == "rttm" or (has_turns and not _is_transcribed(store))
            else "recording"
        )
    by = _one_of("by", by, ["turn", "recording"])
    if by == "recording" and format == "rttm":
        raise UsageError("RTTM holds turns. Leave out --by recording.")
    if by == "turn" and not has_turns:
        raise UsageError(f"{store.root} holds no turns. First run: slid diarize CORPUS OUT")
    return by


def _is_transcribed(store: Store) -> bool:
    metadata = read_metadata(store.root)
    text = None if metadata is None else columns_of(metadata).get("text")
    return text is not None and text.null_count < len(text) / 2


def _is_cut(segments: Segments, asked: bool | None) -> bool:
    summary = segments.summary
    if asked is None and summary.format == "nemo":
        is_channel = segments.rows["channel"].is_valid()
        channels = segments.of_recordings("channels").filter(is_channel)
        if pc.any(pc.greater(channels, 1)).as_py():
            summary.notes.append(
                "The audio was cut, because NeMo would hear all channels of a file. "
                "--no-cut-audio points into the corpus all the same."
            )
            return True
    return bool(asked) or summary.format == "audio"


def _export_references(segments: Segments, metadata: pa.Table | None, dest: Location) -> None:
    """Write a manifest that points into the corpus, which need not be at hand."""
    format, notes = segments.summary.format, segments.summary.notes
    if format == "kaldi":
        is_listable = pc.invert(
            pc.match_substring_regex(segments.recordings["path"], kaldi.UNLISTABLE)
        )
        segments.keep(
            is_listable.take(segments.rows["owner"]),
            otherwise="wav.scp cannot hold its URL or path; use --cut-audio",
        )
    rows = segments.describe(metadata)
    if format == "nemo" and pc.any(pc.greater(rows["channels"], 1)).as_py():
        notes.append(
            "Some files have several channels, and a NeMo manifest cannot choose among them. "
            "--cut-audio gives each segment as mono, from its own channel."
        )
    with replacing(dest, format, set(FORMATS[format].files)):
        _write(format, rows, dest)


def _export_cut(
    segments: Segments,
    rows: pa.Table,
    store: Store,
    dest: Location,
    settings: Settings,
    client: Client | None,
) -> None:
    summary, format = segments.summary, segments.summary.format
    folder = "audio" if format == "audio" else f"{format}-audio"
    rows = rows.append_column("file", cutting.file_names(rows, folder))
    if format == "kaldi" and not dest.is_local:
        raise UsageError(f"Kaldi cannot read audio from {dest}. Choose a local DEST.")
    source = Location.parse(store.state()["corpus"])
    corpus = read_corpus(source, layout=settings.corpus.layout, out=store.root)
    work, faults = cutting.plan_cuts(rows, segments.recordings, corpus)
    files = {*FORMATS[format].files, *rows["file"].to_pylist()}
    with replacing(dest, format, files):
        faults |= cutting.cut_audio(work, corpus.location, dest, settings.cluster, client)
        is_lost = pc.is_in(rows["recording_id"], pa.array(faults, pa.string()))
        files.difference_update(rows["file"].filter(is_lost).to_pylist())
        segments.keep(pc.invert(is_lost), otherwise="could not be cut")
        rows = rows.filter(pc.invert(is_lost))
        _write(format, rows if format == "audio" else _as_whole_files(rows, dest), dest)
    summary.faults = dict(sorted(faults.items()))
    summary.files += [f"{folder}/"] if len(rows) else []


def _as_whole_files(rows: pa.Table, dest: Location) -> pa.Table:
    """Describe each segment as a recording of its own."""
    count = len(rows)
    columns = columns_of(rows) | {
        "file_id": rows["id"],
        "path": pc.binary_join_element_wise(str(dest), rows["file"], "/"),
        "sample_rate": pa.repeat(SAMPLE_RATE, count),
        "channels": pa.repeat(1, count),
        "channel": pa.nulls(count, pa.int32()),
        "file_duration": rows["duration"],
        "start": pa.repeat(0.0, count),
        "end": rows["duration"],
    }
    return pa.table(columns)


def _write(format: str, rows: pa.Table, dest: Location) -> None:
    FORMATS[format].write(rows, [dest / name for name in FORMATS[format].files])
