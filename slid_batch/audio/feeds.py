"""The file objects that FFmpeg reads from.

An exception in a read callback comes out of PyAV late, or is printed and dropped. So a feed never
raises: it reports the end of the file, and keeps the fault for `raise_fault`. Nor has it a name,
which FFmpeg would take as a hint of the format.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator

from slid_batch.audio.source import Source


class Feed(ABC):
    _fault: BaseException | None = None

    @abstractmethod
    def _read(self, count: int) -> bytes: ...

    def read(self, count: int) -> bytes:
        if self._fault is None:
            try:
                return self._read(count)
            except BaseException as fault:  # An interrupt or a timeout must come out too.
                self._fault = fault
        return b""

    def raise_fault(self) -> None:
        if self._fault is not None:
            raise self._fault from self._fault.__cause__


class SeekableFeed(Feed):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._position = 0

    def _read(self, count: int) -> bytes:
        data = self._source.read_at(self._position, count)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_CUR: self._position, os.SEEK_END: self._source.size}
        position = origins.get(whence, 0) + offset
        if not 0 <= position < 2**63:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position


class PieceFeed(Feed):
    """Hands over pieces in turn, like a pipe."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = b""

    def _read(self, count: int) -> bytes:
        piece = self._rest or next(self._pieces, b"")
        self._rest = piece[count:]
        return piece[:count]
