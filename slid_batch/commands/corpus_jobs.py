"""The jobs that decode a corpus. They differ only in their stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from slid_batch.config.settings import Config, Options, Settings, load_settings
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.stage import Stage
from slid_batch.engine.store import Store
from slid_batch.engine.summary import RunSummary
from slid_batch.stages import catalogue
from slid_batch.storage import Location, PathOrUrl

if TYPE_CHECKING:
    from distributed import Client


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


def run(
    corpus: PathOrUrl,
    out: PathOrUrl,
    *,
    features: str | Sequence[str] | None = None,
    **options: Unpack[JobOptions],
) -> RunSummary:
    """Bring every table in `out` up to date with `corpus`, decoding each file once."""
    own = {"extract": {"features": features}}
    return _start("run", corpus, out, catalogue.feature_stages, own, options)


def extract(
    corpus: PathOrUrl,
    out: PathOrUrl,
    *,
    features: str | Sequence[str] | None = None,
    **options: Unpack[JobOptions],
) -> RunSummary:
    """Bring the feature tables in `out` up to date with `corpus`."""
    own = {"extract": {"features": features}}
    return _start("extract", corpus, out, catalogue.feature_stages, own, options)


def _start(
    command: str,
    corpus: PathOrUrl,
    out: PathOrUrl,
    choose_stages: Callable[[Settings], list[Stage]],
    own_options: Options,
    options: JobOptions,
) -> RunSummary:
    if unknown := options.keys() - JobOptions.__optional_keys__:
        raise TypeError(f"{command}() got an unexpected keyword argument {min(unknown)!r}")
    store = Store(Location.parse(out))
    shared = {
        "corpus": {key: options.get(key) for key in ("layout", "failure_budget")},
        "cluster": {key: options.get(key) for key in ("workers", "scheduler")},
    }
    settings = load_settings(
        options.get("config"), {**shared, **own_options}, remembered=store.state().get("settings")
    )
    return run_stages(
        Request(
            command,
            Location.parse(corpus),
            store,
            choose_stages(settings),
            catalogue.CATALOGUE,
            settings,
            client=options.get("client"),
            allow_deletions=options.get("allow_deletions", False),
            retry_failed=options.get("retry_failed", False),
        )
    )
