"""The commands that learn from stored features."""

from typing import Annotated

import typer

import slid_batch
from slid_batch.cli.options import ConfigFile, Out, Scheduler, Workers, option

app = typer.Typer()


@app.command()
def train(
    context: typer.Context,
    out: Out,
    model: Annotated[str | None, option("KINDS", "Of knn, svm and rf.  [default: all]")] = None,
    features: Annotated[str | None, option("SET", "The feature set.  [default: mfcc44]")] = None,
    name: Annotated[str | None, option("TEXT", "For one model.  [default: its kind]")] = None,
    target: Annotated[str | None, option("COLUMN", "language, or label for dialects.")] = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Tune, train and score language classifiers on unseen speakers."""
    print(slid_batch.train(**context.params))
