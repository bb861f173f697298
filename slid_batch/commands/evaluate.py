"""`slid evaluate`: score languages against declared ones, and turns against a reference."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.evaluation.diarization import DiarizationScores, Turns, score_recording
from slid_batch.evaluation.identification import LanguageScores
from slid_batch.evaluation.matching import Matches, match_references
from slid_batch.evaluation.rttm import read_references
from slid_batch.evaluation.wording import describe_languages, describe_turns, some_of
from slid_batch.outputs.ids import safe_ids
from slid_batch.outputs.scores import TRAINED_WARNING, is_trained, language_scores
from slid_batch.stages.catalogue import read_table
from slid_batch.stages.identify import LANGUAGES
from slid_batch.stages.turns import TURNS
from slid_batch.storage import Location, PathOrUrl

_log = logging.getLogger(__name__)
_FILE = "evaluation.json"
_OPENING = b'{\n  "command": "slid evaluate"'


@dataclass
class Evaluation:
    """`languages` is None without labels, and `turns` without a reference."""

    command: str = "slid evaluate"
    languages: LanguageScores | None = None
    turns: DiarizationScores | None = None
    unmatched_references: list[str] = field(default_factory=list)
    ambiguous_references: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    file: str | None = None
    """Where this is saved, if it could be."""

    def __str__(self) -> str:
        paragraphs = (
            describe_languages(self.languages) if self.languages else "",
            describe_turns(self.turns) if self.turns else "",
            "\n".join(self.notes),
            f"Saved in {self.file}" if self.file else "",
        )
        return "\n\n".join(filter(None, paragraphs))


def evaluate(
    out: PathOrUrl,
    *,
    rttm: PathOrUrl | None = None,
    uem: PathOrUrl | None = None,
    collar: float | None = None,
) -> Evaluation:
    """Score what `out` holds, and save the scores in `out/evaluation.json`.

    `rttm` and `uem` are files or folders. `collar` is the seconds left unscored on each side of a
    reference turn's edges, 0.25 by default.
    """
    if rttm is None and (uem is not None or collar is not None):
        raise UsageError("--uem and --collar are for scoring turns. Give --rttm too.")
    collar = 0.25 if collar is None else collar
    if not 0 <= collar < math.inf:
        raise UsageError(f"--collar is {collar:g}. Give the seconds on each side, from 0 up.")
    store, result = Store.existing(out), Evaluation()
    if rttm is not None:
        regions = None if uem is None else Location.parse(uem)
        _score_turns(store, result, Location.parse(rttm), regions, collar)
    _score_languages(store, result)
    if not (result.languages or result.turns):
        raise UsageError(
            f"no recording in {store.root} has both a declared and an identified language.\n"
            "Run slid identify with a manifest or --layout that gives languages, or score turns "
            "with --rttm."
        )
    _save(result, store.root / _FILE)
    return result


def _score_languages(store: Store, result: Evaluation) -> None:
    ledger, rows = read_table(store, LANGUAGES)
    result.languages = language_scores(ledger, rows)
    if result.languages is None:
        return
    left_out = {
        "no label": len(rows) - result.languages.count,
        "failed": len(ledger.rows) - len(rows),
    }
    if counts := ", ".join(f"{why} {count:,}" for why, count in left_out.items() if count):
        result.notes.append(f"Recordings whose language was not scored: {counts}.")
    if is_trained(ledger):
        result.notes.append(f"WARNING: {TRAINED_WARNING}")


def _score_turns(
    store: Store, result: Evaluation, rttm: Location, uem: Location | None, collar: float
) -> None:
    references = read_references(rttm, uem)
    ledger, rows = read_table(store, TURNS)
    recordings = ledger.rows.select(["recording_id", "path"])
    if not len(recordings):
        raise UsageError(f"{store.root} holds no turns. First run: slid diarize CORPUS OUT")
    recordings = recordings.append_column("exported_id", safe_ids(recordings["recording_id"]))
    matches = match_references(references, recordings.to_pandas())
    if not matches.found:
        raise UsageError(
            "\n".join(_unscored(matches))
            + f"\nNone is left to score. Name each as its recording, such as "
            f"{recordings['recording_id'][0].as_py()!r}; the extension may be left out."
        )
    turns = rows.filter(pc.field("recording_id").isin(list(matches.found))).to_pandas()
    times, speakers = turns[["start", "end"]].to_numpy(), turns["speaker"].to_numpy(object)
    places = turns.groupby("recording_id").indices
    stretches = _stretches(ledger.rows, list(matches.found))
    scores = []
    for name, reference in matches.found.items():
        own = places.get(name, np.empty(0, np.intp))
        found = Turns(times[own], speakers[own])
        regions = reference.regions
        if (stretch := stretches.get(name)) is not None:
            regions = np.array([stretch]) if regions is None else np.clip(regions, *stretch)
        scores.append(score_recording(name, reference.turns, found, regions=regions, collar=collar))
    result.turns = DiarizationScores.of(scores, collar=collar)
    result.unmatched_references, result.ambiguous_references = matches.unmatched, matches.ambiguous
    result.notes += _unscored(matches)
    if silent := [name for name in matches.found if name not in places]:
        result.notes.append(f"No turns were found, so all speech is missed, in: {some_of(silent)}.")
    whole = [name for name, reference in matches.found.items() if reference.regions is None]
    if whole and (uem or len(whole) < len(scores)):
        result.notes.append(f"Scored whole, for want of a UEM line: {some_of(whole)}.")


def _stretches(ledger: pa.Table, ids: list[str]) -> dict[str, tuple[float, float]]:
    """A reference may cover more of a file than a manifest asked for."""
    is_part = pc.field("duration") < pc.field("file_duration")
    rows = ledger.filter(is_part & pc.field("recording_id").isin(ids)).to_pylist()
    return {
        row["recording_id"]: (row["offset"] or 0, (row["offset"] or 0) + row["duration"])
        for row in rows
    }


def _unscored(matches: Matches) -> list[str]:
    ambiguous = [f"{name} ({some_of(ids)})" for name, ids in matches.ambiguous.items()]
    kinds = {"no recording": matches.unmatched, "several recordings": ambiguous}
    return [
        f"References that fit {kind}, and were not scored: {some_of(names)}."
        for kind, names in kinds.items()
        if names
    ]


def _save(result: Evaluation, file: Location) -> None:
    """The scores are worth having even where they cannot be kept."""
    try:
        if file.exists() and not file.read_bytes().startswith(_OPENING):
            _log.warning("the scores were not saved: %s is not ours. Rename it.", file)
            return
        result.file = str(file)
        file.write_bytes(to_json(result, indent=2) + b"\n")
    except OSError as error:
        result.file = None
        _log.warning("the scores were not saved in %s: %s", file, error.strerror or error)
