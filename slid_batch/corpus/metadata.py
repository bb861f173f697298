"""`OUT/metadata`: the manifest's transcripts and other columns, which no stage depends on."""

import json
import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slid_batch.errors import SlidError
from slid_batch.storage import Location

FOLDER = "metadata"
KEYS = ("recording_id", "file_version")

_NOTES = {"slid_batch": json.dumps({"format_version": 1})}
_ABOUT_WORDS = re.compile(
    "text|sentence|transcr|transl|word|align|phonem|token|caption|subtitle|lyric|phrase"
    "|^(utterances?|prompt|script|hypothesis|segments)$"
)
_PROSE = r"\S+\s+\S+\s+\S+\s+\S|[\p{Han}\p{Hiragana}\p{Thai}]{8}"


def tells_words(name: str, column: pa.ChunkedArray) -> bool:
    """Whether a column says what is said, and so is true only of exactly its recording."""
    if _ABOUT_WORDS.search(name):
        return True
    if column.type not in (pa.string(), pa.json_()):
        return False
    is_prose = pc.match_substring_regex(column.cast(pa.string()), _PROSE)
    return bool((pc.mean(is_prose).as_py() or 0) > 0.5)


def file_in(out: Location) -> Location:
    return out / FOLDER / "manifest-columns.parquet"


def save_metadata(out: Location, metadata: pa.Table | None, *, kept: Sequence[str] = ()) -> None:
    """Replace the table, which is one file, unless it is unchanged. The rows of `kept` ids stay."""
    file = file_in(out)
    if len(kept) and (old := read_metadata(out)) is not None:
        is_kept = pc.field("recording_id").isin(kept)
        tables = [old.filter(is_kept), *([] if metadata is None else [metadata.filter(~is_kept)])]
        metadata = _stacked(tables)
    if metadata is None:
        file.remove()
        file.parent.remove_if_empty()
        return
    buffer = pa.BufferOutputStream()
    pq.write_table(metadata.replace_schema_metadata(_NOTES), buffer)
    content = buffer.getvalue().to_pybytes()
    if not (file.exists() and file.read_bytes() == content):
        file.write_bytes(content)


def _stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Join the tables. A column whose type differs between them becomes text."""
    fields = {(field.name, field.type) for table in tables for field in table.schema}
    kinds = Counter(name for name, _ in fields)
    schemas = (
        pa.schema(f.with_type(pa.string()) if kinds[f.name] > 1 else f for f in table.schema)
        for table in tables
    )
    return pa.concat_tables(list(map(pa.Table.cast, tables, schemas)), promote_options="default")


def read_metadata(out: Location) -> pa.Table | None:
    file = file_in(out)
    try:
        content = pa.BufferReader(file.read_bytes())
    except FileNotFoundError:
        return None
    try:
        return pq.ParquetFile(content).read()
    except (pa.ArrowException, OSError) as error:
        raise SlidError(f"{file} is damaged ({error}). The next run restores it.") from None


def metadata_of(out: Location, ledger: pa.Table) -> pa.Table | None:
    """Return the manifest's columns, row for row with a ledger.

    They are null where a killed run left the row describing other audio than the manifest does.
    """
    metadata = read_metadata(out)
    if metadata is None:
        return None
    places = pc.index_in(ledger["recording_id"], metadata["recording_id"])
    versions = (metadata["file_version"].take(places), ledger["file_version"])
    is_current = pc.equal(*(version.fill_null("") for version in versions))
    return metadata.drop_columns(list(KEYS)).take(pc.if_else(is_current, places, None))
