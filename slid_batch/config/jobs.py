"""The settings of the jobs that decode a corpus. OUT remembers them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from slid_batch.config.section import COMMA_LIST, FeatureSetName, ModelName, Section


class CorpusSettings(Section):
    layout: str = ""
    failure_budget: float = Field(default=0.05, ge=0, le=1)


class SlicingSettings(Section):
    top_db: float = Field(default=20.0, gt=0, le=120)
    seconds: float = Field(default=4.0, ge=0.1, le=30)
    shortest_seconds: float = Field(default=1.0, ge=0.01)

    @model_validator(mode="after")
    def _shortest_fits(self) -> Self:
        if self.shortest_seconds > self.seconds:
            raise ValueError(
                f"shortest_seconds is {self.shortest_seconds:g}, and must not exceed seconds, "
                f"which is {self.seconds:g}"
            )
        return self


class ExtractSettings(Section):
    features: Annotated[tuple[FeatureSetName, ...], COMMA_LIST, Field(min_length=1)] = ("mfcc44",)
    encoder: ModelName = "small"


class SpeechSettings(Section):
    channels: Literal["auto", "split", "mix"] = "auto"


class IdentifySettings(Section):
    model: ModelName = "small"
    scout: ModelName = "auto"
    languages: Annotated[tuple[str, ...], COMMA_LIST] = ()
    min_confidence: float = Field(default=0.7, ge=0, le=1)


class HardwareSettings(Section):
    arithmetic: Literal["auto", "int8", "bfloat16", "float16", "float32"] = "auto"


class JobSections(Section):
    corpus: CorpusSettings = CorpusSettings()
    slicing: SlicingSettings = SlicingSettings()
    extract: ExtractSettings = ExtractSettings()
    speech: SpeechSettings = SpeechSettings()
    identify: IdentifySettings = IdentifySettings()
    hardware: HardwareSettings = HardwareSettings()
