"""Labels of one language that OUT's model tells apart, such as de-AT and de-CH."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import pyarrow.compute as pc

from slid_batch.corpus.labels import spoken_key
from slid_batch.corpus.recordings import map_distinct
from slid_batch.engine.parts import Part
from slid_batch.engine.store import Store
from slid_batch.stages.identify import IdentifyStage


class Dialects:
    """Anywhere else, two such labels are spellings of one language."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.known = {label for part in parts for label in part.identity["languages"]}
        counts = Counter(map(spoken_key, self.known))
        self._labels = {_folded(own): own for own in self.known if counts[spoken_key(own)] > 1}

    @classmethod
    def stored_in(cls, store: Store) -> Self:
        return cls(store.parts(IdentifyStage.name))

    def named(self, typed: str) -> str | None:
        """Return the model's label, if `typed` is one of its dialects."""
        return self._labels.get(_folded(typed))

    def key(self, typed: str) -> str:
        return self.named(typed) or spoken_key(typed)

    def is_meant(self, found: str, typed: str) -> bool:
        """A dialect's name means that dialect alone, and a language's name all its dialects."""
        if self.named(typed):
            return self.named(found) == self.named(typed)
        return spoken_key(found) == spoken_key(typed)

    def comparable(self, found: Any, *, label: Any, language: Any) -> tuple[Any, Any]:
        """Return keys for columns of answers and of what was declared, as fine as the latter."""
        dialect = map_distinct(self.named, label)
        finely, coarsely = (map_distinct(key, found) for key in (self.key, spoken_key))
        declared = pc.coalesce(dialect, map_distinct(spoken_key, language))
        return pc.if_else(dialect.is_valid(), finely, coarsely), declared


def _folded(label: str) -> str:
    return label.casefold().replace("_", "-")
