"""The settings of the jobs that decode a corpus. OUT remembers them."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from slid_batch.config.section import COMMA_LIST, FeatureSetName, ModelName, Section

_MOST_SPEAKERS = 100


def _seconds(value: object) -> object:
    """Take seconds, or a duration such as `90m` or `5h30m`."""
    if not isinstance(value, str):
        return value
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    import pandas as pd

    try:
        return pd.Timedelta(value.lower().replace("d", "D")).total_seconds()
    except ValueError:
        raise ValueError(f"{value!r} is no duration; write it as 45s, 90m or 5h30m") from None


_Duration = Annotated[float, BeforeValidator(_seconds)]


class CorpusSettings(Section):
    layout: str = ""
    failure_budget: float = Field(default=0.05, ge=0, le=1)


class NightlySettings(Section):
    """OUT does not remember `max_runtime`."""

    max_runtime: Annotated[_Duration, Field(gt=0)] | None = None
    keep_missing: bool = False
    settle_time: _Duration = Field(default=0, ge=0)
    hang_time: _Duration = Field(default=60, gt=0)
    keep_runs: int = Field(default=60, ge=1)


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


class DiarizeSettings(Section):
    """A count of 0 is no count, so that one that OUT remembers can be taken back."""

    method: Literal["neural", "kmeans"] = "neural"
    speakers: int = Field(default=0, ge=0, le=_MOST_SPEAKERS)
    min_speakers: int = Field(default=0, ge=0, le=_MOST_SPEAKERS)
    max_speakers: int = Field(default=0, ge=0)
    embedder: ModelName = "builtin"
    spherical: bool = False
    deltas: bool = False

    @property
    def bounds(self) -> tuple[int, int | None]:
        return self.speakers or self.min_speakers or 1, self.speakers or self.max_speakers or None

    @model_validator(mode="after")
    def _bounds_agree(self) -> Self:
        counts = self.model_dump(include={"min_speakers", "speakers", "max_speakers"})
        given = [key for key in ("min_speakers", "speakers", "max_speakers") if counts[key]]
        for lower, upper in pairwise(given):
            if counts[lower] > counts[upper]:
                raise ValueError(
                    f"{lower} is {counts[lower]}, and must not exceed {upper}, which is "
                    f"{counts[upper]}. OUT remembers these; 0 takes one back"
                )
        return self


class HardwareSettings(Section):
    arithmetic: Literal["auto", "int8", "bfloat16", "float16", "float32"] = "auto"


class ReportSettings(Section):
    audio: bool = True


class JobSections(Section):
    corpus: CorpusSettings = CorpusSettings()
    nightly: NightlySettings = NightlySettings()
    slicing: SlicingSettings = SlicingSettings()
    extract: ExtractSettings = ExtractSettings()
    speech: SpeechSettings = SpeechSettings()
    identify: IdentifySettings = IdentifySettings()
    diarize: DiarizeSettings = DiarizeSettings()
    hardware: HardwareSettings = HardwareSettings()
    report: ReportSettings = ReportSettings()
