"""The `slid` command. Each subcommand is one call of the function of its name in `slid_batch`."""

import logging
import os
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer

import slid_batch
from slid_batch.errors import FailureBudgetError, SlidError

app = typer.Typer(
    help=slid_batch.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Corpus = Annotated[
    str,
    typer.Argument(metavar="CORPUS", help="A folder, an audio file or a manifest; path or URL."),
]
Out = Annotated[str, typer.Argument(metavar="OUT", help="The folder of results; path or URL.")]
Features = Annotated[str | None, _option("SETS", "Feature sets, with commas.  [default: mfcc44]")]
Layout = Annotated[
    str | None, _option("PATTERN", "Labels from a folder's paths, such as '{language}/{gender}'.")
]
FailureBudget = Annotated[
    float | None, _option("SHARE", "Share of the files tried that may fail.  [default: 0.05]")
]
AllowDeletions = Annotated[
    bool, typer.Option("--allow-deletions", help="Remove rows however many files are missing.")
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try failed files again.")]
ConfigFile = Annotated[str | None, _option("FILE", "Settings in TOML; options override them.")]
Workers = Annotated[int | None, _option("N", "Local worker processes.  [default: one a core]")]
Scheduler = Annotated[str | None, _option("ADDRESS", "Run on this Dask cluster instead.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"slid-batch {slid_batch.__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None: ...


@app.command()
def run(
    context: typer.Context,
    corpus: Corpus,
    out: Out,
    features: Features = None,
    layout: Layout = None,
    failure_budget: FailureBudget = None,
    allow_deletions: AllowDeletions = False,
    retry_failed: RetryFailed = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """The main job: bring every table up to date with the corpus."""
    print(slid_batch.run(**context.params))


@app.command()
def extract(
    context: typer.Context,
    corpus: Corpus,
    out: Out,
    features: Features = None,
    layout: Layout = None,
    failure_budget: FailureBudget = None,
    allow_deletions: AllowDeletions = False,
    retry_failed: RetryFailed = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write features for every slice of every recording."""
    print(slid_batch.extract(**context.params))


@app.command()
def train(
    context: typer.Context,
    out: Out,
    model: Annotated[str | None, _option("KINDS", "Of knn, svm and rf.  [default: all]")] = None,
    features: Annotated[str | None, _option("SET", "The feature set.  [default: mfcc44]")] = None,
    name: Annotated[str | None, _option("TEXT", "For one model.  [default: its kind]")] = None,
    target: Annotated[str | None, _option("COLUMN", "language, or label for dialects.")] = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Tune, train and score language classifiers on unseen speakers."""
    print(slid_batch.train(**context.params))


@app.command()
def status(out: Out) -> None:
    """Show what is done, failed and running."""
    print(slid_batch.status(out))


@app.command()
def sample(directory: Annotated[str, typer.Argument(metavar="DIR")]) -> None:
    """Write a small corpus of real speech to try things on."""
    print(slid_batch.sample(directory))


class _StderrLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: the progress bar swaps it, to keep lines above itself.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    log = logging.getLogger("slid_batch")
    log.addHandler(_StderrLines())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="slid")
    except SlidError as error:
        if isinstance(error, FailureBudgetError):
            print(error.summary, flush=True)
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except Exception as error:
        if os.environ.get("SLID_DEBUG"):
            raise
        _fail(f"{type(error).__name__}: {error}\nFor a traceback, set SLID_DEBUG=1.", 1)


def _fail(message: str, exit_status: int) -> NoReturn:
    from slid_batch.storage import redact

    print("error: " + redact(message).replace("\n", "\n       "), file=sys.stderr)
    sys.exit(exit_status)
