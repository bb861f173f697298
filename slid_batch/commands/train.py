"""`slid train`: tune, train, score and save language classifiers on stored features."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from slid_batch.commands.learning import learning_cluster
from slid_batch.commands.models import model_folder
from slid_batch.commands.voices import find_voices
from slid_batch.config.settings import Config, load_settings
from slid_batch.config.training import ModelKind, TrainSettings
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.lstm.ray_cluster import require_ray
from slid_batch.stages.stored_features import STRONGEST_FIRST, extract_command, find_features
from slid_batch.storage import Location, PathOrUrl
from slid_batch.training.dataset import Dataset, build_dataset
from slid_batch.training.feature_files import FeatureSet, Mask
from slid_batch.training.recordings import survey
from slid_batch.training.split_memory import remembered_test
from slid_batch.training.summary import TrainingSummary

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


def train(
    out: PathOrUrl,
    *,
    model: str | Sequence[str] | None = None,
    features: str | None = None,
    select: str | None = None,
    name: str | None = None,
    target: str | None = None,
    languages: str | Sequence[str] | None = None,
    group_by: str | None = None,
    config: Config | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    ray: str | None = None,
    client: Client | None = None,
) -> TrainingSummary:
    """Train classifiers on the features in `out`; each is a new version in `out/models/<name>`.

    `model` names the kinds to train, and `name` the folder of a single one. `target` is
    `language`, or `label` for the labels as they were written. Scores are on held-out speakers;
    where speakers are not named, recordings are grouped by voice. `select` names the optimiser
    that chooses among the features, and `ray` a cluster for the LSTM's search.
    """
    options = {"model": model, "features": features, "target": target}
    options |= {"languages": languages, "group_by": group_by, "select": select}
    cluster = {"workers": workers, "scheduler": scheduler}
    settings = load_settings(config, {"train": options, "lstm": {"ray": ray}, "cluster": cluster})
    chosen = settings.train
    folders = _folders_of(Location.parse(out), chosen.model, name)
    store = Store.existing(out)
    stored = find_features(store, chosen.features)
    searches = "lstm" in folders and chosen.tune
    if ray is not None and not searches:
        raise UsageError(
            "--ray is for the LSTM's search: it needs --model lstm, and train.tune on."
        )
    if searches and settings.lstm.ray is not None:
        require_ray(settings.lstm.ray)
    preload = "slid_batch.training." + ("lstm_training" if "lstm" in folders else "trainer")
    log.info("reading the %s features", stored.description.name)
    with learning_cluster(settings.cluster, client, preload=preload) as dask:
        data, test = split_dataset(store, stored, chosen, dask)
        log.info("training %s", ", ".join(folders))
        # dask-ml and skops take seconds to import, which a refusal should not wait for.
        from slid_batch.training.trainer import train_models

        summary = train_models(folders, data, test, settings, dask, store.private / "lstm")
    return replace(summary, advice=_advice(store, stored.description.name))


def split_dataset(
    store: Store, stored: FeatureSet, chosen: TrainSettings, dask: Client
) -> tuple[Dataset, Mask]:
    """Return the recordings to learn from, and those of them that are held out."""
    data = build_dataset(
        survey(stored, dask),
        target=chosen.target,
        languages=chosen.languages,
        group_by=chosen.group_by,
        find_voices=partial(find_voices, store, stored.description.name, dask),
    )
    test = remembered_test(
        data, store.private / "splits", share=chosen.test_share, seed=chosen.seed
    )
    return data, test


def _folders_of(
    out: Location, kinds: Sequence[ModelKind], name: str | None
) -> dict[ModelKind, Location]:
    if name is not None and len(kinds) > 1:
        raise UsageError(
            f"--name is for one model, and {len(kinds)} would be trained ({', '.join(kinds)}). "
            "Choose one with --model."
        )
    return {kind: model_folder(out, kind if name is None else name) for kind in kinds}


def _advice(store: Store, features: str) -> str:
    """Return what to try if the score is near chance."""
    strongest = STRONGEST_FIRST[0]
    if features == strongest:
        return "Check that the labels are right, and add speakers to every language."
    commands = [] if strongest in store.stages() else [extract_command(store, strongest)]
    commands.append(shlex.join(["slid", "train", str(store.root), "--features", strongest]))
    reason = f"The {features} features follow voices more than languages. To do better:"
    return "\n  ".join([reason, *commands])
