"""The commands that decode a corpus."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import slid_batch
from slid_batch.cli.options import Audio, ConfigFile, Out, Scheduler, Workers, option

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
KeepMissing = Annotated[
    bool | None,
    typer.Option(
        "--keep-missing/--no-keep-missing",
        help="Keep the rows of files that are gone.",
        show_default=False,
    ),
]
MaxRuntime = Annotated[
    str | None, option("TIME", "Take the newest audio first, and begin no file after, say, 5h30m.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what is due and why; change nothing.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]


def _start(job: Callable[..., Any], *, json: bool, **options: object) -> None:
    def show(summary: Any) -> None:
        print(summary.to_json() if json else summary, flush=True)

    try:
        show(job(**options))
    except slid_batch.FailureBudgetError as error:
        show(error.summary)
        raise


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
    keep_missing: KeepMissing = None,
    max_runtime: MaxRuntime = None,
    dry_run: DryRun = False,
    json: Json = False,
    audio: Audio = None,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """The main job: features, languages, speaker turns and the report, from one decoding."""
    _start(slid_batch.run, **context.params)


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
    keep_missing: KeepMissing = None,
    max_runtime: MaxRuntime = None,
    dry_run: DryRun = False,
    json: Json = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write features for every slice of every recording."""
    _start(slid_batch.extract, **context.params)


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
    keep_missing: KeepMissing = None,
    max_runtime: MaxRuntime = None,
    dry_run: DryRun = False,
    json: Json = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Name the language of every recording, and find where it changes."""
    _start(slid_batch.identify, **context.params)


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
    keep_missing: KeepMissing = None,
    max_runtime: MaxRuntime = None,
    dry_run: DryRun = False,
    json: Json = False,
    config: ConfigFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find who speaks when in every recording."""
    _start(slid_batch.diarize, **context.params)


@app.command()
def fetch(context: typer.Context, model: Model = None, config: ConfigFile = None) -> None:
    """Download the models that `run` needs, so that it works offline."""
    print(*slid_batch.fetch(**context.params), sep="\n")
