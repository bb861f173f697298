"""A retrained model's way from a private folder into use, and the record of each verdict."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from typing import Literal

from slid_batch.config.settings import Settings
from slid_batch.errors import SlidError, UsageError
from slid_batch.storage import Location
from slid_batch.training.card import CARD_FILE, ModelCard, read_card
from slid_batch.training.comparison import Comparison
from slid_batch.training.dataset import Dataset
from slid_batch.training.versions import (
    SPLIT_FILE,
    add_version,
    card_in_use,
    to_json,
    use_version,
    version_folder,
    version_numbers,
)

VERDICT_FILE = "promotion.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Retraining:
    """What `retrain` did. Nothing was trained if the outcome is `unchanged` or `waiting`."""

    name: str
    outcome: Literal["promoted", "rejected", "unchanged", "waiting"]
    reason: str
    in_use: int | None
    """The version that is in use now."""
    candidate: int | None = None
    """The version that was trained."""
    comparison: Comparison | None = None
    also_tested_on: tuple[str, ...] = ()
    """Labels with so few held-out speakers that the comparison and the test share them."""

    def __str__(self) -> str:
        what = f"version {self.candidate} {self.outcome}" if self.candidate else "not retrained"
        lines = [f"{self.name}: {what}: {self.reason}"]
        if self.also_tested_on:
            labels = ", ".join(self.also_tested_on)
            lines.append(f"Compared on the test speakers, for want of others: {labels}.")
        if self.outcome != "promoted" and self.in_use:
            lines.append(f"Version {self.in_use} stays in use.")
        return "\n".join(lines)


def incumbent(folder: Location) -> ModelCard | None:
    """Return the model in use, if any. Refuse one that does not say whom it trained on."""
    if not (folder / CARD_FILE).exists():
        return None
    card = read_card(folder)
    kept = version_folder(folder, card.version)
    if card_in_use(kept) != card or not (kept / SPLIT_FILE).exists():
        raise UsageError(
            f"{folder} does not say which speakers its model trained on, so no comparison would "
            "be fair. Copy its versions folder too, or choose another --name."
        )
    return card


def attempt_key(data: Dataset, settings: Settings) -> str:
    """Hash what decides the training. Defaults are left out, so a new setting changes nothing."""
    chosen = settings.model_dump_json(
        include={"train", "selection", "lstm"}, exclude={"lstm": {"ray"}}, exclude_defaults=True
    )
    return hashlib.sha256(f"{data.fingerprint()} {chosen}".encode()).hexdigest()


def is_settled(folder: Location, data: Dataset, settings: Settings) -> bool:
    """Whether the newest version came from these data, be it in use, rejected or rolled back."""
    for number in reversed(version_numbers(folder)):
        version = version_folder(folder, number)
        if (file := version / VERDICT_FILE).exists():
            verdict = json.loads(file.read_bytes())
            # A promotion that was killed before it took effect does not count.
            if verdict["outcome"] == "rejected" or verdict["took_effect"]:
                return bool(verdict["attempt"] == attempt_key(data, settings))
        else:
            card = read_card(version)  # It came from `slid train`.
            is_same_kind = (card.kind,) == settings.train.model
            return is_same_kind and card.data_fingerprint == data.fingerprint()
    return False


def conclude(
    folder: Location,
    candidate: Location,
    verdict: Retraining,
    *,
    attempt: str,
    old: ModelCard | None,
) -> Retraining:
    """Keep the candidate as a version, and put it in use only if it was promoted over `old`."""
    if card_in_use(folder) != old:
        raise SlidError(f"another model was put in use in {folder} meanwhile. Run again.")
    card = read_card(candidate)
    source = version_folder(candidate, card.version)
    files = {name: (source / name).read_bytes() for name in source.names() if name != CARD_FILE}
    record = _record(verdict, attempt, old)
    number = add_version(folder, card, files | {VERDICT_FILE: to_json(record)})
    if verdict.outcome != "promoted":
        return replace(verdict, candidate=number)
    use_version(folder, number)
    file = version_folder(folder, number) / VERDICT_FILE
    file.write_bytes(to_json(record | {"took_effect": True}))
    return replace(verdict, candidate=number, in_use=number)


def _record(verdict: Retraining, attempt: str, old: ModelCard | None) -> dict[str, object]:
    return {
        "format_version": _FORMAT_VERSION,
        "attempt": attempt,
        "outcome": verdict.outcome,
        "took_effect": False,
        "reason": verdict.reason,
        "compared_with": old and old.version,
        "comparison": verdict.comparison and asdict(verdict.comparison),
        "also_tested_on": verdict.also_tested_on,
    }
