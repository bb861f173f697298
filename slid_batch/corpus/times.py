"""Offsets, durations and channels as manifests give them."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.sheets import Sheet, as_text

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_SECONDS = rf"^(?:(?:(?P<h>\d+):)?(?P<m>\d+):)?(?P<s>{_NUMBER})$"
_SIDES = {"left": "0", "right": "1", "l": "0", "r": "1", "a": "0", "b": "1"}
_LONGEST_SECONDS = 1e8
_MOST_DISAGREEMENT = 0.1
_TO_THE_END = -1


def seconds_in(column: Any) -> Any:
    """Read `83.5`, `83,5` and `1:23.5`; null for anything else."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        seconds = column.cast(pa.float64(), safe=False)
    else:
        text = as_text(column)
        try:
            seconds = text.cast(pa.float64())
        except pa.ArrowInvalid:
            found = pc.extract_regex(text, _SECONDS)
            seconds = 0.0
            for unit in "hms":
                digits = pc.replace_substring(pc.struct_field(found, unit), ",", ".")
                value = pc.utf8_lpad(digits, 1, "0").cast(pa.float64())
                seconds = pc.add(pc.multiply(seconds, 60), value)
    return pc.round(pc.if_else(pc.less(pc.abs(seconds), _LONGEST_SECONDS), seconds, None), 7)


def channels_in(column: Any) -> Any:
    """Read numbers from 0, and `left` or `A` and `right` or `B`; null for anything else."""
    text = pc.utf8_lower(as_text(column))
    text = pc.coalesce(pa.array(_SIDES.values()).take(pc.index_in(text, pa.array(_SIDES))), text)
    digits = pc.struct_field(pc.extract_regex(text, r"^(?P<n>\d{1,4})(?:[.,]0*)?$"), "n")
    return digits.cast(pa.int32())


def read_stretches(sheet: Sheet, names: dict[str, str]) -> dict[str, Any]:
    """Return the columns of `STRETCH`. `names` are the sheet's own for the columns that it has."""
    values = dict.fromkeys(("offset", "duration", "end"), pa.nulls(len(sheet), pa.float64()))
    values["channel"] = pa.nulls(len(sheet), pa.int32())
    for own in [own for own in values if own in names]:
        cells = sheet.cells[names[own]]
        parsed = channels_in(cells) if own == "channel" else seconds_in(cells)
        wanted = "a channel, counted from 0" if own == "channel" else "seconds from 0 up"
        is_open = pc.and_(pc.equal(parsed, _TO_THE_END), own in ("duration", "end"))
        is_good = pc.or_(pc.greater_equal(parsed, 0), is_open).fill_null(False)
        if (unread := sheet.filter(pc.invert(is_good))).cells.num_rows:
            typed = as_text(unread.cells[names[own]])
            unread.refuse(typed.is_valid(), f"{names[own]} is {{}}. Give {wanted}.", typed)
        if own != "channel" and pa.types.is_string(cells.type):
            _refuse_grouped_digits(sheet, cells, names[own])
        values[own] = pc.if_else(is_open, None, parsed)
    spans = pc.round(pc.subtract(values["end"], values["offset"].fill_null(0)), 7)
    sheet.refuse(pc.less(spans, 0), "it ends before it starts.")
    sheet.refuse(
        pc.greater(pc.abs(pc.subtract(spans, values["duration"])), _MOST_DISAGREEMENT),
        "the duration is not the end less the start. Remove one of the columns.",
    )
    duration = pc.coalesce(spans, values["duration"])
    return {"offset": values["offset"], "listed_duration": duration, "channel": values["channel"]}


def _refuse_grouped_digits(sheet: Sheet, cells: Any, name: str) -> None:
    if all(pc.any(pc.match_substring(cells, mark)).as_py() for mark in ".,"):
        sheet.refuse(
            pc.match_substring_regex(cells, r"^\d{1,3}[.,]\d{3}$"),
            f"{name} is {{}}, and the column has both points and commas, so this may be "
            "thousands. Write seconds with one decimal mark and no other.",
            cells,
        )
