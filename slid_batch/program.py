"""How the `slid` command and the scripts in jobs/ log, stop and fail."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from slid_batch.credentials import redact_message
from slid_batch.errors import SlidError


@contextmanager
def as_program() -> Iterator[None]:
    """Log progress to stderr, stop cleanly on SIGTERM, and exit with one message on an error."""
    log = logging.getLogger("slid_batch")
    log.addHandler(_StderrLines())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except SlidError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        if os.environ.get("SLID_DEBUG"):
            raise
        _fail(f"{type(error).__name__}: {error}\nFor a traceback, set SLID_DEBUG=1.", 1)


class _StderrLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: the progress bar swaps it, to keep lines above itself.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _fail(message: str, exit_status: int) -> NoReturn:
    print("error: " + redact_message(message).replace("\n", "\n       "), file=sys.stderr)
    sys.exit(exit_status)
