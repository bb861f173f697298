"""The commands that read results."""

import typer

import slid_batch
from slid_batch.cli.options import Out

app = typer.Typer()


@app.command()
def status(out: Out) -> None:
    """Show what is done, failed and running."""
    print(slid_batch.status(out))
