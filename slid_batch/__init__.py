"""Who speaks which language, and when: batch jobs for speech corpora on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slid_batch.errors import FailureBudgetError, SlidError, UsageError
from slid_batch.program import as_program

if TYPE_CHECKING:
    from slid_batch.commands.cluster import cluster
    from slid_batch.commands.corpus_jobs import diarize, extract, identify, run
    from slid_batch.commands.evaluate import evaluate
    from slid_batch.commands.export import export
    from slid_batch.commands.fetch import fetch
    from slid_batch.commands.models import models
    from slid_batch.commands.one_recording import diarize_audio, identify_audio
    from slid_batch.commands.report import report
    from slid_batch.commands.results import open_results
    from slid_batch.commands.retrain import retrain
    from slid_batch.commands.sample import sample
    from slid_batch.commands.status import status
    from slid_batch.commands.train import train

__version__ = "0.1.0"
__all__ = [
    "FailureBudgetError",
    "SlidError",
    "UsageError",
    "as_program",
    "cluster",
    "diarize",
    "diarize_audio",
    "evaluate",
    "export",
    "extract",
    "fetch",
    "identify",
    "identify_audio",
    "models",
    "open_results",
    "report",
    "retrain",
    "run",
    "sample",
    "status",
    "train",
]

_SHARED_MODULES = {
    **dict.fromkeys(("diarize", "extract", "identify", "run"), "corpus_jobs"),
    **dict.fromkeys(("diarize_audio", "identify_audio"), "one_recording"),
    "open_results": "results",
}


def __getattr__(name: str) -> Any:
    """Import a command when it is first used, so that none pays for another's libraries."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.commands.{_SHARED_MODULES.get(name, name)}"), name)
