"""What `--model` and `--languages` name: a pretrained or trained model, and its choices."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from slid_batch.audio.samples import Floats
from slid_batch.audio.slicing import slice_bounds
from slid_batch.config.jobs import JobSections
from slid_batch.corpus.labels import label_key, spoken_key
from slid_batch.errors import UsageError
from slid_batch.language.models import SIZES, Checkpoint
from slid_batch.language.verdict import Choice
from slid_batch.pretrained import Pretrained
from slid_batch.stages.feature_sets import FEATURE_SETS
from slid_batch.storage import Location
from slid_batch.training.card import CARD_FILE, read_card
from slid_batch.training.versions import card_in_use, version_folder

if TYPE_CHECKING:
    from slid_batch.language.ear import Ear
    from slid_batch.training.model_folder import TrainedModel

_SCOUT = "base"
_SCOUTED = ("openai/whisper-small", "openai/whisper-medium", "openai/whisper-large")
_UNLIKELY = 1e-9


class Identifier(ABC):
    name: str
    languages: tuple[str, ...]
    models: tuple[Pretrained, ...]
    modules: tuple[str, ...]
    memory: int
    cpu_seconds_per_hour: float

    @abstractmethod
    def identity(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_ears(self) -> tuple[Ear, Ear]:
        """Return the judge and the scout."""


class WhisperIdentifier(Identifier):
    modules = ("slid_batch.language.whisper_ears",)

    def __init__(self, judge: Checkpoint, settings: JobSections) -> None:
        name = settings.identify.scout
        if name == "auto":
            # A fine-tuned model may know languages that the usual scout cannot tell apart.
            name = _SCOUT if judge.source.name.startswith(_SCOUTED) else judge.source.reference
        scout = Checkpoint.named(name)
        if scout is None:
            raise UsageError(f"there is no scout {name!r}. Give a Whisper, such as {_SCOUT}.")
        self._judge, self._scout, self._arithmetic = judge, scout, settings.hardware.arithmetic
        self.name, self.languages = judge.source.name, tuple(judge.language_tokens)
        self.models = (judge.source, scout.source)
        self.memory, self.cpu_seconds_per_hour = judge.memory, judge.cpu_seconds_per_hour

    def identity(self) -> dict[str, Any]:
        versions = [model.version for model in self.models]
        return {"name": self.name, "weights": versions, "arithmetic": self._arithmetic}

    def load_ears(self) -> tuple[Ear, Ear]:
        from slid_batch.language.whisper_ears import whisper_ear, with_second_opinion

        ears = {each: whisper_ear(each, self._arithmetic) for each in {self._judge, self._scout}}
        return with_second_opinion(ears[self._judge], ears[self._scout]), ears[self._scout]


class TrainedIdentifier(Identifier):
    """A model that `slid train` saved. `features` makes what it was trained on."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._card = folder, read_card(folder)
        wanted = self._card.features
        kind = FEATURE_SETS.get(wanted.name)
        features = kind and kind(JobSections.model_validate(kind.sections_of(wanted.settings)))
        if not features or features.fingerprint != wanted.fingerprint:
            raise UsageError(
                f"the model in {folder} was trained on {wanted.name} features that cannot be made "
                "any more: their encoder or slid-batch has changed. Extract and train again."
            )
        self.features = features
        self.name, self.languages = folder.name, self._card.labels
        self.models, self.modules = features.models, ("slid_batch.training.model_folder",)
        self.modules += ("slid_batch.lstm.network",) * (self._card.kind == "lstm")
        self.memory = features.worker_memory
        self.cpu_seconds_per_hour = features.cpu_seconds_per_hour + 1

    def identity(self) -> dict[str, Any]:
        card = self._card.model_dump(mode="json", exclude={"features", "libraries"})
        return {"name": self.name, "card": card, "features": self.features.fingerprint}

    def load_model(self) -> TrainedModel:
        from slid_batch.training.model_folder import load_model

        # Training may put another version in use while this run's workers are still starting.
        kept = version_folder(self._folder, self._card.version)
        model = load_model(kept if card_in_use(kept) == self._card else self._folder)
        if model.card != self._card:
            raise UsageError(f"the model in {self._folder} changed during the run. Run again.")
        return model

    def load_ears(self) -> tuple[Ear, Ear]:
        from slid_batch.language.ear import Ear

        model, extract = self.load_model(), self.features.load_extractor()
        slicing = self.features.slicing.model_dump(exclude={"top_db"})

        def logits(samples: Floats) -> Floats:
            bounds = slice_bounds(0, len(samples), **slicing) or [(0, len(samples))]
            columns = self.features.columns_of([extract(samples[a:b]) for a, b in bounds])
            values = self.features.values_of(columns, steps=model.card.reads_steps)
            return log_of(model.probabilities(values).mean(axis=0))

        ear = Ear(self.languages, logits)
        return ear, ear


def log_of(probabilities: Any) -> Floats:
    return np.asarray(np.log(np.maximum(probabilities, _UNLIKELY)), np.float32)


def find_identifier(settings: JobSections, out: Location) -> Identifier:
    """A model that was trained in OUT comes first, so a later built-in name cannot hide it."""
    name = settings.identify.model
    trained = out / "models" / name
    if "/" not in name and (trained / CARD_FILE).exists():
        return TrainedIdentifier(trained)
    if name not in SIZES and ((folder := Location.parse(name)) / CARD_FILE).exists():
        return TrainedIdentifier(folder)
    if checkpoint := Checkpoint.named(name):
        return WhisperIdentifier(checkpoint, settings)
    names = [each for each in (out / "models").names() if not each.startswith(".")]
    raise UsageError(
        f"there is no model {name!r}. Give a Whisper size ({', '.join(SIZES)}), a model trained in "
        f"{out} ({', '.join(names) or 'none yet'}), a model folder or a Hugging Face repository."
    )


def choice_among(identifier: Identifier, wanted: Sequence[str], min_confidence: float) -> Choice:
    """`wanted` are names or codes in any spelling. None, or `any`, allows all."""
    known = identifier.languages
    allowed: list[str] = []
    for name in wanted:
        exact = [language for language in known if label_key(language) == label_key(name)]
        alike = [language for language in known if spoken_key(language) == spoken_key(name)]
        if not (exact or alike or name.casefold() == "any"):
            raise UsageError(
                f"{identifier.name} does not know the language {name!r}. It knows "
                f"{', '.join(sorted(known))}.\n"
                "To teach it another, train a model on encoder features."
            )
        allowed += exact or alike or known
    return Choice(known, tuple(sorted(set(allowed or known))), min_confidence)
