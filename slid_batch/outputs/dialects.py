"""Labels of one language that OUT's model tells apart, such as de-AT and de-CH."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import pyarrow.compute as pc

from slid_batch.corpus.labels import label_key, spoken_key
from slid_batch.corpus.recordings import map_distinct
from slid_batch.engine.parts import Part
from slid_batch.engine.store import Store
from slid_batch.stages.identify import IdentifyStage


class Dialects:
    """Anywhere else, two such labels are spellings of one language."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.known = {label for part in parts for label in part.identity["languages"]}
        # `known` lacks what `--languages` left out.
        cards = [part.identity["model"].get("card", {}) for part in parts]
        labels = self.known.union(*(card.get("labels", ()) for card in cards))
        counts = Counter(map(spoken_key, labels))
        self._labels = {label_key(own): own for own in labels if counts[spoken_key(own)] > 1}

    @classmethod
    def stored_in(cls, store: Store) -> Self:
        return cls(store.parts(IdentifyStage.name))

    def named(self, typed: str) -> str | None:
        """Return the model's label, if `typed` is one of its dialects."""
        return self._labels.get(label_key(typed))

    def key(self, typed: str) -> str:
        return self.named(typed) or spoken_key(typed)

    def is_meant(self, found: str, typed: str) -> bool:
        """A dialect's name means that dialect alone, and a language's name all its dialects."""
        if self.named(typed):
            return self.named(found) == self.named(typed)
        return spoken_key(found) == spoken_key(typed)

    def comparable(self, found: Any, *, label: Any, language: Any) -> tuple[Any, Any]:
        """Return keys for answers and what was declared. Any dialect matches its language."""
        dialect = map_distinct(self.named, label)
        finely, coarsely = (map_distinct(key, found) for key in (self.key, spoken_key))
        declared = pc.coalesce(dialect, map_distinct(spoken_key, language))
        is_coarse = pc.and_kleene(dialect.is_null(), pc.equal(coarsely, declared))
        return pc.if_else(is_coarse.fill_null(False), coarsely, finely), declared
