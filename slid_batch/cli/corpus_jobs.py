"""The commands that decode a corpus."""

from typing import Annotated

import typer

import slid_batch
from slid_batch.cli.options import ConfigFile, Out, Scheduler, Workers, option

app = typer.Typer()

Corpus = Annotated[
    str,
    typer.Argument(metavar="CORPUS", help="A folder, an audio file or a manifest; path or URL."),
]
Features = Annotated[str | None, option("SETS", "Feature sets, with commas.  [default: mfcc44]")]
Layout = Annotated[
    str | None, option("PATTERN", "Labels from a folder's paths, such as '{language}/{gender}'.")
]
FailureBudget = Annotated[
    float | None, option("SHARE", "Share of the files tried that may fail.  [default: 0.05]")
]
AllowDeletions = Annotated[
    bool, typer.Option("--allow-deletions", help="Remove rows however many files are missing.")
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try failed files again.")]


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
