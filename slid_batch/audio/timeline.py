"""Keeps decoded audio in step with its timestamps, so that times after a gap stay true."""

# Containers round timestamps, and live recorders take them from a wall clock.
_TOLERANCE_SECONDS = 0.1
# Longer jumps are more likely a broken or restarted clock than missing audio.
_LONGEST_GAP_SECONDS = 60.0
_MOST_FILLED_SECONDS = 3600.0


class Timeline:
    def __init__(self) -> None:
        self._expected: float | None = None
        self._filled = 0.0

    def advance(self, start: float | None, seconds: float, *, exact: bool) -> float:
        """Account for a frame, and return the seconds that are missing before it.

        `exact` says that even a short gap is real, not jitter.
        """
        tolerance = 0.002 if exact else _TOLERANCE_SECONDS
        gap = 0.0
        if start is not None:
            offset = 0.0 if self._expected is None else start - self._expected
            if self._expected is None or not -1 < offset <= _LONGEST_GAP_SECONDS:
                self._expected = start
            elif offset > tolerance and self._filled < _MOST_FILLED_SECONDS:
                gap = offset
                self._filled += gap
        if self._expected is not None:
            self._expected += gap + seconds
        return gap
