"""The jobs that decode a corpus. They differ only in their stages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

import pyarrow.compute as pc

from slid_batch.config.settings import Config, Settings, load_settings
from slid_batch.engine.parts import read_rows
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.stage import Stage, with_needs
from slid_batch.engine.store import Store
from slid_batch.engine.summary import RunSummary
from slid_batch.errors import FailureBudgetError
from slid_batch.stages import catalogue
from slid_batch.stages.identify import LANGUAGES, IdentifyStage
from slid_batch.storage import Location, PathOrUrl

if TYPE_CHECKING:
    from distributed import Client

Names = str | Sequence[str]


class JobOptions(TypedDict, total=False):
    """What every corpus job takes. A setting that is left out keeps its last value in OUT."""

    layout: str | None
    failure_budget: float | None
    config: Config | None
    workers: int | None
    scheduler: str | None
    client: Client | None
    allow_deletions: bool
    retry_failed: bool
    keep_missing: bool | None
    max_runtime: float | str | None
    dry_run: bool


class ExtractOptions(JobOptions, total=False):
    features: Names | None


class SpeechOptions(JobOptions, total=False):
    channels: str | None


class IdentifyOptions(SpeechOptions, total=False):
    model: PathOrUrl | None
    languages: Names | None
    min_confidence: float | None


class DiarizeOptions(SpeechOptions, total=False):
    method: str | None
    speakers: int | None
    min_speakers: int | None
    max_speakers: int | None
    embedder: PathOrUrl | None


class RunOptions(ExtractOptions, IdentifyOptions, DiarizeOptions, total=False):
    audio: bool | None


_LANGUAGES_SHOWN = 12
_SECTIONS = {
    "corpus": ("layout", "failure_budget"),
    "nightly": ("keep_missing", "max_runtime"),
    "extract": ("features",),
    "speech": ("channels",),
    "identify": ("model", "languages", "min_confidence"),
    "diarize": ("method", "speakers", "min_speakers", "max_speakers", "embedder"),
    "report": ("audio",),
    "cluster": ("workers", "scheduler"),
}


def run(corpus: PathOrUrl, out: PathOrUrl, **options: Unpack[RunOptions]) -> RunSummary:
    """Bring every table in `out` up to date with `corpus` from one decoding, and the report."""
    from slid_batch.commands.report import end_run

    try:
        summary = _start("run", corpus, out, catalogue.run_stages, options, RunOptions)
    except FailureBudgetError as error:
        end_run(out, cast(RunSummary, error.summary))
        raise
    if summary.state != "planned":
        end_run(out, summary)
    return summary


def extract(corpus: PathOrUrl, out: PathOrUrl, **options: Unpack[ExtractOptions]) -> RunSummary:
    """Bring the feature tables in `out` up to date with `corpus`."""
    return _start("extract", corpus, out, catalogue.extract_stages, options, ExtractOptions)


def identify(corpus: PathOrUrl, out: PathOrUrl, **options: Unpack[IdentifyOptions]) -> RunSummary:
    """Bring `languages` and `language_spans` in `out` up to date with `corpus`."""
    summary = _start("identify", corpus, out, catalogue.identify_stages, options, IdentifyOptions)
    if summary.state != "planned":
        summary.findings = _outcomes(Store.existing(out))
    return summary


def diarize(corpus: PathOrUrl, out: PathOrUrl, **options: Unpack[DiarizeOptions]) -> RunSummary:
    """Bring `turns` and `speakers` in `out` up to date with `corpus`."""
    return _start("diarize", corpus, out, catalogue.diarize_stages, options, DiarizeOptions)


def _outcomes(store: Store) -> list[str]:
    columns = ["language", "outcome"]
    rows = store.retrying(
        lambda: read_rows(store.root, store.parts(IdentifyStage.name), LANGUAGES, columns)
    )
    counts = Counter(pc.coalesce(rows["language"], rows["outcome"]).to_pylist())
    commonest = [f"{count:,} {name}" for name, count in counts.most_common(_LANGUAGES_SHOWN)]
    more = ["..."] * (len(counts) > _LANGUAGES_SHOWN)
    return [f"Languages: {', '.join(commonest + more)}"] if counts else []


def settings_of(options: Mapping[str, Any], remembered: Mapping[str, Any] | None) -> Settings:
    given = {name: {key: options.get(key) for key in keys} for name, keys in _SECTIONS.items()}
    return load_settings(options.get("config"), given, remembered=remembered)


def _start(
    command: str,
    corpus: PathOrUrl,
    out: PathOrUrl,
    choose_stages: Callable[[Settings, Store], list[Stage]],
    options: Mapping[str, Any],
    accepted: Any,
) -> RunSummary:
    if unknown := options.keys() - accepted.__optional_keys__:
        raise TypeError(f"{command}() got an unexpected keyword argument {min(unknown)!r}")
    store = Store(Location.parse(out))
    settings = settings_of(options, store.state().get("settings"))
    stages = with_needs(choose_stages(settings, store))
    return run_stages(
        Request(
            command,
            Location.parse(corpus),
            store,
            stages,
            {**catalogue.CATALOGUE, **{stage.name: stage.tables for stage in stages}},
            settings,
            client=options.get("client"),
            allow_deletions=options.get("allow_deletions", False),
            retry_failed=options.get("retry_failed", False),
            dry_run=options.get("dry_run", False),
        )
    )
