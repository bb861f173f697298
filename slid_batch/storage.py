"""A file or folder on any fsspec file system."""

from __future__ import annotations

import io
import os
import posixpath
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from slid_batch.credentials import USER_AND_PASSWORD, redact, redact_message, web_credentials
from slid_batch.errors import SlidError, UsageError, WriteError

PathOrUrl = str | os.PathLike[str]
Item = TypeVar("Item")
Value = TypeVar("Value")

REMOTE_REQUESTS = 16
"""How many requests one process keeps in flight."""

# These have no folders and no rename, and an object appears whole.
_OBJECT_STORES = {"s3", "gs", "abfs", "memory"}
_MOST_IN_MEMORY = 2**26


def storage_faults(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """Return OSError, the errors of their own clients that s3fs and HTTP let through, `others`."""
    own = {"botocore.exceptions": "BotoCoreError", "aiohttp": "ClientError"}
    theirs = (getattr(sys.modules.get(module), name, OSError) for module, name in own.items())
    return OSError, *theirs, *others


@contextmanager
def naming_faults(action: str, place: Location) -> Iterator[None]:
    """Turn a fault of the storage into a message that says what was asked of it, and where."""
    try:
        yield
    except SlidError:
        raise
    except storage_faults() as error:
        kind = UsageError if isinstance(error, FileNotFoundError) else SlidError
        raise kind(redact_message(f"cannot {action} {place}: {error}")) from error


@contextmanager
def _naming_refusal(target: Location) -> Iterator[None]:
    """Like `naming_faults`, but the error is still an OSError, for callers that can go on."""
    try:
        yield
    except (SlidError, FileNotFoundError):
        raise
    except storage_faults() as error:
        cause = getattr(error, "strerror", None) or error
        raise WriteError(redact_message(f"cannot write {target}: {cause}")) from None


@dataclass(frozen=True)
class Location:
    """A path and its file system. Paths are literal: `*` and `[` are never patterns."""

    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def parse(cls, url: PathOrUrl) -> Location:
        text = os.fspath(url)
        if not text:
            raise UsageError("a path is empty. Is a shell variable unset?")
        if "://" not in text:
            path = os.path.expanduser(text)
            # A linked file keeps its own name and folder: a manifest's paths start there.
            folder, name = os.path.split(path) if os.path.isfile(path) else (path, "")
            return cls(LocalFileSystem(), str(Path(os.path.realpath(folder), name)))
        # Other processes write to the same folders, so a cached listing would be stale.
        options: dict[str, object] = {"use_listings_cache": False}
        if text.startswith(("s3://", "s3a://")):
            if USER_AND_PASSWORD.search(text):
                raise UsageError(
                    f"{redact(text)}: S3 takes no credentials in its URL. "
                    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
                )
            options["max_concurrency"] = 1  # With more, s3fs asks for each object's size first.
        elif text.startswith(("http://", "https://")):
            text, options = redact(text), options | web_credentials(text)
        try:
            fs, path = fsspec.url_to_fs(text, **options)
        except (ImportError, ValueError, OSError) as error:
            raise UsageError(redact(f"cannot open {text}: {error}")) from error
        return cls(fs, path.rstrip("/") or "/")

    def __truediv__(self, name: str) -> Location:
        return Location(self.fs, posixpath.join(self.path, name))

    def __str__(self) -> str:
        """The path or URL without credentials: safe to store and to log."""
        return self.path if self.is_local else redact(self.fs.unstrip_protocol(self.path))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_web(self) -> bool:
        return self.path.startswith(("http://", "https://"))

    @property
    def is_object_store(self) -> bool:
        protocols = self.fs.protocol
        return not _OBJECT_STORES.isdisjoint(
            [protocols] if isinstance(protocols, str) else protocols
        )

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.fs, posixpath.dirname(self.path))

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def names(self) -> list[str]:
        """Return the names in this folder, sorted; none if there is no such folder."""
        if self.is_web:  # fsspec would take the links of any page for a listing.
            raise UsageError(f"{self} is on a web server, whose folders cannot be listed.")
        try:
            paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(posixpath.basename(path.rstrip("/")) for path in paths)

    def files(self) -> dict[str, dict[str, Any]]:
        """Describe every file below this folder, by its path.

        fsspec's own walk takes a folder that it cannot read for an empty one.
        """
        if self.is_object_store:
            return dict(self.fs.find(self.path, detail=True))  # One flat listing, and no walk.
        found = {}
        with suppress(FileNotFoundError):
            for entry in self.fs.ls(self.path, detail=True):
                if entry["type"] != "directory":
                    found[entry["name"]] = entry
                elif (folder := entry["name"].rstrip("/")) != self.path:
                    found |= Location(self.fs, folder).files()
        return found

    def open(self) -> BinaryIO:
        if self.is_local:
            # fsspec's wrapper costs a Python call per read, which short clips feel.
            return open(self.path, "rb")
        return cast(BinaryIO, self.fs.open(self.path, "rb"))

    def read_bytes(self) -> bytes:
        if not self.is_local:
            return bytes(self.fs.cat_file(self.path))
        with self.open() as file:
            return file.read()

    @contextmanager
    def fetched(self, size: int, scratch: str | None = None) -> Iterator[BinaryIO]:
        """Open a file of about `size` bytes. A remote one is downloaded, so seeks are free."""
        if self.is_local or size <= _MOST_IN_MEMORY:
            with self.open() if self.is_local else io.BytesIO(self.read_bytes()) as file:
                yield file
            return
        with tempfile.TemporaryFile(dir=scratch, prefix="slid-") as copy:
            # In one stream, since not every web server can send a range.
            with self.fs.open(self.path, block_size=0) if self.is_web else self.open() as file:
                shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy

    def map(self, request: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Make requests to this file system: side by side, if it is remote."""
        if self.is_local:
            return list(map(request, items))
        with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
            return list(pool.map(request, items))

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        """Open a file that appears under this name whole, or not at all."""
        opening = self._create_by_upload if self.is_object_store else self._create_by_renaming
        with _naming_refusal(self), opening() as file:
            yield file

    @contextmanager
    def _create_by_upload(self) -> Iterator[BinaryIO]:
        with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY) as spool:
            yield cast(BinaryIO, spool)
            self._upload(cast(BinaryIO, spool))

    @contextmanager
    def _create_by_renaming(self) -> Iterator[BinaryIO]:
        self.fs.makedirs(self.parent.path, exist_ok=True)
        draft = self.parent / f".{uuid.uuid4().hex}.tmp"
        try:
            with self.fs.open(draft.path, "wb") as file:
                yield file
                if self.is_local:
                    file.flush()
                    os.fsync(file.fileno())
            draft.move_to(self)
        except BaseException:
            draft.remove()
            raise

    def _upload(self, content: BinaryIO) -> None:
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        if size <= _MOST_IN_MEMORY:
            self.fs.pipe_file(self.path, content.read())
            return
        file = self.fs.open(self.path, "wb", autocommit=False)
        try:
            with file:
                shutil.copyfileobj(content, file)
        except BaseException:
            file.discard()
            raise
        file.commit()

    def write_bytes(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def move_to(self, target: Location) -> None:
        with _naming_refusal(target):
            if self.is_object_store:
                self.fs.cp_file(self.path, target.path)
                self.remove()
                return
            self.fs.makedirs(target.parent.path, exist_ok=True)
            (os.replace if self.is_local else self.fs.mv)(self.path, target.path)

    def remove(self) -> None:
        """Remove this file, if it is there."""
        with _naming_refusal(self), suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            if self.is_local:
                self.fs.rmdir(self.path)

    def remove_tree(self) -> None:
        self.map(Location.remove, (Location(self.fs, path) for path in self.fs.find(self.path)))
        for folder, _, _ in self.fs.walk(self.path, topdown=False) if self.is_local else ():
            Location(self.fs, folder).remove_if_empty()
