"""Finding a feature set's files in OUT, without reading its rows."""

import shlex

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.engine.parts import Part
from slid_batch.engine.stage import fingerprint_of
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.training.card import FeatureDescription
from slid_batch.training.feature_files import FeatureFile, FeatureSet, Layout, reading

STRONGEST_FIRST = ("encoder", "prosody", "mfcc44")


def find_features(store: Store, name: str | None) -> FeatureSet:
    """Return the named feature set, or else the strongest that has rows."""
    for candidate in [name] if name else STRONGEST_FIRST:
        ledger, _ = store.read(candidate, (), ledger_columns=["status"])
        if found := [(part, rows) for part, rows in ledger.entries if part.files]:
            return _describe(store, candidate, found)
    wanted = name or STRONGEST_FIRST[0]
    if wanted in store.stages():
        raise UsageError(
            f"no recording in {store.root} gave any {wanted} features. `slid status` says why."
        )
    raise UsageError(
        f"{store.root} has no {f'{name} ' if name else ''}features. "
        f"First run: {extract_command(store, wanted)}"
    )


def extract_command(store: Store, name: str) -> str:
    """Return the command that adds a feature set to those that OUT keeps up to date."""
    kept = [stage for stage in store.stages() if stage in STRONGEST_FIRST]
    corpus, sets = store.state().get("corpus", "CORPUS"), ",".join(sorted({*kept, name}))
    return shlex.join(["slid", "extract", corpus, str(store.root), "--features", sets])


def _describe(store: Store, name: str, found: list[tuple[Part, pa.Table]]) -> FeatureSet:
    # Rows have older settings if their audio is gone, or if the last run was interrupted.
    identity = max((part for part, _ in found), key=lambda part: part.made_in).identity
    has_rows = pc.field("status").isin(["ok", "damaged"])
    outdated = sum(len(rows.filter(has_rows)) for part, rows in found if part.identity != identity)
    files = tuple(
        FeatureFile(store.root / file, store.root / part.ledger_file)
        for part, _ in found
        if part.identity == identity
        for file in part.files
    )
    with reading(files[0].rows) as file:
        # Times are float64, and the sequences that some sets also hold are lists.
        columns = tuple(field.name for field in file.schema_arrow if field.type == pa.float32())
    description = FeatureDescription(
        name=name, settings=dict(identity), fingerprint=fingerprint_of(identity), columns=columns
    )
    return FeatureSet(description, files, Layout(columns), outdated)
