"""The commands that read results."""

from typing import Annotated

import typer

import slid_batch
from slid_batch.cli.options import Audio, ConfigFile, Out, Scheduler, Workers, option

app = typer.Typer()


@app.command()
def status(out: Out) -> None:
    """Show what is done, failed and running."""
    print(slid_batch.status(out))


@app.command()
def report(
    context: typer.Context, out: Out, audio: Audio = None, config: ConfigFile = None
) -> None:
    """Write report.html: one page about the corpus, the models and the runs."""
    print(slid_batch.report(**context.params))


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


@app.command()
def export(
    context: typer.Context,
    out: Out,
    dest: Annotated[str, typer.Argument(metavar="DEST", help="The folder to write; path or URL.")],
    format: Annotated[str, option("NAME", "nemo, lhotse, kaldi, rttm, csv or audio.")],
    by: Annotated[
        str | None,
        option("UNIT", "turn or recording.  [default: turn, unless there are transcripts]"),
    ] = None,
    languages: Annotated[str | None, option("CODES", "Keep these only, with commas.")] = None,
    min_confidence: Annotated[float | None, option("P", "Drop less certain languages.")] = None,
    agree_with_declared: Annotated[
        bool | None, typer.Option("--agree-with-declared", help="Keep only the declared language.")
    ] = None,
    min_duration: Annotated[float | None, option("S", "Drop shorter segments.")] = None,
    max_duration: Annotated[float | None, option("S", "Cut longer segments at pauses.")] = None,
    max_clipping: Annotated[
        float | None, option("SHARE", "Drop recordings with more clipped samples, such as 0.005.")
    ] = None,
    min_snr: Annotated[float | None, option("DB", "Drop noisier recordings.")] = None,
    overlap: Annotated[
        str | None, option("MODE", "keep or remove.  [default: keep for rttm and csv]")
    ] = None,
    cut_audio: Annotated[
        bool | None,
        typer.Option(
            "--cut-audio/--no-cut-audio",
            help="Point the manifest at a WAV for each segment.  [default: only where nemo "
            "could not name a segment's channel]",
        ),
    ] = None,
    per_language: Annotated[
        bool | None, typer.Option("--per-language", help="Write a folder for each language.")
    ] = None,
    failure_budget: Annotated[
        float | None, option("SHARE", "Share of the files to cut that may fail.  [default: 0.05]")
    ] = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Hand recordings or turns over to other tools, filtered."""
    try:
        print(slid_batch.export(**context.params))
    except slid_batch.FailureBudgetError as error:
        print(error.summary, flush=True)
        raise
