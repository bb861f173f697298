"""CSV and TSV files as programs and spreadsheets write them."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

from slid_batch.errors import UsageError
from slid_batch.storage import Location

_SEPARATORS = "\t,;|"
_HEADER_SEARCH_LINES = 50


def read_rows(
    file: Location, *, required: str, optional: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the wanted cells of each row below the header.

    The header is the first line with a cell named `required`, and its separator is the file's.
    """
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{file}, line {line}: not UTF-8. Save it as CSV UTF-8.") from None
    lines = io.StringIO(text, newline="")
    header_line, separator, header = _find_header(file, lines, required)
    columns = {name: index for index, name in enumerate(header) if name in (required, *optional)}
    for name in columns:
        if header.count(name) > 1:
            raise UsageError(f"{file}, line {header_line}: two columns are called {name!r}.")
    for line, cells in _split(file, lines, separator, header_line):
        row = {name: cells[index] for name, index in columns.items() if index < len(cells)}
        # Files joined with cat repeat their header.
        if not any(cells) or row.get(required, "").lower() == required:
            continue
        if any(cells[len(header) :]):
            raise UsageError(
                f"{file}, line {line}: {len(cells)} cells under {len(header)} column names. "
                f"Quote the cell that holds a {separator!r}."
            )
        yield line, row


def _find_header(file: Location, lines: Iterator[str], required: str) -> tuple[int, str, list[str]]:
    for number, line in enumerate(itertools.islice(lines, _HEADER_SEARCH_LINES), start=1):
        # A header of one column shows no separator; with a tab, commas in file names are safe.
        for separator in _SEPARATORS:
            header = [_column_name(cell) for cell in line.split(separator)]
            if required in header:
                quoted = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                return number, separator, [_column_name(cell) for cell in quoted]
    raise UsageError(f"{file} has no header line with a column called {required!r}.")


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


def _split(
    file: Location, lines: Iterator[str], separator: str, first_line: int
) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":
        # Transcripts in TSVs have unbalanced quotes, so only a quote around a whole cell counts.
        for number, line in enumerate(lines, start=first_line + 1):
            yield number, [_unquote(cell.strip()) for cell in line.split("\t")]
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = first_line + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = first_line + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{file}, line {number}: a quote is not closed ({error}).") from None


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
