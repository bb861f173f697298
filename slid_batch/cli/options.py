"""The arguments and options that several groups of commands share."""

from typing import Annotated, Any

import typer


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Out = Annotated[str, typer.Argument(metavar="OUT", help="The folder of results; path or URL.")]
ConfigFile = Annotated[str | None, option("FILE", "Settings in TOML; options override them.")]
Audio = Annotated[
    bool | None,
    typer.Option(
        "--audio/--no-audio",
        help="Put excerpts of the audio in the report.  [default: audio]",
        show_default=False,
    ),
]
Workers = Annotated[int | None, option("N", "Local worker processes.  [default: one a core]")]
Scheduler = Annotated[str | None, option("ADDRESS", "A Dask scheduler, or its file, instead.")]
