"""The search for the LSTM's settings, as its caller sees it.

Ray reads its switches when it is imported, takes over signals, and cannot be started twice with
different ones. So it runs in a child process, which ends when this one does, however that happens.
"""

import json
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from slid_batch.errors import SlidError
from slid_batch.lstm.plan import Examples, Plan
from slid_batch.lstm.ray_cluster import ray_environment, short_temporary_root
from slid_batch.storage import Location

log = logging.getLogger(__name__)

TUNED = ("learning_rate", "batch_size", "hidden_units", "dropout")

_CHILD = "from slid_batch.lstm.tuning import serve; serve()"
_LOG_LINES_SHOWN = 3


@dataclass(frozen=True)
class Outcome:
    """A finished trial."""

    parameters: dict[str, Any]
    proposed_by: str
    """`settings`, `random` or `gaussian process`."""
    losses: list[float]
    """The least validation loss so far, after each epoch."""
    accuracy: float
    stopped_as_poor: bool

    @property
    def loss(self) -> float:
        return self.losses[-1]


@dataclass(frozen=True)
class SearchJob:
    plan: Plan
    """The first trial. The others differ from it in `TUNED`."""
    training: Examples
    validation: Examples
    trials: int
    address: str | None
    cores: int
    """For a local Ray."""
    finished: tuple[Outcome, ...] = ()


def search(job: SearchJob, journal: Location) -> list[Outcome]:
    """Return `job.trials` outcomes. Those in `journal` are not run again, and new ones join it."""
    outcomes = _read(journal)[: job.trials]
    if outcomes:
        log.info("lstm: %d of %d trials are kept from an earlier run", len(outcomes), job.trials)
    if len(outcomes) < job.trials:
        log.info("lstm: searching on %s", f"Ray at {job.address}" if job.address else "a local Ray")
        with closing(_run(replace(job, finished=tuple(outcomes)))) as running:
            for outcome in running:
                outcomes.append(outcome)
                journal.write_bytes(json.dumps(list(map(asdict, outcomes))).encode())
                log.info(
                    "lstm: trial %d of %d: loss %.3f after %d epochs; the best is %.3f",
                    *(len(outcomes), job.trials, outcome.loss, len(outcome.losses)),
                    min(each.loss for each in outcomes),
                )
    return outcomes


def _read(journal: Location) -> list[Outcome]:
    try:
        return [Outcome(**fields) for fields in json.loads(journal.read_bytes())]
    except (FileNotFoundError, ValueError, TypeError):
        return []


def _run(job: SearchJob) -> Generator[Outcome, None, None]:
    with tempfile.TemporaryDirectory(
        prefix="slid-", dir=short_temporary_root(), ignore_cleanup_errors=True
    ) as scratch:
        output = Path(scratch, "driver.log")
        with (
            output.open("wb") as errors,
            suppress(BrokenPipeError),
            subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=ray_environment(job.address) | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for this process, which then closes the pipe.
            ) as child,
        ):
            assert child.stdin and child.stdout  # noqa: PT018
            pickle.dump(job, child.stdin)
            child.stdin.flush()
            for line in child.stdout:
                message = json.loads(line)
                if "error" in message:
                    raise _failure(job, message["error"])
                yield Outcome(**message)
            child.wait()
        if child.returncode:
            lines = output.read_text(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:]
            raise _failure(
                job, "\n".join([f"its process ended with status {child.returncode}", *lines])
            )


def _failure(job: SearchJob, cause: str) -> SlidError:
    advice = "Run again to go on from the finished trials, or set train.tune = false."
    if job.address:
        advice = (
            "Give --ray the address that `ray start --head` prints. Run slid on a node of that "
            "cluster, with its RAY_AUTH_MODE and RAY_AUTH_TOKEN, and install the same slid-batch "
            "on every node. Finished trials are kept."
        )
    return SlidError(f"the search on Ray failed: {cause}\n{advice}")
