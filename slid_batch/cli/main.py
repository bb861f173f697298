"""The entry point: joins the commands, and turns errors into messages."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

import slid_batch
from slid_batch.cli import corpus_jobs, results, training
from slid_batch.errors import SlidError

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000  # At Python's 700, imports take a fifth longer.

app = typer.Typer(
    help=slid_batch.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (corpus_jobs, training, results):
    app.add_typer(group.app)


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
def sample(directory: Annotated[str, typer.Argument(metavar="DIR")]) -> None:
    """Write a small corpus of real speech to try things on."""
    print(slid_batch.sample(directory))


class _StderrLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: the progress bar swaps it, to keep lines above itself.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    log = logging.getLogger("slid_batch")
    log.addHandler(_StderrLines())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="slid")
    except SlidError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except Exception as error:
        if os.environ.get("SLID_DEBUG"):
            raise
        _fail(f"{type(error).__name__}: {error}\nFor a traceback, set SLID_DEBUG=1.", 1)


def _fail(message: str, exit_status: int) -> NoReturn:
    from slid_batch.storage import redact_message

    print("error: " + redact_message(message).replace("\n", "\n       "), file=sys.stderr)
    sys.exit(exit_status)
