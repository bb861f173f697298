"""`slid models`: the versions of the trained models, and going back to one."""

import json
import re
from dataclasses import dataclass
from datetime import datetime

from slid_batch.errors import UsageError
from slid_batch.evaluation.text_tables import text_table
from slid_batch.language.models import SIZES
from slid_batch.storage import Location, PathOrUrl
from slid_batch.training.card import read_card
from slid_batch.training.versions import (
    METRICS_FILE,
    card_in_use,
    use_version,
    version_folder,
    version_numbers,
)

_NAME = re.compile(r"\w[\w.-]{0,59}")


@dataclass(frozen=True)
class ModelVersion:
    name: str
    version: int
    in_use: bool
    trained_at: datetime
    kind: str
    features: str
    labels: tuple[str, ...]
    accuracy: float | None
    grouped_by: str | None


@dataclass(frozen=True)
class Models:
    versions: tuple[ModelVersion, ...]

    def __str__(self) -> str:
        header = ["model", "version", "trained (UTC)", "kind", "features", "labels", "test"]
        rows = [
            [
                *(row.name, str(row.version), f"{row.trained_at:%Y-%m-%d %H:%M}", row.kind),
                *(row.features, str(len(row.labels))),
                "-" if row.accuracy is None else f"{row.accuracy:.1%}",
                row.grouped_by or "-",
                "in use" if row.in_use else "",
            ]
            for row in self.versions
        ]
        return "\n".join(text_table([*header, "grouped by", ""], rows))


def models(out: PathOrUrl, name: str | None = None, *, use: int | None = None) -> Models:
    """List the versions of the models in `out`, or only of `name`.

    With `use`, first put that version of `name` in use.
    """
    root = Location.parse(out)
    folders = [root / "models" / x for x in (root / "models").names() if _NAME.fullmatch(x)]
    names = [folder.name for folder in folders if card_in_use(folder) or version_numbers(folder)]
    if not names:
        raise UsageError(f"{root} holds no trained model. `slid train` makes one.")
    if name is not None and name not in names:
        raise UsageError(f"{root} has no model {name!r}. It has: {', '.join(names)}.")
    if use is not None:
        if name is None:
            raise UsageError(f"--use needs the name of a model: {', '.join(names)}.")
        folder = root / "models" / name
        if use not in (numbers := version_numbers(folder)):
            known = ", ".join(map(str, numbers)) or "none"
            raise UsageError(f"{name} has no version {use}. Its versions: {known}.")
        use_version(folder, use)
    listed = (root / "models" / x for x in ([name] if name else names))
    return Models(tuple(version for folder in listed for version in _versions(folder)))


def model_folder(out: Location, name: str) -> Location:
    """Return the folder for a model to be trained, if it may have this name."""
    if name in SIZES:
        raise UsageError(
            f"{name} is the name of a pretrained model, which this one would replace in every "
            "later run in OUT. Choose another --name."
        )
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"bad model name {name!r}. Use up to 60 letters, digits, '_', '-' and '.', "
            "starting with a letter or digit."
        )
    return out / "models" / name


def _versions(folder: Location) -> list[ModelVersion]:
    in_use = card_in_use(folder)
    sources = [version_folder(folder, number) for number in version_numbers(folder)] or [folder]
    versions = []
    for source in sources:
        card, file = read_card(source), source / METRICS_FILE
        metrics = json.loads(file.read_bytes()) if file.exists() else {}
        versions.append(
            ModelVersion(
                name=folder.name,
                version=card.version,
                in_use=card == in_use,
                trained_at=card.trained_at,
                kind=card.kind,
                features=card.features.name,
                labels=card.labels,
                accuracy=metrics.get("accuracy"),
                grouped_by=metrics.get("grouped_by"),
            )
        )
    return versions
