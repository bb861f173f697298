"""CSV and TSV files as programs and spreadsheets write them."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.sheets import PATH_NAMES, Sheet, as_text, batches, column_name, read_lines
from slid_batch.errors import UsageError
from slid_batch.storage import Location

_SEPARATORS = "\t,;|"
_HEADER_SEARCH_LINES = 50
# A title such as "File name,calls.xlsx" names the sheet, not a column.
_SHEET_NAME = re.compile(r"\.(xlsx?|ods|[ct]sv)\b", re.IGNORECASE)
_LONGEST_CELL = 2**30
_QUOTED = r'^"((?:[^"]|"")*)"$'
_OPENING, _CLOSING = re.compile(r'"(?:[^"]|"")*'), re.compile(r'(?:[^"]|"")*"')

FORMULA = r"\s*[=+\-@]|[\t\r]"
"""The start of a cell that a spreadsheet would run. Our exports put an apostrophe before it."""

_Row = tuple[int, list[str]]


def read_delimited(file: Location, meaningful: Collection[str]) -> Sheet:
    """Read the rows below the header: the first line that names a column of paths.

    A name that repeats gets its column's number appended, or is refused if it is `meaningful`.
    """
    lines = read_lines(file)
    header_line, separator, header = _find_header(file, lines)
    for name in meaningful:
        if header.count(name) > 1:
            raise UsageError(f"{file}, line {header_line}: two columns are called {name!r}.")
    numbers: list[int] = []
    numbered = _split(file, lines, separator, header_line)
    rows = _unnumbered(_rejoined(numbered) if separator == "\t" else numbered, numbers)
    kind = pa.list_(pa.string())
    lists = pa.chunked_array([pa.array(batch, kind) for batch in batches(rows)], kind)
    names = [
        name if name and header.index(name) == at else f"{name or 'column'}_{at + 1}"
        for at, name in enumerate(header)
    ]
    padded = pc.list_slice(lists, 0, len(names), return_fixed_size_list=True)
    cells = {name: as_text(pc.list_element(padded, at)) for at, name in enumerate(names)}
    if separator == "\t":
        cells = {name: _unquoted(column) for name, column in cells.items()}
    cells = {name: _unescaped(column) for name, column in cells.items()}
    sheet = Sheet.of(pa.table(cells), f"{file}, line", numbers)
    surplus = as_text(pc.binary_join(pc.list_slice(lists, len(names)), ""))
    sheet.refuse(
        surplus.is_valid(),
        f"{{}} cells under {len(names)} column names. Quote the cell that holds a {separator!r}.",
        pc.list_value_length(lists),
    )
    # Files joined with cat repeat their header.
    path = next(name for name in PATH_NAMES if name in cells)
    is_header = pc.match_substring_regex(
        cells[path], "(?i)^\ufeff?" + path.replace("_", "[ _-]") + "$"
    )
    is_filled = pc.coalesce(*cells.values()).is_valid()
    return sheet.filter(pc.and_not(is_filled, is_header.fill_null(False)))


def _find_header(file: Location, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(itertools.islice(lines, _HEADER_SEARCH_LINES), start=1):
        if _SHEET_NAME.search(line):
            continue
        # A header of one column shows no separator; with a tab, commas in file names are safe.
        for separator in _SEPARATORS:
            if any(column_name(cell) in PATH_NAMES for cell in line.split(separator)):
                quoted = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if set(header := [column_name(cell) for cell in quoted]) & set(PATH_NAMES):
                    return number, separator, header
    raise UsageError(
        f"{file} has no header line with a column called 'path'. Give the column of files that "
        "name; a plain list of files needs it as its first line."
    )


def _split(
    file: Location, lines: Iterator[str], separator: str, header_line: int
) -> Iterator[_Row]:
    """Yield each row's line and cells."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    # Transcripts in TSVs have unbalanced quotes, so there only a quote around a whole cell counts.
    quote = None if separator == "\t" else '"'
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    number = header_line + 1
    try:
        for cells in reader:
            yield number, cells
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{file}, line {number}: a quote is not closed ({error}).") from None


def _rejoined(rows: Iterator[_Row]) -> Iterator[_Row]:
    """Mend the rows of a TSV in which a spreadsheet has quoted a cell of several lines.

    A stray quote joins nothing: the next row then has a tab before any closing quote.
    """
    held: list[_Row] = []
    for row in rows:
        if held:
            first, *others = row[1] or [""]
            if _CLOSING.fullmatch(first):
                (number, cells), *middle = held
                lines = [cells[-1], *("".join(own) for _, own in middle), first]
                row, held = (number, [*cells[:-1], "\n".join(lines), *others]), []
            elif not others:
                held.append(row)
                continue
            else:
                yield from held
                held = []
        if row[1] and _OPENING.fullmatch(row[1][-1]):
            held = [row]
        else:
            yield row
    yield from held


def _unnumbered(rows: Iterator[_Row], numbers: list[int]) -> Iterator[list[str]]:
    for number, cells in rows:
        numbers.append(number)
        yield cells


def _unescaped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1")


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(cells, '"')).as_py():
        return cells
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return as_text(pc.if_else(pc.match_substring_regex(cells, _QUOTED), inner, cells))
