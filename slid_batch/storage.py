"""A file or folder on any fsspec file system."""

from __future__ import annotations

import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from slid_batch.errors import UsageError

PathOrUrl = str | os.PathLike[str]

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(\b(?:https?|s3a?|gc?s|az|abfss?)://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")


def redact(text: str) -> str:
    """Return `text` without the credentials and signed queries of the URLs in it."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", text))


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
        try:
            # Other processes write to the same folders, so a cached listing would be stale.
            fs, path = fsspec.url_to_fs(text, use_listings_cache=False)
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
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.fs, posixpath.dirname(self.path))

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def names(self) -> list[str]:
        """Return the names in this folder, sorted; none if there is no such folder."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(posixpath.basename(path.rstrip("/")) for path in paths)

    def open(self) -> BinaryIO:
        if self.is_local:
            # fsspec's wrapper costs a Python call per read, which short clips feel.
            return open(self.path, "rb")
        return cast(BinaryIO, self.fs.open(self.path, "rb"))

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        """Open a file that appears under this name whole, or not at all."""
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

    def write_bytes(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def move_to(self, target: Location) -> None:
        self.fs.makedirs(target.parent.path, exist_ok=True)
        if self.is_local:
            os.replace(self.path, target.path)
        else:
            self.fs.cp_file(self.path, target.path)
            self.fs.rm_file(self.path)

    def remove(self) -> None:
        """Remove this file, if it is there."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            if self.is_local:
                self.fs.rmdir(self.path)

    def remove_tree(self) -> None:
        for path in self.fs.find(self.path):
            Location(self.fs, path).remove()
        for folder, _, _ in self.fs.walk(self.path, topdown=False):
            Location(self.fs, folder).remove_if_empty()
