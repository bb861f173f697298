"""The commands that learn from stored features."""

from typing import Annotated

import typer

import slid_batch
from slid_batch.cli.options import ConfigFile, Out, Scheduler, Workers, option

app = typer.Typer()

Features = Annotated[str | None, option("SET", "The feature set.  [default: the strongest in OUT]")]
Languages = Annotated[str | None, option("LIST", "Only these declared languages, with commas.")]


@app.command()
def train(
    context: typer.Context,
    out: Out,
    model: Annotated[
        str | None,
        option("KINDS", "Of knn, svm, rf, mlp, nb, lda, linear and lstm.  [default: all but lstm]"),
    ] = None,
    features: Features = None,
    select: Annotated[
        str | None, option("METHOD", "Select features with dbo, pso, aco, ga, gwo, de or random.")
    ] = None,
    name: Annotated[str | None, option("TEXT", "For one model.  [default: its kind]")] = None,
    target: Annotated[str | None, option("COLUMN", "language, or label for dialects.")] = None,
    languages: Languages = None,
    group_by: Annotated[
        str | None,
        option("UNIT", "Split by speaker, voice or recording.  [default: speaker, else voice]"),
    ] = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    ray: Annotated[
        str | None,
        option("ADDRESS", "A Ray cluster for the LSTM's search.  [default: a local one]"),
    ] = None,
) -> None:
    """Tune, train and score language classifiers on unseen speakers."""
    print(slid_batch.train(**context.params))


@app.command()
def retrain(
    context: typer.Context,
    out: Out,
    name: Annotated[str, option("TEXT", "The model's folder.  [default: nightly]")] = "nightly",
    model: Annotated[str | None, option("KIND", "[default: as the one in use, or linear]")] = None,
    features: Annotated[str | None, option("SET", "[default: as the one in use]")] = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train again if the labelled data changed, and use the result if it is no worse."""
    print(slid_batch.retrain(**context.params))


@app.command()
def models(
    context: typer.Context,
    out: Out,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this model.")] = None,
    use: Annotated[int | None, option("VERSION", "Put this version of NAME in use.")] = None,
) -> None:
    """List the versions of the trained models, or go back to one."""
    print(slid_batch.models(**context.params))


@app.command()
def cluster(
    context: typer.Context,
    out: Out,
    features: Features = None,
    clusters: Annotated[int | None, option("K", "How many.  [default: at the elbow]")] = None,
    languages: Languages = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Study a feature set with PCA, k-means and Ward clustering. It needs no labels."""
    print(slid_batch.cluster(**context.params))
