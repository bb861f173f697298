"""Reading a listed file's bytes, and noticing one that is still being written."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import xxhash

from slid_batch.errors import UploadInProgressError
from slid_batch.storage import Location


def listed_size(row: Mapping[str, Any]) -> int:
    return int(row["file_version"].partition(":")[0])


@contextmanager
def read_listed(source: Location, size: int, scratch: str | None) -> Iterator[tuple[BinaryIO, str]]:
    """Yield the file and a digest of its content. Every fault of the storage is an OSError.

    If a local file has changed by the end, that overrules any error about its content.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(source.fetched(size, scratch))
        except Exception as error:
            if source.is_local or isinstance(error, OSError):
                raise
            raise OSError(f"{type(error).__name__}: {error}") from error
        if source.is_local:
            stack.callback(_check_unchanged, file, size, os.fstat(file.fileno()).st_mtime_ns)
        digest = hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()  # type: ignore[call-overload]
        yield file, digest


def _check_unchanged(file: BinaryIO, size: int, time: int) -> None:
    now = os.fstat(file.fileno())
    if (now.st_size, now.st_mtime_ns) != (size, time):
        raise UploadInProgressError("it is still being written")
