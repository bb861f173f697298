"""Training a candidate where nothing can use it, and judging it against the model in use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slid_batch.config.settings import Settings
from slid_batch.storage import Location
from slid_batch.training.card import ModelCard
from slid_batch.training.comparison import answers_of, compare, label_keys
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import FeatureSet, Mask
from slid_batch.training.promotion import Retraining
from slid_batch.training.recordings import survey
from slid_batch.training.validation_speakers import choose_validation, heard_in_training, without
from slid_batch.training.versions import SPLIT_FILE, version_folder

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Contest:
    """`folder` holds the model in use. The candidate is trained in the private `workshop`."""

    folder: Location
    workshop: Location
    data: Dataset
    held_out: Mask
    settings: Settings
    client: Client

    @property
    def candidate(self) -> Location:
        return self.workshop / "candidate" / self.folder.name

    def unopposed(self) -> Retraining:
        """Train the first model of the folder."""
        self._train(self.held_out)
        return Retraining(self.folder.name, "promoted", "it is the first.", in_use=None)

    def against(self, old: ModelCard, features: FeatureSet) -> Retraining:
        """Train the candidate and judge it. `features` are those that the `old` model reads."""
        data, settings, client = self.data, self.settings.train, self.client
        kept, name = version_folder(self.folder, old.version), self.folder.name
        own = data.recordings if features == data.recordings.features else survey(features, client)
        heard = heard_in_training(data, kept / SPLIT_FILE)
        rows, test = choose_validation(data, self.held_out, heard, settings.seed)
        rows &= pd.Index(data.recordings.keys).isin(own.keys)
        labels, old_labels = (label_keys(x.labels, x.target) for x in (data, old))
        truth = [labels[code] for code in data.codes[rows]]
        if set(truth).isdisjoint(old_labels):
            reason = (
                "every held-out speaker is one that the model in use trained on, or has a label "
                "that it lacks."
            )
            return Retraining(name, "waiting", reason, old.version)

        self._train(test)
        keys = data.recordings.keys[rows]
        comparison = compare(
            answers_of(self.candidate, data.recordings, keys, client),
            answers_of(kept, own, keys, client),
            truth,
            data.groups.codes[rows],
        )
        shared = tuple(data.labels[code] for code in np.unique(data.codes[rows & test]))
        verdict = Retraining(
            name,
            "rejected",
            f"{comparison}.",
            old.version,
            comparison=comparison,
            also_tested_on=shared,
        )
        lost = [x for x, key in zip(old.labels, old_labels, strict=True) if key not in labels]
        # The comparison cannot show the loss of a label with no recordings. It is allowed only
        # if the user has chosen the languages.
        if lost and not settings.languages:
            return replace(verdict, reason=f"no labelled recording is left of {', '.join(lost)}.")
        return replace(verdict, outcome="promoted") if comparison.is_no_worse else verdict

    def _train(self, test: Mask) -> None:
        from slid_batch.training.trainer import train_models

        self.candidate.remove_tree()
        data = without(self.data, self.held_out & ~test)
        folders = {self.settings.train.model[0]: self.candidate}
        train_models(folders, data, test, self.settings, self.client, self.workshop / "lstm")
