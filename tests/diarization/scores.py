"""The figures of docs/diarization.md.

python -m tests.diarization.scores CORPORA errors|kmeans|single|voices|cost|long [HOURS]
"""

import resource
import sys
import time
from functools import cache
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_curve

from slid_batch.diarization import merging, neural
from slid_batch.diarization.embedders import embed_voice, load_embedder
from slid_batch.diarization.kmeans import diarize_by_kmeans
from slid_batch.diarization.models import SAME_VOICE
from slid_batch.speech.segmenter import FRAME, WINDOW_FRAMES
from tests.benchmarks.timing import cpu_seconds, show
from tests.conversations import RATE, built_conversations, read, splice, unseen_speakers
from tests.diarization.references import (
    Loop,
    detect,
    error_rate,
    labelled_conversations,
    score,
    segmenter,
)

SHARED = ("conversations", "simulated-conversations")
SOURCES = ("speakers", "commonvoice", "voxlingua", "malayalam", "telephone")
BUILT = {
    "LibriSpeech": ("speakers", 16, {}),
    "LibriSpeech by telephone": ("speakers", 8, {"most": 4, "seed": 1, "telephone": True}),
    "Telephone prompts": ("telephone", 8, {"most": 4}),
    "Common Voice": ("commonvoice", 12, {"most": 6}),
    "VoxLingua107": ("voxlingua", 8, {"most": 4}),
}
THRESHOLDS, DRIFTS = (1.4, 1.6, 1.8, 2.0, 2.3), (0.1, 0.15, 0.25)


class Remembering:
    """An embedder that hears each sound once, however many settings are tried."""

    def __init__(self):
        self._embedder, self._known = load_embedder(), {}
        self.dimensions = self._embedder.dimensions

    def __call__(self, sound):
        if (key := hash(sound.tobytes())) not in self._known:
            self._known[key] = self._embedder(sound)
        return self._known[key]


def _scores_by_setting(conversation):
    """Return the defaults' score, and then one for each setting of the grid."""
    speech, embedder, known = detect(conversation.samples), Remembering(), {}

    def scored(**settings):
        found = neural.diarize(conversation.samples, speech, embedder, **settings)
        if (key := found.ranges.tobytes() + found.speakers.tobytes()) not in known:
            known[key] = score(conversation, found)
        return known[key]

    rows = [scored()]
    for threshold, drift in product(THRESHOLDS, DRIFTS):
        with patch.object(merging, "_DRIFT", drift):
            rows.append(scored(threshold=threshold))
    return rows


def errors(corpora):
    """Cross-validated: each recording is scored with the setting that is best on all the others."""
    sets = {name: labelled_conversations(corpora / name) for name in SHARED}
    for name, (source, count, conditions) in BUILT.items():
        sets[name] = built_conversations(corpora, source, count, **conditions)
    scores = {name: np.stack([_scores_by_setting(c) for c in sets[name]], 1) for name in sets}
    show("Set", "Error", "Missed", "Added", "Confused", "Exact count", "Cross-validated", "Exact")
    for name, own in scores.items():
        elsewhere = sum(error_rate(other[1:]) for other in scores.values() if other is not own)
        held_out = [
            own[1 + np.argmin(elsewhere + error_rate(np.delete(own[1:], index, 1))), index]
            for index in range(own.shape[1])
        ]
        parts = own[0].sum(axis=0)
        shares = (f"{seconds / parts[3]:.1%}" for seconds in (parts[:3].sum(), *parts[:3]))
        exact = (f"{sum(r[4] for r in rows):.0f}/{len(rows)}" for rows in (own[0], held_out))
        show(name, *shares, next(exact), f"{error_rate(held_out):.1%}", next(exact))


def kmeans(corpora):
    sets = [list(labelled_conversations(corpora / name)) for name in SHARED]
    show("Options", "Count given", *SHARED)
    for options, is_told in product(({}, {"spherical": True}, {"deltas": True}), (False, True)):

        def scored(conversation, options=options, is_told=is_told):
            count = len({speaker for *_, speaker in conversation.turns})
            bounds = {"fewest": count, "most": count} if is_told else {}
            return score(conversation, diarize_by_kmeans(conversation.samples, **options, **bounds))

        show(options, is_told, *(f"{error_rate([scored(c) for c in one]):.1%}" for one in sets))


@cache
def _clips(corpora, source):
    speakers = unseen_speakers(corpora, source).items()
    return [(name, read(path)) for name, paths in speakers for path in paths[:10]]


def single(corpora):
    embedder = load_embedder()
    show("Source", "Clips with one speaker")
    for source in SOURCES:
        clips = [samples for _, samples in _clips(corpora, source)]
        ones = sum(neural.diarize(s, detect(s), embedder).speaker_count == 1 for s in clips)
        show(source, f"{ones}/{len(clips)}")


def voices(corpora):
    embedder = load_embedder()
    show("Source", "Equal error rate", "At cosine", "Same voice missed", "Other voice accepted")
    for source in SOURCES:
        names, clips = zip(*_clips(corpora, source), strict=True)
        vectors = np.stack([embed_voice(samples, embedder) for samples in clips])
        pairs = np.triu_indices(len(names), 1)
        cosines, is_same = (vectors @ vectors.T)[pairs], np.equal.outer(names, names)[pairs]
        accepted, found, thresholds = roc_curve(is_same, cosines, drop_intermediate=False)
        equal = np.abs(1 - found - accepted).argmin()
        wrong = (np.mean(cosines[is_same] <= SAME_VOICE), np.mean(cosines[~is_same] > SAME_VOICE))
        show(
            source,
            f"{accepted[equal]:.1%}",
            f"{thresholds[equal]:.2f}",
            *map("{:.1%}".format, wrong),
        )


def _plain_pass(samples):
    length = WINDOW_FRAMES * FRAME
    for start in range(0, len(samples), length):
        list(segmenter()(samples[start : start + length]))


def cost(corpora):
    embedder, seconds, hours = load_embedder(), 0, 0
    _plain_pass(np.zeros(RATE, np.float32))
    for conversation in list(labelled_conversations(corpora / SHARED[1]))[::2]:
        samples, started = conversation.samples, time.process_time()
        speech = detect(samples)
        seconds += np.array(
            [
                time.process_time() - started,
                cpu_seconds(neural.diarize, samples, speech, embedder),
                cpu_seconds(diarize_by_kmeans, samples),
                cpu_seconds(_plain_pass, samples),
            ]
        )
        hours += len(samples) / RATE / 3600
    show("CPU-s per hour: speech detection", "Neural, after it", "k-means", "Plain segmentation")
    show(*(seconds / hours).round(1))


def long(corpora, hours=4):
    conversation = splice(
        dict(list(unseen_speakers(corpora, "speakers").items())[:8]), 0, seconds=400
    )
    loop = Loop(conversation, round(float(hours) * 3600 * RATE / len(conversation.samples)))
    speech, started = loop.speech(), time.process_time()
    found = neural.diarize(loop, speech, load_embedder())
    seconds, peak = (
        time.process_time() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    show("CPU-s", "Peak MB", "Speakers of 8", "Right turns in the worst repeat")
    show(round(seconds), peak // 1000, found.speaker_count, f"{loop.accuracies(found).min():.1%}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (errors, kmeans, single, voices, cost, long)}
    tables[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
