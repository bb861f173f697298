"""Diarization as a stage. The `turns` stage publishes its turns, with or without languages."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.config.jobs import JobSections
from slid_batch.diarization.models import embedder_version
from slid_batch.engine.stage import Given, Processor, Result, Stage, Table
from slid_batch.errors import UsageError
from slid_batch.pretrained import Pretrained
from slid_batch.speech.runs import bridge, length_of, overlapped, overlaps
from slid_batch.stages.rows import KEYS, TIMES, columns_of, stack, times_of
from slid_batch.stages.speech import NO_SPEECH, SHORTEST_SECONDS, SpeechStage, speech_on, too_short

if TYPE_CHECKING:
    from slid_batch.diarization.result import Diarization

PLAIN_TURNS = Table(
    ".slid/turns",
    pa.schema([*KEYS, *TIMES, ("speaker", pa.string()), ("overlap_seconds", pa.float64())]),
)
SPEAKERS = Table(
    "speakers",
    pa.schema(
        [
            *KEYS,
            ("speaker", pa.string()),
            ("speech_seconds", pa.float64()),
            ("embedding", pa.list_(pa.float32())),
            ("embedder", pa.string()),
        ]
    ),
)

Method = Callable[..., "Diarization"]
"""From what is given, a channel and its samples, within the bounds `fewest` and `most`."""


class DiarizeStage(Stage):
    name = "diarize"
    tables = (PLAIN_TURNS, SPEAKERS)

    def __init__(self, settings: JobSections) -> None:
        self._own, self.channels = settings.diarize, settings.speech.channels
        self.wants_tracks = self.channels != "mix"
        self.modules = (f"slid_batch.diarization.{self._own.method}", "slid_batch.speech.parties")
        self.cpu_seconds_per_hour = 5.0
        self._embedder, self._embedder_version = None, None
        if self._own.method == "neural":
            self._embedder = _find_embedder(self._own.embedder)
            self._embedder_version = embedder_version(self._embedder)
            self.needs = (SpeechStage(settings),)
            self.models = (self._embedder,) if self._embedder else ()
            self.cpu_seconds_per_hour = 200.0 if self._embedder else 15.0

    def identity(self) -> dict[str, Any]:
        own = self._own
        if own.method == "neural":
            method = {"speech": self.needs[0].fingerprint, "embedder": self._embedder_version}
        else:
            method = own.model_dump(include={"spherical", "deltas"}) | {"channels": self.channels}
        return {"version": 1, "bounds": own.bounds, own.method: method}

    def load(self) -> Processor:
        if self._own.method == "kmeans":
            return partial(self._process, self._by_kmeans)
        from slid_batch.diarization.embedders import load_embedder
        from slid_batch.diarization.neural import diarize

        embedder = load_embedder(self._embedder)

        def method(
            given: Given, channel: int | None, samples: Samples, **bounds: Any
        ) -> Diarization:
            speech = speech_on(given.results["speech"].rows, channel)
            return diarize(samples, speech, embedder, **bounds)

        return partial(self._process, method)

    def _by_kmeans(self, _: Given, __: int | None, samples: Samples, **bounds: Any) -> Diarization:
        from slid_batch.diarization.kmeans import diarize_by_kmeans

        own = self._own
        return diarize_by_kmeans(samples, spherical=own.spherical, deltas=own.deltas, **bounds)

    def _process(self, method: Method, given: Given) -> Result:
        from slid_batch.speech.parties import parties_of
        from slid_batch.stages.channel_bounds import diarize_channels

        if given.audio.duration < SHORTEST_SECONDS:
            return too_short(given.audio.duration)
        if self.needs and not given.results["speech"].rows:
            return NO_SPEECH
        parties = parties_of(given.audio, self.channels)
        fewest, most = self._own.bounds
        methods = {key: partial(method, given, key, samples) for key, samples in parties.items()}
        found = diarize_channels(methods, fewest=fewest, most=most)
        return self._result(found) if found else NO_SPEECH

    def _result(self, found: Mapping[int | None, Diarization]) -> Result:
        """Number the speakers of all channels together, in order of first appearance."""
        voices = [
            (own.ranges[own.speakers == number], channel, number)
            for channel, own in found.items()
            for number in range(own.speaker_count)
        ]
        voices.sort(key=lambda voice: int(voice[0][0, 0]))
        shared = overlapped(np.concatenate([ranges for ranges, _, _ in voices]))
        turns, speakers = [], []
        for rank, (ranges, channel, number) in enumerate(voices, start=1):
            keys = {"channel": channel, "speaker": f"S{rank}"}
            embeddings = found[channel].embeddings
            seconds = overlaps(ranges, shared) / SAMPLE_RATE
            turns.append({**keys, **times_of(ranges), "overlap_seconds": seconds})
            speakers.append(
                {
                    **keys,
                    "speech_seconds": length_of(ranges) / SAMPLE_RATE,
                    "embedding": None if embeddings is None else embeddings[number],
                    "embedder": self._embedder_version,
                }
            )
        spoken = bridge(np.concatenate([own.ranges for own in found.values()]), gap=0)
        rows = {PLAIN_TURNS.folder: stack(turns), SPEAKERS.folder: columns_of(speakers)}
        return Result(used_seconds=length_of(spoken) / SAMPLE_RATE, rows=rows)


def _find_embedder(name: str) -> Pretrained | None:
    """Take `builtin`, an ONNX file, or `owner/repository` with an optional `/file.onnx`."""
    if name == "builtin":
        return None
    if (path := Path(name)).is_file():
        return Pretrained(str(path.parent), None, (path.name,))
    owner, _, rest = name.partition("/")
    repository, _, file = rest.partition("/")
    is_remote = owner and not repository.endswith(".onnx")  # Else it is a mistyped path.
    source = is_remote and Pretrained.named(f"{owner}/{repository}", (file or "onnx/model.onnx",))
    if not source:
        raise UsageError(
            f"there is no embedder {name!r}. Give builtin, the path of an ONNX file, or "
            "owner/repository/file.onnx on Hugging Face."
        )
    return source
