"""`slid train`: tune, train, score and save language classifiers on stored features."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from slid_batch.config.settings import Config, load_settings
from slid_batch.config.training import ModelKind
from slid_batch.engine.cluster import connect
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.stages.features import read_features
from slid_batch.storage import PathOrUrl
from slid_batch.training.card import FeatureDescription
from slid_batch.training.dataset import build_dataset
from slid_batch.training.splits import split_dataset
from slid_batch.training.summary import TrainingSummary

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


def train(
    out: PathOrUrl,
    *,
    model: str | Sequence[str] | None = None,
    features: str | None = None,
    name: str | None = None,
    target: str | None = None,
    config: Config | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> TrainingSummary:
    """Train classifiers on the features in `out`, and save each in `out/models/<name>`.

    `model` names the kinds to train, and `name` the folder of a single one. `target` is
    `language`, or `label` for the labels as they were written. Scores are on held-out speakers.
    """
    settings = load_settings(
        config,
        {
            "train": {"model": model, "features": features, "target": target},
            "cluster": {"workers": workers, "scheduler": scheduler},
        },
    )
    chosen = settings.train
    names = _folder_names(chosen.model, name)
    store = Store.existing(out)
    stored = read_features(store, chosen.features)
    data = build_dataset(stored.rows, stored.values, target=chosen.target)
    split = split_dataset(data, test_share=chosen.test_share, folds=chosen.folds, seed=chosen.seed)
    description = FeatureDescription(
        name=chosen.features,
        settings=stored.settings,
        fingerprint=stored.fingerprint,
        columns=tuple(stored.columns),
    )
    log.info("%d segments to train on, %d to test on", len(split.train), len(split.test))

    # dask-ml and skops take seconds to import, which a refusal should not wait for.
    from slid_batch.training.trainer import train_models

    folders = {kind: store.root / "models" / name for kind, name in names.items()}
    with connect(settings.cluster, client, preload=["slid_batch.training.tuning"]) as cluster:
        return train_models(
            folders, data, split, features=description, settings=chosen, client=cluster
        )


def _folder_names(kinds: Sequence[ModelKind], name: str | None) -> dict[ModelKind, str]:
    if name is None:
        return {kind: kind for kind in kinds}
    if len(kinds) > 1:
        raise UsageError(
            f"--name is for one model, and {len(kinds)} would be trained ({', '.join(kinds)}). "
            "Choose one with --model."
        )
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise UsageError(
            f"bad model name {name!r}. Use up to 60 letters, digits, '_', '-' and '.', "
            "starting with a letter or digit."
        )
    return {kinds[0]: name}
