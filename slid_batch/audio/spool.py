"""Where decoded samples are kept: in memory, or on the scratch disk if there are many."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples

MOST_IN_MEMORY = 20 * 60 * SAMPLE_RATE
SAMPLE_BYTES = np.dtype(np.float32).itemsize


class Spool:
    """Samples in a file. Not mapped, because Dask counts mapped pages as the worker's memory."""

    def __init__(self, file: IO[bytes], row_shape: tuple[int, ...]) -> None:
        self._file = file
        self._row_shape = row_shape
        self._row_bytes = SAMPLE_BYTES * math.prod(row_shape)
        self._length = file.tell() // self._row_bytes

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, window: slice, /) -> Floats:
        start, stop, step = window.indices(self._length)
        if step != 1:
            raise ValueError("spooled samples are read in contiguous windows")
        samples = np.empty((max(stop - start, 0), *self._row_shape), np.float32)
        self._file.seek(start * self._row_bytes)
        if self._file.readinto(samples) != samples.nbytes:  # type: ignore[attr-defined]
            raise OSError("the scratch file is shorter than what was written to it")
        return samples


class Track:
    """One column of samples that have several."""

    def __init__(self, rows: Samples, column: int) -> None:
        self._rows, self._column = rows, column

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, window: slice, /) -> Floats:
        return np.ascontiguousarray(self._rows[window][:, self._column])


@contextmanager
def collect(blocks: Iterable[Floats], scratch: str | None) -> Iterator[Samples]:
    """Join blocks into samples that can be read until the context ends."""
    remaining = iter(blocks)
    held: list[Floats] = []
    length = 0
    for block in remaining:
        held.append(block)
        length += block.size
        if length > MOST_IN_MEMORY:
            break
    else:
        samples = held[0] if len(held) == 1 else np.concatenate(held or [np.empty(0, np.float32)])
        held.clear()
        yield samples
        return

    with tempfile.TemporaryFile(dir=scratch, prefix="slid-") as file:
        for block in chain(held, remaining):
            file.write(block.data)
        held.clear()
        file.flush()
        yield Spool(file, block.shape[1:])
