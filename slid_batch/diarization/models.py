"""Which embedder made a vector. Light enough for a client that only plans the work."""

import hashlib
from functools import cache
from pathlib import Path

from slid_batch.pretrained import Pretrained

LSTM_WEIGHTS = Path(__file__).with_name("weights") / "lstm.onnx"
TDNN_WEIGHTS = LSTM_WEIGHTS.with_name("tdnn.safetensors")

SAME_VOICE = 0.72
"""Two of the default embedder's voices with a higher cosine are taken for one person."""


def embedder_version(source: Pretrained | None = None) -> str:
    """Vectors can be compared only if this is the same for both."""
    return source.version if source else _default_version()


@cache
def _default_version() -> str:
    digest = hashlib.sha256(LSTM_WEIGHTS.read_bytes() + TDNN_WEIGHTS.read_bytes())
    return f"builtin@{digest.hexdigest()[:16]}"
