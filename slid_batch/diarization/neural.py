"""The default method: the segmenter's voices, joined across windows by their embeddings."""

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.diarization.embedders import Embedder, embed_ranges
from slid_batch.diarization.evidence import Evidence
from slid_batch.diarization.merging import merge
from slid_batch.diarization.pieces import SHORTEST_FRAMES, cut_pieces
from slid_batch.diarization.resegmentation import follow_tracks, reassign
from slid_batch.diarization.result import LEAST_SPEECH, Diarization
from slid_batch.diarization.vectors import unit
from slid_batch.speech.detection import Speech
from slid_batch.speech.runs import length_of
from slid_batch.speech.segmenter import FRAME, FRAME_SECONDS

THRESHOLD = 2.3
_LONGEST_PAUSE = SAMPLE_RATE
_POWER = 0.55
"""A piece's weight is its seconds to this power: its errors do not average out any faster."""


def diarize(
    samples: Samples,
    speech: Speech,
    embedder: Embedder,
    *,
    fewest: int = 1,
    most: int | None = None,
    threshold: float = THRESHOLD,
) -> Diarization:
    """Find who speaks when in `speech`, which was detected in `samples`.

    There are fewer than `fewest` speakers only if there is too little speech to share out. Half a
    second of speech, or less, gives no turns. A higher `threshold` gives fewer speakers.
    """
    if length_of(speech.ranges) <= LEAST_SPEECH:
        return Diarization.empty(np.empty((0, embedder.dimensions), np.float32))
    pieces = cut_pieces(speech, fewest=fewest)
    is_clear = (pieces.voices == 1) & (pieces.lengths >= SHORTEST_FRAMES)
    if is_clear.sum() < fewest:
        is_clear[np.argsort(-pieces.lengths, kind="stable")[:fewest]] = True
    embeddings = embed_ranges(samples, pieces.frames[is_clear] * FRAME, embedder).astype(float)
    weights = (pieces.lengths[is_clear] * FRAME_SECONDS) ** _POWER
    evidence = Evidence.of_pieces(
        embeddings, weights, pieces.tracks[is_clear], spread=embedder.spread
    )
    labels = merge(evidence, threshold=threshold, fewest=fewest, most=most)
    labels = reassign(evidence, labels, fewest=fewest)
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
