"""Pretrained models: by name from Hugging Face at a pinned revision, or from a folder."""

from __future__ import annotations

import hashlib
import logging
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from slid_batch.errors import SlidError, UsageError

_log = logging.getLogger(__name__)
_HASHED_BYTES = 2**20


@dataclass(frozen=True)
class Pretrained:
    """`files` of the repository `name` at `revision`; with no revision, of the folder `name`."""

    name: str
    revision: str | None
    files: tuple[str, ...]

    @classmethod
    def named(cls, name: str, files: tuple[str, ...]) -> Pretrained | None:
        """Take a folder, or `owner/repository` with an optional `@revision`; else return None.

        A branch stays at the commit that was first fetched, so no night's run changes its model.
        """
        if (folder := Path(name).expanduser()).is_dir():
            return cls(str(folder.resolve()), None, files)
        if not (match := re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?", name)):
            return None
        first = _download(match[1], files[0], match[2] or "main")
        return cls(match[1], first.parents[files[0].count("/")].name, files)

    @property
    def reference(self) -> str:
        """The name that finds exactly these files again."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @cached_property
    def version(self) -> str:
        """What tells these weights from others, wherever their folder is."""
        if self.revision:
            return self.reference
        digest = hashlib.sha256()
        for path in self.fetch():
            size = path.stat().st_size
            with path.open("rb") as file:
                # Hashing gigabytes would make every rerun slow; training changes weights all over.
                for offset in (0, size // 3, 2 * size // 3, max(size - _HASHED_BYTES, 0)):
                    file.seek(offset)
                    digest.update(file.read(_HASHED_BYTES) + str(size).encode())
        return digest.hexdigest()[:16]

    def fetch(self) -> list[Path]:
        """Return the paths of `files`. What has been fetched once needs no network."""
        return [self.path(file) for file in self.files]

    def path(self, file: str) -> Path:
        if self.revision:
            return _download(self.name, file, self.revision)
        path = Path(self.name, file)
        if not path.is_file():
            raise UsageError(f"the model folder {self.name} has no {file}.")
        return path


def _download(name: str, file: str, revision: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    _log.info("fetching %s of %s, once", file, name)
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The hub's, its HTTP library's and the disk's share no root.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SlidError(
            f"cannot fetch {file} of {name} from Hugging Face: {cause}\n"
            "Check the name, the network, HTTPS_PROXY and HF_HUB_OFFLINE. On a machine with no "
            "access, run `slid fetch` elsewhere, and copy its cache folder (HF_HOME) here."
        ) from None


def onnx_session(model: Path) -> Any:
    """Load an ONNX model to run on one thread: Dask gives each core a worker of its own."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
