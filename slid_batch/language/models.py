"""The Whisper checkpoints by name. Nothing here imports torch."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from slid_batch.errors import UsageError
from slid_batch.pretrained import Pretrained

_FILES = ("config.json", "generation_config.json", "model.safetensors")
_REVISIONS = {
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}
SIZES = tuple(_REVISIONS)
_OTHER_SIZES = r"large(-v[23])?|(tiny|base|small|medium)\.en"
_ISO_CODES = {"jw": "jv"}


@dataclass(frozen=True)
class Checkpoint:
    """A multilingual Whisper in transformers' format."""

    source: Pretrained

    @classmethod
    def named(cls, name: str) -> Checkpoint | None:
        """Return the checkpoint of a size, a folder or a repository; None for any other name."""
        size = re.sub(r"^(openai/)?whisper-", "", name.strip().lower())
        if size in _REVISIONS:
            return cls(Pretrained(f"openai/whisper-{size}", _REVISIONS[size], _FILES))
        if re.fullmatch(_OTHER_SIZES, size):
            name = f"openai/whisper-{size}"
        source = Pretrained.named(name, _FILES)
        return cls(source) if source else None

    @cached_property
    def sizes(self) -> dict[str, Any]:
        sizes = self._read("config.json")
        if sizes.get("model_type") != "whisper":
            raise UsageError(f"{self.source.name} is not a Whisper model in transformers' format.")
        return sizes

    @cached_property
    def language_tokens(self) -> dict[str, int]:
        """The vocabulary's token for each ISO code."""
        tokens = self.sizes and self._read("generation_config.json").get("lang_to_id")
        if not tokens:
            raise UsageError(
                f"{self.source.name} names no languages: it is for English only. "
                "Choose a multilingual Whisper, such as small."
            )
        return {_ISO_CODES.get(name[2:-2], name[2:-2]): token for name, token in tokens.items()}

    @property
    def width(self) -> int:
        return int(self.sizes["d_model"])

    @property
    def cpu_seconds_per_hour(self) -> float:
        """A rough cost of encoding."""
        return float(1.2e-5 * self.width**2 * self.sizes["encoder_layers"])

    @property
    def memory(self) -> int:
        """Rough bytes for a worker: its libraries, audio and a scout, then these weights."""
        layers = self.sizes["encoder_layers"] + self.sizes["decoder_layers"]
        return int(1.6 * 2**30 + 30 * self.width**2 * layers)

    @property
    def weights_file(self) -> Path:
        return self.source.path("model.safetensors")

    def _read(self, file: str) -> dict[str, Any]:
        path = self.source.path(file)
        try:
            return dict(json.loads(path.read_bytes()))
        except (TypeError, ValueError) as error:
            raise UsageError(f"{path} is damaged ({error}). Fetch or copy it again.") from None
