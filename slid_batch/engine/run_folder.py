"""`runs/<id>/`: a run's settings, summary and log."""

from __future__ import annotations

import json
import logging
import re
import secrets
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from types import TracebackType

from slid_batch import __version__
from slid_batch.config.settings import Settings
from slid_batch.credentials import redact, redact_message
from slid_batch.engine.metrics import prometheus_text
from slid_batch.engine.store import Store
from slid_batch.engine.summary import RunSummary
from slid_batch.storage import Location, storage_faults

_log = logging.getLogger(__name__)
_FILES = ("settings.json", "summary.json", "log")
_RUN_ID = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{4}")


def new_run_id() -> str:
    """Return an id that sorts by time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{secrets.token_hex(2)}"


def last_run(store: Store) -> RunSummary | None:
    runs = store.root / "runs"
    for name in filter(_RUN_ID.fullmatch, reversed(runs.names())):
        with suppress(FileNotFoundError):
            return RunSummary.from_json((runs / name / "summary.json").read_bytes())
    return None


class RunFolder:
    """Keeps the folder current while the run lasts, and records how it ended."""

    def __init__(self, store: Store, summary: RunSummary, settings: Settings) -> None:
        self._out, self._folder = store.root, store.root / "runs" / summary.run_id
        self.summary, self._settings = summary, settings
        self._started = time.monotonic() - summary.seconds
        self._lines: list[str] = []
        self._saving = threading.Lock()

    def __enter__(self) -> RunFolder:
        settings = {"version": __version__, **self._settings.model_dump(mode="json")}
        (self._folder / "settings.json").write_bytes(
            redact(json.dumps(settings, indent=2)).encode()
        )
        self.save(f"{self.summary.command} {self.summary.corpus}")
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is None:
            self.summary.state = "done"
        else:
            self.summary.state = "failed" if isinstance(error, Exception) else "interrupted"
            self.summary.error = redact_message(str(error)) or None
        self.summary.seconds = time.monotonic() - self._started
        self.save(f"{self.summary.state}: {self.summary.error or self.summary}")
        with suppress(*storage_faults()):  # The tables are complete, or a graver error follows.
            (self._out / "metrics.prom").write_bytes(prometheus_text(self.summary))
            self._prune()

    def _prune(self) -> None:
        runs = self._folder.parent
        names = list(filter(_RUN_ID.fullmatch, runs.names()))
        for name in names[: -self._settings.nightly.keep_runs]:
            runs.map(Location.remove, (runs / name / file for file in _FILES))
            (runs / name).remove_if_empty()

    def note(self, line: str) -> None:
        self._lines.append(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {redact_message(line)}\n")

    def warn(self, line: str) -> None:
        _log.warning("%s", line)
        self.note(f"warning: {line}")

    def save(self, line: str) -> None:
        """Add a line to the log, and write the folder. The job goes on if that fails."""
        self.note(line)
        with self._saving, suppress(*storage_faults()):
            if self.summary.state == "running":
                self.summary.seconds = time.monotonic() - self._started
            (self._folder / "summary.json").write_bytes(self.summary.to_json().encode())
            log = "".join(self._lines)
            (self._folder / "log").write_bytes(log.encode(errors="backslashreplace"))
