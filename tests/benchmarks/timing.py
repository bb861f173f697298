"""Shared by the benchmarks: measuring, and printing a table."""

import statistics
import subprocess
import time
from contextlib import suppress

import psutil
from threadpoolctl import threadpool_limits

from slid_batch.audio.decode import decode
from slid_batch.engine.allocator import reuse_freed_memory
from slid_batch.engine.stage import Given, with_needs


def stage_runner(stages):
    """Return a function that decodes a file and runs the stages, as a worker does."""
    reuse_freed_memory()
    processors = {stage.name: stage.load() for stage in with_needs(stages)}
    threadpool_limits(1)  # Idle BLAS threads spin, which would count as the stages' time.
    with_tracks = any(stage.wants_tracks for stage in with_needs(stages))

    def run(path, results=None):
        results = {} if results is None else results
        with (
            open(path, "rb") as file,
            decode(file, extension=path.suffix[1:], with_tracks=with_tracks) as audio,
        ):
            for name, process in processors.items():
                results[name] = process(Given(results, audio))

    return run


def cpu_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def medians(rounds, *measures):
    """Take turns between the measures, so that a slow spell of the machine hits all alike."""
    taken = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


def wall_seconds(*command):
    return seconds_of(subprocess.run, command, check=True, capture_output=True)


def seconds_of(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def seconds_and_megabytes(*command):
    """Run a command. Return its time, and the most memory that any one of its processes held."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, *(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1e6


def peak_megabytes(*command):
    return seconds_and_megabytes(*command)[1]


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
