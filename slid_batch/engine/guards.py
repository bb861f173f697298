"""Refusals that stand between a missing mount, or a wrong path, and the loss of results."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.recordings import Corpus
from slid_batch.engine.store import Ledger, Store
from slid_batch.errors import SlidError, UsageError
from slid_batch.storage import Location

_ORDINARY_SHARE = 0.1
_ORDINARY_COUNT = 100


def refuse_swapped_arguments(corpus: Location) -> None:
    """Results would otherwise be written among the user's audio."""
    if Store(corpus).private.exists():
        raise UsageError(f"{corpus} holds results and no audio. Give CORPUS first, then OUT.")


def refuse_mass_deletion(
    corpus: Corpus, ledgers: Sequence[Ledger], *, out: Location, last_corpus: str | None
) -> None:
    """Refuse a listing that lacks too many of the files that OUT has results for.

    Too many is over half, or over a tenth and over 100. Under a new corpus path it is over a
    tenth, and a file of another size counts as lacking: equal names prove little there.
    """
    is_elsewhere = last_corpus not in (None, str(corpus.location))
    present = _file_keys(corpus.recordings, with_size=is_elsewhere)
    chunks = [
        c for ledger in ledgers for c in _file_keys(ledger.rows, with_size=is_elsewhere).chunks
    ]
    known = pa.chunked_array(chunks, pa.string()).unique()
    missing = len(known) - pc.is_in(known, present).true_count
    if missing <= _ORDINARY_SHARE * len(known):
        return
    counted = f"{missing:,} of the {len(known):,} recordings in {out}"
    if is_elsewhere:
        raise UsageError(
            f"{counted} are not in {corpus.location}: they came from {last_corpus}.\n"
            "Choose another OUT or, to replace them, run again with --allow-deletions."
        )
    if missing > min(len(known) / 2, _ORDINARY_COUNT):
        raise SlidError(
            f"{counted} are missing from {corpus.location}. Is the share mounted?\n"
            "To remove their rows, run again with --allow-deletions."
        )


def _file_keys(rows: pa.Table, *, with_size: bool) -> pa.ChunkedArray:
    rows = rows.select(["recording_id", "file_version"]).drop_null()
    if not with_size:
        return rows["recording_id"]
    sizes = pc.list_element(pc.split_pattern(rows["file_version"], ":", max_splits=1), 0)
    return pc.binary_join_element_wise(sizes, rows["recording_id"], ":")
