"""The commands that decode a corpus. They share groups of options, as their functions do."""

from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

import slid_batch
from slid_batch.cli.options import Audio, ConfigFile, Out, Scheduler, Workers, option

app = typer.Typer()

Corpus = Annotated[
    str,
    typer.Argument(metavar="CORPUS", help="A folder, an audio file or a manifest; path or URL."),
]
Model = Annotated[
    str | None,
    option("NAME", "A Whisper size, a model trained in OUT, or a folder.  [default: small]"),
]


def _value(name: str, kind: Any, metavar: str, text: str) -> Parameter:
    return _keyword(name, Annotated[kind | None, option(metavar, text)])


def _flag(name: str, text: str) -> Parameter:
    flag = typer.Option(f"--{name.replace('_', '-')}", help=text)
    return _keyword(name, Annotated[bool, flag]).replace(default=False)


def _keyword(name: str, annotation: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_EXTRACT = [_value("features", str, "SETS", "Feature sets, with commas.  [default: mfcc44]")]
_IDENTIFY = [
    _keyword("model", Model),
    _value("languages", str, "CODES", "Choose among these only, with commas.  [default: any]"),
    _value("min_confidence", float, "P", "A less certain language is unknown.  [default: 0.7]"),
]
_DIARIZE = [
    _value("method", str, "NAME", "neural, or kmeans.  [default: neural]"),
    _value("speakers", int, "N", "Speakers in each recording; 0 finds the count."),
    _value("min_speakers", int, "N", "At least this many speakers."),
    _value("max_speakers", int, "N", "At most this many speakers; 0 for no limit."),
    _value("embedder", str, "NAME", "A WeSpeaker-style ONNX model.  [default: builtin]"),
]
_SPEECH = [
    _value("channels", str, "MODE", "split for a party on each channel, or mix.  [default: auto]")
]
_KEEP_MISSING = typer.Option(
    "--keep-missing/--no-keep-missing",
    help="Keep the rows of files that are gone.",
    show_default=False,
)
_EVERY_JOB = [
    _value("layout", str, "PATTERN", "Labels from a folder's paths, as in '{language}/{gender}'."),
    _value(
        "failure_budget", float, "SHARE", "Share of files tried that may fail.  [default: 0.05]"
    ),
    _flag("allow_deletions", "Remove rows however many files are missing."),
    _flag("retry_failed", "Try failed files again."),
    _keyword("keep_missing", Annotated[bool | None, _KEEP_MISSING]),
    _value(
        "max_runtime",
        str,
        "TIME",
        "Take the newest audio first, and begin no file after, say, 5h30m.",
    ),
    _flag("dry_run", "Say what is due and why; change nothing."),
    _flag("json", "Print the summary as JSON."),
    _keyword("config", ConfigFile),
    _keyword("workers", Workers),
    _keyword("scheduler", Scheduler),
]


def _add_job(name: str, text: str, own_options: list[Parameter]) -> None:
    """Add the command that calls `slid_batch.<name>`. Typer reads its options from a signature."""

    def start(**options: object) -> None:
        json = options.pop("json")

        def show(summary: Any) -> None:
            print(summary.to_json() if json else summary, flush=True)

        try:
            show(getattr(slid_batch, name)(**options))
        except slid_batch.FailureBudgetError as error:
            show(error.summary)
            raise

    places = {"corpus": Corpus, "out": Out}.items()
    arguments = [Parameter(key, Parameter.KEYWORD_ONLY, annotation=kind) for key, kind in places]
    start.__signature__ = Signature([*arguments, *own_options, *_EVERY_JOB])  # type: ignore[attr-defined]
    app.command(name, help=text)(start)


_add_job(
    "run",
    "The main job: features, languages, speaker turns and the report, from one decoding.",
    [*_EXTRACT, *_IDENTIFY, *_DIARIZE, *_SPEECH, _keyword("audio", Audio)],
)
_add_job("extract", "Write features for every slice of every recording.", _EXTRACT)
_add_job(
    "identify",
    "Name the language of every recording, and find where it changes.",
    [*_IDENTIFY, *_SPEECH],
)
_add_job("diarize", "Find who speaks when in every recording.", [*_DIARIZE, *_SPEECH])


@app.command()
def fetch(context: typer.Context, model: Model = None, config: ConfigFile = None) -> None:
    """Download the models that `run` needs, so that it works offline."""
    print(*slid_batch.fetch(**context.params), sep="\n")
