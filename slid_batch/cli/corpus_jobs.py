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
Model = Annotated[
    str | None,
    option("NAME", "A Whisper size, a model trained in OUT, or a folder.  [default: small]"),
]
Languages = Annotated[
    str | None, option("CODES", "Choose among these only, with commas.  [default: any]")
]
MinConfidence = Annotated[
    float | None, option("P", "A less certain language is unknown.  [default: 0.7]")
]
Method = Annotated[str | None, option("NAME", "neural, or kmeans.  [default: neural]")]
Speakers = Annotated[int | None, option("N", "Speakers in each recording; 0 finds the count.")]
MinSpeakers = Annotated[int | None, option("N", "At least this many speakers.")]
MaxSpeakers = Annotated[int | None, option("N", "At most this many speakers; 0 for no limit.")]
Embedder = Annotated[
    str | None, option("NAME", "A WeSpeaker-style ONNX model.  [default: builtin]")
]
Channels = Annotated[
    str | None, option("MODE", "split for one party on each channel, or mix.  [default: auto]")
]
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
    model: Model = None,
    languages: Languages = None,
    min_confidence: MinConfidence = None,
    method: Method = None,
    speakers: Speakers = None,
    min_speakers: MinSpeakers = None,
    max_speakers: MaxSpeakers = None,
    embedder: Embedder = None,
    channels: Channels = None,
    layout: Layout = None,
    failure_budget: FailureBudget = None,
    allow_deletions: AllowDeletions = False,
    retry_failed: RetryFailed = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """The main job: features, languages and speaker turns, from one decoding."""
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
def identify(
    context: typer.Context,
    corpus: Corpus,
    out: Out,
    model: Model = None,
    languages: Languages = None,
    min_confidence: MinConfidence = None,
    channels: Channels = None,
    layout: Layout = None,
    failure_budget: FailureBudget = None,
    allow_deletions: AllowDeletions = False,
    retry_failed: RetryFailed = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Name the language of every recording, and find where it changes."""
    print(slid_batch.identify(**context.params))


@app.command()
def diarize(
    context: typer.Context,
    corpus: Corpus,
    out: Out,
    method: Method = None,
    speakers: Speakers = None,
    min_speakers: MinSpeakers = None,
    max_speakers: MaxSpeakers = None,
    embedder: Embedder = None,
    channels: Channels = None,
    layout: Layout = None,
    failure_budget: FailureBudget = None,
    allow_deletions: AllowDeletions = False,
    retry_failed: RetryFailed = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find who speaks when in every recording."""
    print(slid_batch.diarize(**context.params))


@app.command()
def fetch(context: typer.Context, model: Model = None, config: ConfigFile = None) -> None:
    """Download the models that `run` needs, so that it works offline."""
    print(*slid_batch.fetch(**context.params), sep="\n")
