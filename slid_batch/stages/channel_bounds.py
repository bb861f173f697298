"""Bounds on the number of speakers, for a recording whose channels are diarized one by one."""

from collections.abc import Callable, Mapping

from slid_batch.diarization.result import Diarization
from slid_batch.speech.runs import length_of


def diarize_channels(
    methods: Mapping[int | None, Callable[..., Diarization]], *, fewest: int, most: int | None
) -> dict[int | None, Diarization]:
    """Return the channels that have turns. A channel with speech keeps a speaker in any case."""
    bounds = {"fewest": fewest, "most": most} if len(methods) == 1 else {}
    found = {key: own for key, run in methods.items() if (own := run(**bounds)).speaker_count}
    if bounds or not found:
        return found
    counts = {key: own.speaker_count for key, own in found.items()}
    seconds = {key: length_of(own.ranges) for key, own in found.items()}
    while sum(counts.values()) < fewest:
        counts[max(counts, key=lambda key: seconds[key] / counts[key])] += 1
    while most and sum(counts.values()) > max(most, len(counts)):
        crowded = (key for key in counts if counts[key] > 1)
        counts[min(crowded, key=lambda key: seconds[key] / counts[key])] -= 1
    return {
        key: own if (n := counts[key]) == own.speaker_count else methods[key](fewest=n, most=n)
        for key, own in found.items()
    }
