"""Writing the report. What the tables gave is kept, so an unchanged OUT is not read again."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from slid_batch import __version__
from slid_batch.engine.stage import fingerprint_of
from slid_batch.engine.store import Store
from slid_batch.errors import SlidError
from slid_batch.outputs.durations import format_time
from slid_batch.outputs.report import documents
from slid_batch.outputs.report.clips import make_clip
from slid_batch.outputs.report.page import MARK, render
from slid_batch.storage import Location

_FINDINGS_VERSION = 1  # Raise it when `find` changes.
_LANGUAGES_NAMED = 6
_HEAD_BYTES = 400


@dataclass(frozen=True)
class Report:
    """Where the page is, and the gist of it."""

    file: str
    findings: list[str]

    def __str__(self) -> str:
        return "\n".join([*self.findings, f"Report: {self.file}"])


def write_report(store: Store, *, audio: bool, may_decode: bool = True) -> Report:
    """Without `may_decode`, the only excerpts are those that an earlier report had."""
    file, memory = store.root / "report.html", store.private / "report.json"
    _refuse_foreign(file)
    kept: dict[str, Any] = {}
    with suppress(FileNotFoundError, ValueError):
        kept = json.loads(memory.read_bytes())
    stamp = _stamp(store)
    findings = kept["findings"] if kept.get("stamp") == stamp else _find(store)
    wanted = {each["key"]: each for each in _excerpts(findings)} if audio else {}
    clips = {key: clip for key, clip in kept.get("clips", {}).items() if key in wanted}
    for key in wanted.keys() - clips.keys() if may_decode else ():
        if clip := make_clip(wanted[key]):
            clips[key] = clip
    if (current := {"stamp": stamp, "findings": findings, "clips": clips}) != kept:
        memory.write_bytes(json.dumps(current).encode())
    problems: list[str] = []
    if missing := len(wanted) - len(clips):
        why = "their files are out of reach or have changed" if may_decode else "run slid report"
        problems.append(f"Excerpts left out: {missing}; {why}.")
    page = render(
        findings,
        clips=clips,
        models=documents.read_models(store.root, problems),
        studies=documents.read_studies(store.root, problems),
        runs=documents.read_runs(store, problems),
        problems=problems,
        corpus=store.state().get("corpus", ""),
        now=datetime.now(UTC),
        version=__version__,
    )
    file.write_bytes(page.encode(errors="backslashreplace"))
    return Report(str(file), _gist(findings))


def _refuse_foreign(file: Location) -> None:
    with suppress(FileNotFoundError), file.open() as page:
        if (head := page.read(_HEAD_BYTES)) and MARK.encode() not in head:
            raise SlidError(f"{file} is not ours, so no report was written over it. Rename it.")


def _stamp(store: Store) -> str:
    """A part never changes under its name, so the ledgers' names stand for all the tables."""
    folder = store.root / "recordings"
    names = {stage: (folder / f"stage={stage}").names() for stage in store.stages()}
    return fingerprint_of({"version": [__version__, _FINDINGS_VERSION], "parts": names})


def _find(store: Store) -> Any:
    from slid_batch.outputs.report.findings import find  # It needs pandas and SciPy.

    return json.loads(json.dumps(find(store)))


def _excerpts(findings: dict[str, Any]) -> list[dict[str, Any]]:
    mislabels = (findings["accuracy"] or {}).get("mislabels", [])
    return [row["excerpt"] for row in (*findings["timelines"], *mislabels) if row["excerpt"]]


def _gist(findings: dict[str, Any]) -> list[str]:
    lines = []
    if heard := [row for row in findings["languages"] if row["heard"] and row["code"]]:
        named = [f"{row['name']} {format_time(row['heard'])}" for row in heard[:_LANGUAGES_NAMED]]
        rest = findings["identified"]["count"] - len(named)
        lines.append(f"Languages: {', '.join(named)}" + (f" and {rest:,} more" if rest else ""))
    if speakers := findings["speakers"]:
        several = sum(speakers["counts"][1:])
        lines.append(f"Turns: {speakers['turns']:,}; recordings with several speakers: {several:,}")
    if scores := findings["accuracy"]:
        lines.append(
            f"Labels: {scores['accuracy']:.1%} of {scores['count']:,} agree; "
            f"probable mislabels: {scores['mislabel_count']:,}"
        )
        if unnameable := scores["unnameable"]:
            lines[-1] += f"; in a language that the model cannot name: {unnameable:,}"
    return lines
