"""Filling in the templates. Every value is escaped, so that a user's names stay text."""

from collections.abc import Mapping
from typing import Any

import jinja2

from slid_batch.outputs.durations import format_time
from slid_batch.outputs.report import charts
from slid_batch.outputs.report.curves import curves_of

MARK = '<meta name="generator" content="slid-batch">'

_COLOURS = 10
_LONGEST_TEXT = 300


def render(findings: Mapping[str, Any], **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    codes = [row["code"] for row in findings["languages"] if row["code"]]
    colours = {code: f"c{rank % _COLOURS}" for rank, code in enumerate(codes)}
    environment.filters |= {
        "count": "{:,}".format,
        "percent": _percent,
        "time": format_time,
        "clock": _clock,
        "short": _short,
        "colour": lambda code: colours.get(code, "none"),
    }
    environment.globals |= {"charts": charts, "curves_of": curves_of, "zip": zip}
    return environment.get_template("page.html").render(**findings, **context)


def _percent(share: float | None, digits: int = 1) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.{digits}%}"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def _short(value: object, longest: int = _LONGEST_TEXT) -> str:
    """Keep both ends: that of a path is its name."""
    text = str(value)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"
