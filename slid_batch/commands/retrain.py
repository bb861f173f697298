"""`slid retrain`: train again if the labelled data changed, and keep the better model in use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slid_batch.commands.learning import learning_cluster
from slid_batch.commands.models import model_folder
from slid_batch.commands.train import split_dataset
from slid_batch.config.settings import Config, load_settings
from slid_batch.config.training import ModelKind, TrainSettings
from slid_batch.engine import lock
from slid_batch.engine.run_folder import new_run_id
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.stages.stored_features import find_features
from slid_batch.storage import PathOrUrl
from slid_batch.training import promotion
from slid_batch.training.card import ModelCard
from slid_batch.training.contest import Contest
from slid_batch.training.feature_files import FeatureSet
from slid_batch.training.promotion import Retraining

if TYPE_CHECKING:
    from distributed import Client

_FIRST_KIND: ModelKind = "linear"


def retrain(
    out: PathOrUrl,
    *,
    name: str = "nightly",
    model: str | None = None,
    features: str | None = None,
    config: Config | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> Retraining:
    """Train `out/models/<name>` again, if its labelled data or the `[train]` settings changed.

    The new version is put in use only if it is no worse than the one in use, on speakers that
    neither trained on. The kind, features and target default to those of the model in use.
    """
    options = {"model": model, "features": features}
    cluster = {"workers": workers, "scheduler": scheduler}
    settings = load_settings(config, {"train": options, "cluster": cluster})
    store = Store.existing(out)
    folder = model_folder(store.root, name)
    # The lock of OUT itself must stay free: grouping by voice takes it.
    workshop = Store(store.private / "retraining" / name)
    with lock.hold(workshop, new_run_id()) as lease:
        old = promotion.incumbent(folder)
        chosen = _with_defaults_from(old, settings.train)
        stored = find_features(store, chosen.features)
        chosen = chosen.model_copy(update={"features": stored.description.name})
        settings = settings.model_copy(update={"train": chosen})
        old_features = _features_of(old, store) if old else stored
        # Most nights train nothing, so the trainer's slow imports are not made in advance.
        with learning_cluster(settings.cluster, client, preload=__name__) as dask:
            try:
                data, held_out = split_dataset(store, stored, chosen, dask)
            except UsageError as error:
                if old:  # There were enough labels once, so some have been lost.
                    raise
                return Retraining(name, "waiting", str(error), in_use=None)
            if old and promotion.is_settled(folder, data, settings):
                return Retraining(name, "unchanged", "the labelled data are the same.", old.version)
            contest = Contest(folder, workshop.root, data, held_out, settings, dask)
            verdict = contest.against(old, old_features) if old else contest.unopposed()
        if verdict.outcome == "waiting":
            return verdict
        lease.check()
        attempt = promotion.attempt_key(data, settings)
        verdict = promotion.conclude(folder, contest.candidate, verdict, attempt=attempt, old=old)
        contest.candidate.remove_tree()
        return verdict


def _with_defaults_from(old: ModelCard | None, settings: TrainSettings) -> TrainSettings:
    inherited: dict[str, object] = {"model": _FIRST_KIND}
    if old:
        inherited = {"model": old.kind, "features": old.features.name, "target": old.target}
    chosen = TrainSettings.model_validate(inherited | settings.model_dump(exclude_unset=True))
    if len(chosen.model) > 1:
        raise UsageError(f"retraining takes one kind of model, not {', '.join(chosen.model)}.")
    if chosen.group_by == "recording":
        raise UsageError("retraining compares models on unseen speakers. Leave out group_by.")
    if old and old.target != chosen.target:
        raise UsageError(
            f"the model in use predicts the {old.target}, and cannot be compared with one that "
            f"predicts the {chosen.target}. Choose another --name."
        )
    return chosen


def _features_of(old: ModelCard, store: Store) -> FeatureSet:
    stored = find_features(store, old.features.name)
    if stored.description.fingerprint != old.features.fingerprint:
        raise UsageError(
            f"the {old.features.name} features have changed since the model in use was trained, "
            "so it cannot be scored. Replace it once with `slid train --model KIND --name NAME`."
        )
    return stored
