"""Progress on stderr: a bar on a terminal, and plain periodic lines anywhere else."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from slid_batch.engine.summary import RunSummary, format_audio

_LINE_SECONDS = 15


class Progress:
    """The time left comes from estimated cost, not from files, which differ in length."""

    def __init__(self, summary: RunSummary) -> None:
        self._summary = summary
        self._started = time.monotonic()
        self.share_done = 0.0

    def __str__(self) -> str:
        summary, elapsed = self._summary, time.monotonic() - self._started
        text = f"{summary.processed:,} of {summary.due:,} files"
        if not self.share_done:
            return text
        left = timedelta(seconds=round(elapsed * max(1 / self.share_done - 1, 0)))
        speed = summary.audio_hours * 3600 / elapsed
        return f"{text}, {format_audio(summary.audio_hours)}, {speed:,.0f}x real time, {left} left"


@contextmanager
def show_progress(summary: RunSummary, save: Callable[[str], None]) -> Iterator[Progress]:
    """Show progress until the block ends, and pass `save` a line from time to time."""
    progress = Progress(summary)
    stopped = threading.Event()

    def report() -> None:
        if not sys.stderr.isatty():
            print(progress, file=sys.stderr, flush=True)
        save(str(progress))

    def keep_reporting() -> None:
        while not stopped.wait(_LINE_SECONDS):
            report()

    reporter = threading.Thread(target=keep_reporting, daemon=True)
    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.enter_context(_bar(progress))
        report()
        reporter.start()
        try:
            yield progress
        finally:
            stopped.set()
            reporter.join()
        report()


@contextmanager
def _bar(progress: Progress) -> Iterator[None]:
    from rich.columns import Columns
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar

    def draw() -> Columns:
        return Columns([ProgressBar(1, progress.share_done, width=16), str(progress)])

    with Live(console=Console(stderr=True), get_renderable=draw, redirect_stdout=False):
        yield
