"""The commands that read results."""

from typing import Annotated

import typer

import slid_batch
from slid_batch.cli.options import Out, option

app = typer.Typer()


@app.command()
def status(out: Out) -> None:
    """Show what is done, failed and running."""
    print(slid_batch.status(out))


@app.command()
def evaluate(
    context: typer.Context,
    out: Out,
    rttm: Annotated[str | None, option("PATH", "Reference turns: a file or a folder.")] = None,
    uem: Annotated[
        str | None, option("PATH", "The regions to score.  [default: .uem files beside the RTTM]")
    ] = None,
    collar: Annotated[
        float | None, option("S", "Unscored seconds on each side of an edge.  [default: 0.25]")
    ] = None,
) -> None:
    """Score languages against declared ones, and turns against a reference."""
    print(slid_batch.evaluate(**context.params))
