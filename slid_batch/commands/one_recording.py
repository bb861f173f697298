"""One file or array through the jobs' own stages, in this process and with no OUT."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.io import wavfile

from slid_batch.audio.decode import decode
from slid_batch.audio.samples import MOST_TRACKS, Audio
from slid_batch.commands.corpus_jobs import Names, settings_of
from slid_batch.commands.results import frame_of
from slid_batch.config.settings import Config, Settings
from slid_batch.corpus.recordings import extension_of
from slid_batch.engine import worker
from slid_batch.engine.results import gather
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table, with_needs
from slid_batch.engine.store import Store
from slid_batch.errors import DecodeError, UsageError
from slid_batch.stages import catalogue
from slid_batch.stages.diarize import SPEAKERS
from slid_batch.stages.identify import LANGUAGES, SPANS
from slid_batch.stages.turns import TURNS, TurnsStage
from slid_batch.storage import Location, PathOrUrl

_RATES = range(1_000, 768_001)
_WAV_TYPES = ("uint8", "int16", "int32", "float32")


@dataclass(frozen=True, eq=False)
class Identification:
    """A row of the `languages` table, with the recording's `language_spans`."""

    language: str | None
    confidence: float | None
    outcome: str
    candidates: dict[str, float]
    """Probabilities, best first."""
    speech_seconds: float
    model: str
    reason: str | None
    """Why there is no answer, or what was lost of a damaged file."""
    spans: pd.DataFrame = field(repr=False)


@dataclass(frozen=True, eq=False)
class Diarization:
    """A recording's rows of `turns` and `speakers`, and its status in the ledger."""

    status: str
    reason: str | None
    turns: pd.DataFrame
    speakers: pd.DataFrame = field(repr=False)


def identify_audio(
    audio: PathOrUrl | ArrayLike,
    sample_rate: int | None = None,
    *,
    model: PathOrUrl | None = None,
    languages: Names | None = None,
    min_confidence: float | None = None,
    channels: str | None = None,
    config: Config | None = None,
) -> Identification:
    """Name the language of a file, or of an array with its `sample_rate`, as `identify` would."""
    options = {"model": model, "languages": languages, "min_confidence": min_confidence}
    shared = {"channels": channels, "config": config}
    result = _run(audio, sample_rate, catalogue.identify_stages, {**options, **shared})["identify"]
    [row] = gather(LANGUAGES, {"": result}).to_pylist()
    return Identification(
        **{
            name: row[name]
            for name in ("language", "confidence", "outcome", "speech_seconds", "model")
        },
        candidates={each["language"]: each["probability"] for each in row["candidates"]},
        reason=result.reason,
        spans=_frame(SPANS, result),
    )


def diarize_audio(
    audio: PathOrUrl | ArrayLike,
    sample_rate: int | None = None,
    *,
    method: str | None = None,
    speakers: int | None = None,
    min_speakers: int | None = None,
    max_speakers: int | None = None,
    embedder: PathOrUrl | None = None,
    channels: str | None = None,
    with_languages: bool = False,
    config: Config | None = None,
) -> Diarization:
    """Find who speaks when, as `diarize` would; `with_languages`, as `run` would."""
    options = {"method": method, "embedder": embedder, "channels": channels, "config": config}
    counts = {"speakers": speakers, "min_speakers": min_speakers, "max_speakers": max_speakers}
    choose = _turn_language_stages if with_languages else catalogue.diarize_stages
    results = _run(audio, sample_rate, choose, {**options, **counts})
    turns = results[TurnsStage.name]
    frames = _frame(TURNS, turns), _frame(SPEAKERS, results["diarize"])
    return Diarization(turns.status, turns.reason, *frames)


def _turn_language_stages(settings: Settings, store: Store) -> list[Stage]:
    return [
        stage for stage in catalogue.run_stages(settings, store) if stage.name == TurnsStage.name
    ]


def _frame(table: Table, result: Result) -> pd.DataFrame:
    return frame_of(gather(table, {"": result}).drop_columns("recording_id"))


def _run(
    audio: Any,
    sample_rate: int | None,
    choose_stages: Callable[[Settings, Store], list[Stage]],
    options: Mapping[str, Any],
) -> dict[str, Result]:
    # A trained model is found by its name in the working folder's `models`, or by its path.
    stages = with_needs(choose_stages(settings_of(options, None), Store(Location.parse("."))))
    results: dict[str, Result] = {}
    with _decoded(audio, sample_rate, stages) as decoded:
        for stage in stages:
            result = _load(stage)(Given(results, decoded))
            results[stage.name] = worker.with_damage(result, decoded.damage)
    return results


def _load(stage: Stage) -> Processor:
    """Loading a model gives torch one thread, as a worker needs. This process is the user's."""
    for module in stage.modules:
        import_module(module)
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    try:
        return worker.load(stage)
    finally:
        if torch:
            torch.set_num_threads(threads)


@contextmanager
def _decoded(audio: Any, sample_rate: int | None, stages: Sequence[Stage]) -> Iterator[Audio]:
    if isinstance(audio, str | PathLike):
        if sample_rate is not None:
            raise UsageError("a file knows its own rate. Give sample_rate only with an array.")
        source = Location.parse(audio)
        if not source.fs.isfile(source.path):
            raise UsageError(f"{source} is not a file. For a folder, use identify or diarize.")
        file, name = source.open(), str(source)
    else:
        file, name = _as_wav(audio, sample_rate), "the array"
    with_tracks = any(stage.wants_tracks for stage in stages)
    try:
        with file, decode(file, extension=extension_of(name), with_tracks=with_tracks) as decoded:
            yield decoded
    except DecodeError as error:
        raise DecodeError(f"{name}: {error}") from None


def _as_wav(audio: Any, sample_rate: int | None) -> BinaryIO:
    """As a file, an array is repaired, mixed and resampled exactly as the jobs do it."""
    if sample_rate is None or sample_rate not in _RATES:
        raise UsageError(f"sample_rate is {sample_rate}. Give the array's, in Hz, such as 16000.")
    samples = np.asarray(audio)
    if samples.dtype.kind == "f":
        samples = samples.astype(np.float32, copy=False)
    if samples.dtype.name not in _WAV_TYPES:
        raise UsageError(
            f"the array holds {samples.dtype}. Give floats from -1 to 1, int16, int32 or uint8."
        )
    if samples.ndim == 2 and 0 < samples.shape[0] < samples.shape[1]:
        samples = samples.T
    if samples.ndim not in (1, 2) or (
        samples.ndim == 2 and not 0 < samples.shape[1] <= MOST_TRACKS
    ):
        raise UsageError(
            f"the array has the shape {np.shape(audio)}. Give one recording: its samples, in up "
            f"to {MOST_TRACKS} rows or columns for the channels."
        )
    file = io.BytesIO()
    wavfile.write(file, int(sample_rate), samples)
    return file
