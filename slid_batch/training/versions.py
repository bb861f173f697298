"""Every version of a model stays in `versions/<number>`; the one in use is copied to the top."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from slid_batch.errors import UsageError
from slid_batch.storage import Location
from slid_batch.training.card import CARD_FILE, ModelCard, read_card, read_weights

METRICS_FILE = "metrics.json"
SPLIT_FILE = "split.parquet"


def version_folder(folder: Location, number: int) -> Location:
    """Return a model folder whose content never changes."""
    return folder / "versions" / str(number)


def version_numbers(folder: Location) -> list[int]:
    """Return the versions that were saved whole. The card is the last file to be written."""
    return [n for n in _claimed(folder) if (version_folder(folder, n) / CARD_FILE).exists()]


def save_version(
    folder: Location, card: ModelCard, metrics: Mapping[str, Any], files: Mapping[str, bytes]
) -> int:
    """Add a version, put it in use and return its number. `files` include the weights."""
    _keep_copied_model(folder)
    number = add_version(folder, card, {**files, METRICS_FILE: to_json(metrics)})
    use_version(folder, number)
    return number


def use_version(folder: Location, number: int) -> None:
    """Copy a version to the top of the folder.

    Writing the card switches from the old model to the new. Killed at any step, the folder holds
    one of them whole, with its own metrics or with none.
    """
    source = version_folder(folder, number)
    card, old = read_card(source), card_in_use(folder)
    (folder / card.weights).write_bytes(read_weights(source, card))
    (folder / METRICS_FILE).remove()
    (folder / CARD_FILE).write_bytes((source / CARD_FILE).read_bytes())
    with suppress(FileNotFoundError):
        (folder / METRICS_FILE).write_bytes((source / METRICS_FILE).read_bytes())
    if old and old.weights != card.weights:
        (folder / old.weights).remove()


def card_in_use(folder: Location) -> ModelCard | None:
    try:
        return read_card(folder)
    except UsageError:
        return None


def to_json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def _keep_copied_model(folder: Location) -> None:
    """Make a version of a model that was copied here without one, before it is replaced."""
    card = card_in_use(folder)
    if card and card != card_in_use(version_folder(folder, card.version)):
        names = (name for name in (card.weights, METRICS_FILE) if (folder / name).exists())
        add_version(folder, card, {name: (folder / name).read_bytes() for name in names})


def add_version(folder: Location, card: ModelCard, files: Mapping[str, bytes]) -> int:
    """Add a version that is not in use, and return its number."""
    for number in count(max(_claimed(folder), default=0) + 1):
        target = version_folder(folder, number)
        with suppress(FileExistsError):  # Another run has just taken this number.
            folder.fs.makedirs(target.path, exist_ok=not folder.is_local)
            break
    numbered = card.model_copy(update={"version": number}).model_dump(mode="json")
    for name, content in {**files, CARD_FILE: to_json(numbered)}.items():
        (target / name).write_bytes(content)
    return number


def _claimed(folder: Location) -> list[int]:
    return sorted(int(name) for name in (folder / "versions").names() if name.isdecimal())
