"""OUT: reading its tables exactly, and changing them so that a kill at any moment loses nothing.

Publishing moves a part's table files in, then its ledger file, then removes the parts that it
replaces. Whatever a kill leaves is therefore either a table file that no ledger file lists, or a
part that another names as replaced. Readers skip both, and the next run removes both.
"""

from __future__ import annotations

import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from slid_batch.engine import parts
from slid_batch.engine.parts import Draft, Part, ledger_table
from slid_batch.engine.stage import Table
from slid_batch.errors import SlidError, UsageError
from slid_batch.storage import Location, PathOrUrl, Value, naming_faults, storage_faults

Catalogue = Mapping[str, tuple[Table, ...]]
"""The tables of every stage, by its name."""

_PLACEHOLDER = "no-rows.parquet"
_READ_ATTEMPTS = 20


@dataclass(frozen=True)
class Ledger:
    """One stage's parts, each with its rows of the ledger."""

    stage: str
    entries: tuple[tuple[Part, pa.Table], ...] = ()

    @property
    def parts(self) -> list[Part]:
        return [part for part, _ in self.entries]

    @property
    def rows(self) -> pa.Table:
        pieces = [rows for _, rows in self.entries]
        return pa.concat_tables(pieces or [ledger_table(self.stage).schema.empty_table()])


class Store:
    def __init__(self, root: Location) -> None:
        self.root = root
        self.private = root / ".slid"
        self.staging = self.private / "staging"
        self._state_file = self.private / "state.json"

    @classmethod
    def existing(cls, out: PathOrUrl) -> Store:
        store = cls(Location.parse(out))
        if not (store.state() or store.stages()):
            raise UsageError(f"{store.root} holds no results. First run: slid run CORPUS OUT")
        return store

    def state(self) -> dict[str, Any]:
        """Return the corpus and the settings of the last run; nothing before the first."""
        try:
            state: dict[str, Any] = json.loads(self._state_file.read_bytes())
        except FileNotFoundError:
            return {}
        except NotADirectoryError:
            raise UsageError(f"{self.root} is a file. OUT must be a folder.") from None
        except storage_faults():
            with naming_faults("read", self.root):
                raise
        except ValueError:
            raise SlidError(
                f"{self._state_file} is damaged. Delete it, and run again with all your options."
            ) from None
        parts.check_format(state["format_version"], self.root)
        return state

    def remember(self, corpus: Location, settings: Mapping[str, Any]) -> None:
        state = {
            "format_version": parts.FORMAT_VERSION,
            "corpus": str(corpus),
            "settings": settings,
        }
        self._state_file.write_bytes(json.dumps(state, indent=2).encode())

    def stages(self) -> list[str]:
        names = (self.root / "recordings").names()
        return [name.removeprefix("stage=") for name in names if name.startswith("stage=")]

    def ledger(self, stage: str) -> Ledger:
        return self.read(stage, ())[0]

    def parts(self, stage: str) -> list[Part]:
        return self.read(stage, (), ledger_columns=["status"])[0].parts

    def read(
        self, stage: str, tables: Iterable[Table], *, ledger_columns: Sequence[str] | None = None
    ) -> tuple[Ledger, list[pa.Table]]:
        """Return a stage's ledger and tables as of one moment, even beside a run."""

        def attempt() -> tuple[Ledger, list[pa.Table]]:
            ledger = self._read_ledger(stage, ledger_columns)
            return ledger, [parts.read_rows(self.root, ledger.parts, t) for t in tables]

        return self.retrying(attempt)

    def retrying(self, read: Callable[[], Value]) -> Value:
        """Begin a reading of parts again if a run takes one away."""
        for _ in range(_READ_ATTEMPTS):
            try:
                return read()
            except FileNotFoundError as error:  # A run has replaced the part meanwhile.
                missing = error.filename or error
        raise SlidError(f"{missing} is missing. Run the job that wrote it again, to restore it.")

    def publish(self, draft: Draft, staging: Location, replaced: Sequence[Part] = ()) -> None:
        for file in (*draft.part.files, draft.part.ledger_file):
            (staging / draft.staged[file]).move_to(self.root / file)
        self.root.map(self.remove, replaced)

    def remove(self, part: Part) -> None:
        for file in (part.ledger_file, *part.files):
            (self.root / file).remove()

    def inspect(self, stage: str, tables: Iterable[Table]) -> tuple[Ledger, list[Location]]:
        """Return the whole parts, and our other files.

        Those are what a killed run left behind, and parts with a missing or emptied file.
        """
        ledger = self.ledger(stage)
        present = dict(ChainMap(*map(self._files, (ledger_table(stage), *tables))))
        whole = tuple(entry for entry in ledger.entries if all(map(present.get, entry[0].files)))
        listed = {file for part, _ in whole for file in (part.ledger_file, *part.files)}
        return Ledger(stage, whole), [self.root / file for file in present if file not in listed]

    def settle(self, stage: str, tables: Iterable[Table]) -> None:
        """Give a table with no rows a file, so that readers find its schema; drop empty folders."""
        for table in (ledger_table(stage), *tables):
            placeholder = self.root / parts.partition_folder(table, None) / _PLACEHOLDER
            if self._files(table):
                placeholder.remove()
            elif not placeholder.exists():
                parts.write_file(placeholder, table.schema.empty_table(), {})
            folder = self.root / table.folder
            for name in folder.names() if table.by_language and folder.is_local else ():
                if name.startswith("language="):
                    (folder / name).remove_if_empty()

    def _files(self, table: Table) -> dict[str, int]:
        """Return the size of each of our files in a table."""
        folder = self.root / table.folder
        ours = re.compile("language=[^/]*/" * table.by_language + parts.FILE_NAME.pattern)
        return {
            f"{table.folder}/{name}": info["size"]
            for path, info in folder.files().items()
            if ours.fullmatch(name := path[len(folder.path) + 1 :])
        }

    def _read_ledger(self, stage: str, columns: Sequence[str] | None) -> Ledger:
        files = filter(parts.FILE_NAME.fullmatch, (self.root / ledger_table(stage).folder).names())
        names = [file.removesuffix(".parquet") for file in files]
        entries = self.root.map(
            lambda name: parts.read_part(self.root, stage, name, columns), names
        )
        replaced = {name for part, _ in entries for name in part.replaces}
        return Ledger(stage, tuple(entry for entry in entries if entry[0].name not in replaced))
