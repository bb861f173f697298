"""Which small parts to merge, so that many runs read as fast as one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from slid_batch.engine.parts import Part
from slid_batch.engine.stage import fingerprint_of

# A full part is still quick to rewrite when one of its recordings changes.
_FULL_BYTES, FULL_RECORDINGS = 48 * 2**20, 50_000
_SMALL_SHARE = 1 / 3
_MOST_SMALL_PARTS = 3


def merges(parts: Iterable[Part]) -> Iterator[tuple[Part, ...]]:
    """Yield groups that leave at most three small parts for each stage and its settings."""
    kinds = defaultdict(list)
    for part in sorted(parts, key=lambda part: part.name):
        if _fullness(part) < _SMALL_SHARE:
            kinds[part.stage, fingerprint_of(part.identity)].append(part)
    for small in kinds.values():
        if len(small) <= _MOST_SMALL_PARTS:
            continue
        largest = max(small, key=_fullness)
        # Leaving it until the others have grown makes a night's cost follow its own audio.
        if _fullness(largest) > 0.8 * sum(map(_fullness, small)):
            small.remove(largest)
        yield from (group for group in _fill(small) if len(group) > 1)


def _fill(parts: list[Part]) -> Iterator[tuple[Part, ...]]:
    start, total = 0, 0.0
    for index, part in enumerate(parts):
        if (total := total + _fullness(part)) > 1:
            yield tuple(parts[start:index])
            start, total = index, _fullness(part)
    yield tuple(parts[start:])


def _fullness(part: Part) -> float:
    return max(part.size / _FULL_BYTES, part.recordings / FULL_RECORDINGS)
