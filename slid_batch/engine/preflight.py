"""Checking every worker before anything in OUT changes, and saying which cannot do the job."""

from __future__ import annotations

import asyncio
import importlib.metadata
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from slid_batch import __version__
from slid_batch.corpus.recordings import locate
from slid_batch.engine import dispatch, worker
from slid_batch.engine.stage import Stage
from slid_batch.engine.worker import Job
from slid_batch.errors import SlidError
from slid_batch.storage import Location

if TYPE_CHECKING:
    from distributed import Client

_WORKERS_NAMED, _FILES_TRIED = 5, 8


def check_versions(client: Client) -> None:
    """The call is the standard library's, so that a worker without slid-batch can answer."""
    answers = client.run(importlib.metadata.version, "slid-batch", on_error="return")
    _refuse(
        {
            address: f"slid-batch is {version} there, and {__version__} here"
            if isinstance(version, str)
            else "slid-batch is not installed"
            for address, version in answers.items()
            if version != __version__ and not isinstance(version, OSError)  # That one has left.
        }
    )


def check_access(client: Client, job: Job, work: pa.Table) -> None:
    """Workers need the audio, not a manifest; and this OUT, not a folder of the same name."""
    listed = work["location"].filter(work["file_version"].is_valid())
    spread = listed[:: len(listed) // _FILES_TRIED + 1].to_pylist()
    files, token = [locate(job.corpus, location) for location in spread], job.staging / "token"
    token.write_bytes(b"")
    # A file that the client cannot find either says nothing about a worker.
    file = next(filter(Location.exists, files), None)
    answers = client.run(_access_problem_off_loop, file, job.out, token, on_error="return")
    _refuse({a: str(found) for a, found in answers.items() if not _is_fine_or_gone(found)})


def load_models(client: Client, stages: Sequence[Stage]) -> None:
    """Each worker loads them now, so that a model that cannot load does no harm."""
    from distributed import KilledWorker

    loading = {
        address: client.submit(
            worker.prepare, stages, workers=address, allow_other_workers=True, pure=False
        )
        for address in client.nthreads()
    }
    errors = {address: future.exception() for address, future in loading.items()}
    errors = {address: error for address, error in errors.items() if error}
    if any(isinstance(error, KilledWorker) for error in errors.values()):
        raise dispatch.workers_keep_dying()
    if len(errors) == len(loading) and len(set(map(str, errors.values()))) == 1:
        raise errors.popitem()[1]
    _refuse({address: f"cannot load a model: {error}" for address, error in errors.items()})


def _is_fine_or_gone(answer: object) -> bool:
    return answer is None or isinstance(answer, OSError)


async def _access_problem_off_loop(*places: Any) -> str | None:
    """`Client.run` uses the worker's event loop, which a slow mount must not hold up."""
    return await asyncio.to_thread(_access_problem, *places)


def _access_problem(file: Location | None, out: Location, token: Location) -> str | None:
    if file and not file.exists():
        return f"cannot reach CORPUS: there is no {file}"
    probe = token.parent / uuid.uuid4().hex
    steps = {
        f"cannot see what this run wrote to OUT, {out}": token.read_bytes,
        f"cannot write to OUT, {out}": lambda: probe.write_bytes(b""),
    }
    for problem, step in steps.items():
        try:
            step()
        except Exception as error:  # Each file system has errors of its own.
            return f"{problem} ({getattr(error, 'strerror', None) or type(error).__name__})"
    return None


def _refuse(problems: Mapping[str, str]) -> None:
    if not problems:
        return
    workers = defaultdict(list)
    for address, problem in sorted(problems.items()):
        workers[problem].append(address)
    lines = ["some workers cannot do this job. Mend or retire them:"]
    for problem, addresses in workers.items():
        others = len(addresses) - _WORKERS_NAMED
        named = ", ".join(addresses[:_WORKERS_NAMED]) + (f" and {others} more" * (others > 0))
        lines.append(f"{named}: {problem}")
    raise SlidError("\n".join(lines))
