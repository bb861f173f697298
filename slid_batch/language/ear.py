"""A language model as the search for languages sees it."""

from collections.abc import Callable
from dataclasses import dataclass

from slid_batch.audio.samples import Floats


@dataclass(frozen=True)
class Ear:
    """A model. Its logits, divided by the temperature for their seconds, are calibrated."""

    languages: tuple[str, ...]
    logits: Callable[[Floats], Floats]
    temperature: Callable[[float], float] = lambda _: 1.0
