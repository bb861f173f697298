"""What other commands have left in OUT: models, clustering studies and runs."""

import base64
import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from slid_batch.engine.lock import current_holder
from slid_batch.engine.store import Store
from slid_batch.storage import Location

_RUNS_SHOWN = 30
_PICTURE_BYTES = 3_000_000
_PLOTS = {
    "pca": "Principal components",
    "elbow": "The elbow and the silhouette",
    "language_shares": "Languages in each cluster",
    "speaker_shares": "Speakers in each cluster",
    "dendrogram": "Ward linkage",
}


def _documents(
    folder: Location, names: list[str], file: str, needed: set[str], problems: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the JSON file of each subfolder that has one. A damaged one costs only itself."""

    def read(name: str) -> dict[str, Any] | None:
        try:
            content = json.loads((folder / name / file).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            content = None
        if isinstance(content, dict) and needed <= content.keys():
            return content
        problems.append(f"{folder / name / file} is damaged, and was left out.")
        return None

    for name, content in zip(names, folder.map(read, names), strict=True):
        if content:
            yield name, content


def read_models(out: Location, problems: list[str]) -> list[dict[str, Any]]:
    """Return the metrics of the versions in use, best on validation first."""
    folder = out / "models"
    needed = {"accuracy", "macro_f1", "labels", "confusion_matrix", "validation", "grouped_by"}
    found = _documents(folder, folder.names(), "metrics.json", needed, problems)
    models = [metrics | {"name": name} for name, metrics in found]
    # Scores on heard speakers must not head the board.
    return sorted(
        models,
        key=lambda m: (m["grouped_by"] == "recording", -(m["validation"] or {}).get("accuracy", 0)),
    )


def read_studies(out: Location, problems: list[str]) -> list[dict[str, Any]]:
    folder, needed = out / "clusters", {"features", "segments", "clusters", "kmeans", "ward"}
    studies = dict(_documents(folder, folder.names(), "summary.json", needed, problems))
    present = {name: set((folder / name).names()) for name in studies}
    room = _PICTURE_BYTES
    for plot, title in _PLOTS.items():
        for name, study in studies.items():
            plots = study.setdefault("plots", [])
            if f"{plot}.png" in present[name]:
                file = folder / name / f"{plot}.png"
                picture = file.read_bytes()
                if len(picture) > room:
                    problems.append(f"{file} was left out, to keep this page small.")
                    continue
                room -= len(picture)
                plots.append({"title": title, "png": base64.b64encode(picture).decode()})
    return list(studies.values())


def read_runs(store: Store, problems: list[str]) -> list[dict[str, Any]]:
    """Return the last runs' summaries, newest first."""
    folder = store.root / "runs"
    names = [name for name in reversed(folder.names()) if name[:1].isdigit()][:_RUNS_SHOWN]
    needed = {"run_id", "state", "seconds", "audio_hours"}
    runs = [run for _, run in _documents(folder, names, "summary.json", needed, problems)]
    for rank, run in enumerate(runs):
        if run["state"] == "running" and (rank or not current_holder(store)):
            run["state"] = "interrupted"
        run["started"] = datetime.strptime(run["run_id"][:15], "%Y%m%dT%H%M%S")
        run["speed"] = run["audio_hours"] * 3600 / run["seconds"] if run["seconds"] else 0
    return runs
