"""What an export is asked to keep."""

import math
from dataclasses import dataclass

from slid_batch.errors import UsageError

_BOUNDS = {
    "min_confidence": (0, 1),
    "min_duration": (0, math.inf),
    "max_duration": (1, math.inf),
    "max_clipping": (0, 1),
    "min_snr": (-100, 100),
}


@dataclass(frozen=True)
class Criteria:
    by_turn: bool
    removes_overlap: bool
    languages: tuple[str, ...] = ()
    min_confidence: float | None = None
    agree_with_declared: bool = False
    min_duration: float | None = None
    max_duration: float | None = None
    max_clipping: float | None = None
    min_snr: float | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in _BOUNDS.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                limit = f"to {most}" if most < math.inf else "up"
                raise UsageError(
                    f"--{name.replace('_', '-')} is {value:g}. Give a number from {least} {limit}."
                )
        if (self.min_duration or 0) > (self.max_duration or math.inf):
            raise UsageError("--min-duration is above --max-duration, so nothing could be kept.")

    @property
    def filters_language(self) -> bool:
        return bool(self.languages) or self.min_confidence is not None or self.agree_with_declared

    @property
    def filters_quality(self) -> bool:
        return self.max_clipping is not None or self.min_snr is not None
