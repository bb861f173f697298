"""The default method: the segmenter's voices, joined across windows by their embeddings."""

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.diarization.embedders import Embedder, embed_ranges
from slid_batch.diarization.evidence import Evidence
from slid_batch.diarization.merging import merge
from slid_batch.diarization.pieces import SHORTEST_FRAMES, cut_pieces
from slid_batch.diarization.resegmentation import follow_tracks, reassign
from slid_batch.diarization.result import LEAST_SPEECH, Diarization
from slid_batch.diarization.vectors import Labels, unit
from slid_batch.speech.detection import Speech
from slid_batch.speech.runs import length_of
from slid_batch.speech.segmenter import FRAME, FRAME_SECONDS

_THRESHOLD = 1.8
_CAUTION = (0.75, 1.0)
_LONGEST_PAUSE = 3 * SAMPLE_RATE // 4
_POWER = 0.55


def diarize(
    samples: Samples,
    speech: Speech,
    embedder: Embedder,
    *,
    fewest: int = 1,
    most: int | None = None,
    threshold: float = _THRESHOLD,
) -> Diarization:
    """Find who speaks when in `speech`, which was detected in `samples`.

    There are fewer than `fewest` speakers only if there is too little speech to share out. Half a
    second of speech, or less, gives no turns.
    """
    if length_of(speech.ranges) <= LEAST_SPEECH:
        return Diarization.empty(np.empty((0, embedder.dimensions), np.float32))
    pieces = cut_pieces(speech, fewest=fewest)
    is_clear = (pieces.voices == 1) & (pieces.lengths >= SHORTEST_FRAMES)
    if is_clear.sum() < fewest:
        is_clear[np.argsort(-pieces.lengths, kind="stable")[:fewest]] = True
    embeddings = embed_ranges(samples, pieces.frames[is_clear] * FRAME, embedder).astype(float)
    weights = (pieces.lengths[is_clear] * FRAME_SECONDS) ** _POWER
    evidence = Evidence.of_pieces(embeddings, weights, pieces.tracks[is_clear])
    labels = _cluster(evidence, threshold, fewest, most)
    speakers = evidence.grouped(labels)

    ranked = follow_tracks(pieces.tracks, speakers)
    ranked[is_clear, 0] = labels
    piece, rank = np.nonzero(np.arange(ranked.shape[1]) < pieces.voices[:, None])
    return Diarization.joining(
        pieces.frames[piece] * FRAME,
        ranked[piece, rank],
        pause=_LONGEST_PAUSE,
        embeddings=unit(speakers.means),
    )


def _cluster(pieces: Evidence, threshold: float, fewest: int, most: int | None) -> Labels:
    """Merge cautiously at first, so that misplaced pieces can move before they join two voices."""
    labels = np.arange(len(pieces))
    for share in _CAUTION:
        bound = most if share == 1 else None
        groups = pieces.grouped(labels)
        labels = merge(groups, threshold=share * threshold, fewest=fewest, most=bound)[labels]
        labels = reassign(pieces, labels, fewest=fewest)
    return labels
