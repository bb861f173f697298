"""The `encoder` feature set as a stage."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Table
from slid_batch.errors import UsageError
from slid_batch.language.models import SIZES, Checkpoint
from slid_batch.stages.features import Extractor, FeatureStage, feature_table

_DEFAULT_WIDTH = 768


def _columns(width: int) -> tuple[str, ...]:
    return tuple(f"state_{number:03}" for number in range(1, width + 1))


def _tables(width: int) -> tuple[Table]:
    return (feature_table("encoder", _columns(width), with_steps=True),)


class EncoderStage(FeatureStage):
    name = "encoder"
    version = 1
    tables = _tables(_DEFAULT_WIDTH)
    modules = ("slid_batch.language.whisper_ears",)

    def __init__(self, settings: JobSections) -> None:
        super().__init__(settings)
        checkpoint = Checkpoint.named(settings.extract.encoder)
        if checkpoint is None:
            raise UsageError(
                f"there is no encoder {settings.extract.encoder!r}. Give a Whisper size "
                f"({', '.join(SIZES)}), a folder or a Hugging Face repository."
            )
        self._checkpoint, self._arithmetic = checkpoint, settings.hardware.arithmetic
        self.columns, self.tables = _columns(checkpoint.width), _tables(checkpoint.width)
        self.models = (checkpoint.source,)
        self.cpu_seconds_per_hour = checkpoint.cpu_seconds_per_hour
        self.worker_memory = checkpoint.memory

    def identity(self) -> dict[str, Any]:
        source = self._checkpoint.source
        own = {"encoder": source.reference, "weights": source.version}
        return {**super().identity(), **own, "arithmetic": self._arithmetic}

    @classmethod
    def sections_of(cls, identity: Mapping[str, Any]) -> dict[str, Any]:
        return super().sections_of(identity) | {
            "extract": {"encoder": identity["encoder"]},
            "hardware": {"arithmetic": identity["arithmetic"]},
        }

    def load_extractor(self) -> Extractor:
        from slid_batch.language.whisper_ears import encoder_features, load_whisper

        return partial(encoder_features, load_whisper(self._checkpoint, self._arithmetic))
