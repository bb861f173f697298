"""`runs/<id>/`: a run's settings, summary and log."""

from __future__ import annotations

import json
import logging
import re
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from types import TracebackType

from slid_batch import __version__
from slid_batch.config.settings import Settings
from slid_batch.engine.store import Store
from slid_batch.engine.summary import RunSummary, StageSummary
from slid_batch.storage import redact

_log = logging.getLogger(__name__)
_RUN_ID = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{4}")


def new_run_id() -> str:
    """Return an id that sorts by time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{secrets.token_hex(2)}"


def last_run(store: Store) -> RunSummary | None:
    runs = store.root / "runs"
    for name in filter(_RUN_ID.fullmatch, reversed(runs.names())):
        with suppress(FileNotFoundError):
            fields = json.loads((runs / name / "summary.json").read_bytes())
            stages = [StageSummary(**stage) for stage in fields.pop("stages")]
            return RunSummary(**fields, stages=stages)
    return None


class RunFolder:
    """Keeps the folder current while the run lasts, and records how it ended."""

    def __init__(self, store: Store, summary: RunSummary, settings: Settings) -> None:
        self._folder = store.root / "runs" / summary.run_id
        self._summary, self._settings = summary, settings
        self._started = time.monotonic() - summary.seconds
        self._lines: list[str] = []
        self._saving = threading.Lock()

    def __enter__(self) -> RunFolder:
        settings = {"version": __version__, **self._settings.model_dump(mode="json")}
        (self._folder / "settings.json").write_bytes(
            redact(json.dumps(settings, indent=2)).encode()
        )
        self.save(f"{self._summary.command} {self._summary.corpus}")
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is None:
            self._summary.state = "done"
        else:
            self._summary.state = "failed" if isinstance(error, Exception) else "interrupted"
            self._summary.error = redact(str(error)) or None
        self._summary.seconds = time.monotonic() - self._started
        self.save(f"{self._summary.state}: {self._summary.error or self._summary}")

    def note(self, line: str) -> None:
        self._lines.append(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {redact(line)}\n")

    def warn(self, line: str) -> None:
        _log.warning("%s", line)
        self.note(f"warning: {line}")

    def save(self, line: str) -> None:
        """Add a line to the log, and write the folder. The job goes on if that fails."""
        self.note(line)
        with self._saving, suppress(OSError):
            if self._summary.state == "running":
                self._summary.seconds = time.monotonic() - self._started
            summary = json.dumps(asdict(self._summary), indent=2)
            (self._folder / "summary.json").write_bytes(summary.encode())
            log = "".join(self._lines)
            (self._folder / "log").write_bytes(log.encode(errors="backslashreplace"))
