"""`slid export`: hand recordings or turns over to other tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow.compute as pc
from pydantic_core import to_json

from slid_batch.config.export import ExportSettings
from slid_batch.config.settings import Config, Options, load_settings
from slid_batch.corpus.metadata import read_metadata
from slid_batch.corpus.sheets import columns_of
from slid_batch.engine.store import Store
from slid_batch.errors import FailureBudgetError, UsageError
from slid_batch.outputs import delivery
from slid_batch.outputs.destination import PRIVATE, refuse_bad_destination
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
    per_language: bool | None = None,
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
    With `per_language`, each language gets a folder of its own, `dest/language=xx`.
    The export replaces the last one of its format in `dest`.
    """
    if format.lower() not in FORMATS:
        raise UsageError(f"--format is {format!r}. Give one of {', '.join(FORMATS)}.")
    format = format.lower()
    store, target = Store.existing(out), Location.parse(dest)
    given: Options = {
        "corpus": {"failure_budget": failure_budget},
        "cluster": {"workers": workers, "scheduler": scheduler},
        "export": {
            "by": by,
            "overlap": overlap,
            "cut_audio": cut_audio,
            "per_language": per_language,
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
    criteria = _with_defaults(settings.export, store, format)
    summary = ExportSummary(str(target), format, str(criteria.by))
    segments = select(store, criteria, summary)
    refuse_bad_destination(target, store, segments.recordings["path"], FORMATS[format].files)
    if _is_cut(segments, criteria.cut_audio):
        delivery.write_cut(segments, store, target, settings, client)
    else:
        delivery.write_references(segments, store, target, settings)
    segments.count_kept()
    (target / PRIVATE / f"{format}.json").write_bytes(to_json(summary, indent=2))
    tried, budget = summary.recordings + len(summary.faults), settings.corpus.failure_budget
    if len(summary.faults) > budget * tried:
        name, why = next(iter(summary.faults.items()))
        raise FailureBudgetError(
            f"{len(summary.faults):,} of the {tried:,} recordings could not be cut, which is over "
            f"the budget of {budget * 100:g}%. The rest are exported.\n"
            f"The first is {name}: {why}",
            summary,
        )
    return summary


def _with_defaults(asked: ExportSettings, store: Store, format: str) -> ExportSettings:
    """Fill in `by` and `overlap`, and refuse what this format or this OUT cannot give."""
    has_turns, is_for_training = "turns" in store.stages(), FORMATS[format].is_for_training
    by = asked.by
    if by is None:
        needs_turns = format == "rttm" or asked.overlap
        # A transcript describes a whole recording, so turns would leave it behind.
        by = "turn" if needs_turns or (has_turns and not _is_transcribed(store)) else "recording"
    if by == "recording" and format == "rttm":
        raise UsageError("RTTM holds turns. Leave out --by recording.")
    if by == "recording" and asked.overlap:
        raise UsageError("--overlap is for turns. Leave it out, or export --by turn.")
    if by == "turn" and not has_turns:
        raise UsageError(f"{store.root} holds no turns. First run: slid diarize CORPUS OUT")
    if asked.cut_audio and not is_for_training:
        raise UsageError(f"{format} cannot point at cut audio. Use --format audio.")
    overlap = asked.overlap or ("remove" if is_for_training and by == "turn" else "keep")
    return asked.model_copy(update={"by": by, "overlap": overlap})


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
