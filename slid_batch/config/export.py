"""What an export keeps. OUT does not remember these."""

from typing import Annotated

from slid_batch.config.section import COMMA_LIST, Section


class ExportSettings(Section):
    by: str | None = None
    overlap: str | None = None
    cut_audio: bool | None = None
    languages: Annotated[tuple[str, ...], COMMA_LIST] | None = None
    min_confidence: float | None = None
    agree_with_declared: bool = False
    min_duration: float | None = None
    max_duration: float | None = None
    max_clipping: float | None = None
    min_snr: float | None = None
