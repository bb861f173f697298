"""Labels of one language that OUT's model tells apart, such as de-AT and de-CH."""

from collections import Counter
from typing import Any

import pyarrow.compute as pc

from slid_batch.corpus.labels import spoken_key
from slid_batch.corpus.recordings import map_distinct
from slid_batch.engine.store import Store
from slid_batch.stages.identify import IdentifyStage


class Dialects:
    """Anywhere else, two such labels are spellings of one language."""

    def __init__(self, store: Store) -> None:
        parts = store.parts(IdentifyStage.name)
        known = sorted({label for part in parts for label in part.identity["languages"]})
        counts = Counter(map(spoken_key, known))
        self._labels = {_folded(label): label for label in known if counts[spoken_key(label)] > 1}

    @property
    def labels(self) -> list[str]:
        return list(self._labels.values())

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

    def agree(self, found: Any, *, label: Any, language: Any) -> Any:
        """As `is_meant`, for columns of answers and of what was declared."""
        by_dialect = pc.equal(map_distinct(self.key, found), map_distinct(self.named, label))
        by_language = pc.equal(map_distinct(spoken_key, found), map_distinct(spoken_key, language))
        return pc.coalesce(by_dialect, by_language)


def _folded(label: str) -> str:
    return label.casefold().replace("_", "-")
