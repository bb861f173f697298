"""Refusals that stand between a missing mount, or a wrong path, and the loss of results."""

from slid_batch.engine.plan import Plan
from slid_batch.engine.store import Store
from slid_batch.errors import SlidError, UsageError
from slid_batch.storage import Location

_ORDINARY_SHARE = 0.1
_ORDINARY_COUNT = 100


def refuse_swapped_arguments(corpus: Location) -> None:
    """Results would otherwise be written among the user's audio."""
    if Store(corpus).private.exists():
        raise UsageError(f"{corpus} holds results and no audio. Give CORPUS first, then OUT.")


def refuse_mass_deletion(
    plan: Plan, *, corpus: Location, out: Location, last_corpus: str | None, keep_missing: bool
) -> None:
    """Refuse a listing that lacks too many of the files that OUT has results for.

    Too many is over half, or over a tenth and over 100. Under a new corpus path it is over a
    tenth, and a file of another size counts as lacking: equal names prove little there.
    """
    is_elsewhere = last_corpus not in (None, str(corpus))
    # Missing files lose nothing if they are kept, but some must show that the corpus is the same.
    missing = 0 if keep_missing and (plan.found or not is_elsewhere) else len(plan.missing)
    known = plan.found + missing
    lacking = missing + plan.resized * is_elsewhere
    if lacking <= _ORDINARY_SHARE * known:
        return
    counted = f"{lacking:,} of the {known:,} recordings in {out}"
    if is_elsewhere:
        raise UsageError(
            f"{counted} are not in {corpus}: they came from {last_corpus}.\n"
            "Choose another OUT or, to replace them, run again with --allow-deletions."
        )
    if lacking > min(known / 2, _ORDINARY_COUNT):
        raise SlidError(
            f"{counted} are missing from {corpus}. Is the share mounted?\n"
            "To remove their rows, run again with --allow-deletions; to keep them, --keep-missing."
        )
