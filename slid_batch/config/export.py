"""What an export keeps, and how it is laid out. OUT does not remember these."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from slid_batch.config.section import ANY_CASE, COMMA_LIST, Section


class ExportSettings(Section):
    """`by`, `overlap` and `cut_audio` have defaults that depend on the format and on OUT."""

    by: Annotated[Literal["turn", "recording"] | None, ANY_CASE] = None
    overlap: Annotated[Literal["keep", "remove"] | None, ANY_CASE] = None
    cut_audio: bool | None = None
    per_language: bool = False
    languages: Annotated[tuple[str, ...], COMMA_LIST] | None = None
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    agree_with_declared: bool = False
    min_duration: float | None = Field(default=None, ge=0)
    max_duration: float | None = Field(default=None, ge=1)
    max_clipping: float | None = Field(default=None, ge=0, le=1)
    min_snr: float | None = Field(default=None, ge=-100, le=100)

    @model_validator(mode="after")
    def _can_keep_something(self) -> Self:
        if self.languages == ():
            raise ValueError("languages is empty. Name some, or leave it out to keep all")
        if (self.min_duration or 0) > (self.max_duration or math.inf):
            raise ValueError("min_duration is above max_duration, so nothing could be kept")
        return self

    @property
    def filters_language(self) -> bool:
        return bool(self.languages) or self.min_confidence is not None or self.agree_with_declared

    @property
    def filters_quality(self) -> bool:
        return self.max_clipping is not None or self.min_snr is not None
