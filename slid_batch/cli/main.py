"""The entry point: joins the groups of commands."""

import atexit
import gc
from typing import Annotated

import typer

import slid_batch
from slid_batch.cli import corpus_jobs, results, training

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


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Collecting scikit-learn's objects at exit takes half a second.
    with slid_batch.as_program():
        app(prog_name="slid")
