"""The errors that users see. Each message names the cause and the mend."""


class SlidError(Exception):
    """The job failed. The root of every error that this package raises on purpose."""

    exit_status = 1


class UsageError(SlidError):
    """The command, its configuration or its manifest is wrong; no work was started."""

    exit_status = 2


class DecodeError(SlidError):
    """A file's content is not usable audio. Reading it again would not help."""


class FailureBudgetError(SlidError):
    """Too many files failed. What succeeded is saved, and `summary` is the run's."""

    def __init__(self, message: str, summary: object = None) -> None:
        super().__init__(message)
        self.summary = summary


class WriteError(SlidError, OSError):
    """A disk or server refused a write."""


class UploadInProgressError(OSError):
    """A file changed while it was read. It is left for the next run, and is no failure."""
