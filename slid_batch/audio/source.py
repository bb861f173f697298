"""The bytes of one recording, read the same way whether they are local or remote."""

import os
from typing import BinaryIO


class Source:
    """A view of a seekable file that ends at `size`, which may be lowered to hide tags."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(0, os.SEEK_END)
        self.size = file.tell()
        # Readers look ahead and come back. Going back in a remote file would fetch it twice.
        self._last_offset, self._last = 0, b""

    def read_at(self, offset: int, count: int) -> bytes:
        """Return `count` bytes from `offset`, or fewer only at the end."""
        count = min(count, self.size - offset)
        if count <= 0 or offset < 0:
            return b""
        into_last = offset - self._last_offset
        data = self._last[into_last : into_last + count] if into_last >= 0 else b""
        while len(data) < count:
            self._file.seek(offset + len(data))
            more = self._file.read(count - len(data))
            if not more:
                raise OSError(f"the file ended after {offset + len(data)} of its {self.size} bytes")
            data += more
            self._last_offset, self._last = offset, data
        return data
