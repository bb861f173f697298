"""How often diarization is wrong: the parts of `diarization` that need no clock."""

from itertools import product
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_curve

from slid_batch.diarization import merging, neural
from slid_batch.diarization.embedders import Builtin, embed_voice
from slid_batch.diarization.kmeans import diarize_by_kmeans
from slid_batch.diarization.models import SAME_VOICE
from tests.benchmarks.timing import show
from tests.conversations import built_conversations, splice, unseen_speakers
from tests.diarization.references import detect, error_rate, labelled_conversations, score
from tests.helpers import CORPORA, read_audio

SHARED = ("conversations", "simulated-conversations")
SOURCES = ("speakers", "commonvoice", "voxlingua", "malayalam", "telephone")
BUILT = {
    "LibriSpeech": ("speakers", 16, {}),
    "LibriSpeech by telephone": ("speakers", 12, {"most": 4, "seed": 1, "telephone": True}),
    "LibriSpeech in a room": ("speakers", 8, {"most": 4, "seed": 2, "room": True, "noise_db": 20}),
    "Telephone prompts": ("telephone", 12, {"most": 4}),
    "Telephone prompts on a noisy line": (
        "telephone",
        12,
        {"most": 2, "seed": 3, "telephone": True, "noise_db": 20, "seconds": 120},
    ),
    "Common Voice": ("commonvoice", 12, {"most": 6}),
    "VoxLingua107": ("voxlingua", 12, {"most": 4}),
}
THRESHOLDS, DRIFTS = (1.8, 2.05, 2.3, 2.55, 2.8), (0.1, 0.15, 0.22)


class Remembering(Builtin):
    """Hears each sound once, however many settings are tried."""

    def __init__(self):
        super().__init__()
        self._known = {}

    def __call__(self, sound):
        if (key := hash(sound.tobytes())) not in self._known:
            self._known[key] = super().__call__(sound)
        return self._known[key]


def _scores_by_setting(conversation, embedder):
    """Return the defaults' score, and then one for each setting of the grid."""
    speech, known = detect(conversation.samples), {}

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


def errors():
    """Cross-validated: each recording is scored with the setting that is best on all the others."""
    embedder = Remembering()
    sets = {name: labelled_conversations(CORPORA / name) for name in SHARED}
    for name, (source, count, conditions) in BUILT.items():
        sets[name] = built_conversations(CORPORA, source, count, **conditions)
    scores = {
        name: np.stack([_scores_by_setting(one, embedder) for one in conversations], 1)
        for name, conversations in sets.items()
    }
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


def crowds():
    """Everything that a corpus's speakers say, once."""
    show("Source", "Minutes", "Speakers", "Found", "Error")
    for source in ("telephone", "speakers"):
        voices = unseen_speakers(CORPORA, source)
        talk = splice(voices, 3, seconds=1500)
        found = neural.diarize(talk.samples, detect(talk.samples), Builtin())
        error = f"{error_rate([score(talk, found)]):.1%}"
        show(source, round(talk.turns[-1][1] / 60), len(voices), found.speaker_count, error)


def kmeans():
    sets = [list(labelled_conversations(CORPORA / name)) for name in SHARED]
    show("Options", "Count given", *SHARED)
    for options, is_told in product(({}, {"spherical": True}, {"deltas": True}), (False, True)):

        def scored(conversation, options=options, is_told=is_told):
            count = len({speaker for *_, speaker in conversation.turns})
            bounds = {"fewest": count, "most": count} if is_told else {}
            return score(conversation, diarize_by_kmeans(conversation.samples, **options, **bounds))

        show(options, is_told, *(f"{error_rate([scored(c) for c in one]):.1%}" for one in sets))


def clips():
    """Clips of one speaker: whether diarization finds one, and how well their voices match."""
    embedder = Builtin()
    show("Source", "One speaker", "Equal error rate", "Same voice missed", "Other voice accepted")
    for source in SOURCES:
        speakers = unseen_speakers(CORPORA, source).items()
        named = [(name, read_audio(path)) for name, paths in speakers for path in paths[:10]]
        names, sounds = zip(*named, strict=True)
        ones = sum(neural.diarize(s, detect(s), embedder).speaker_count == 1 for s in sounds)
        vectors = np.stack([embed_voice(samples, embedder) for samples in sounds])
        pairs = np.triu_indices(len(names), 1)
        cosines, is_same = (vectors @ vectors.T)[pairs], np.equal.outer(names, names)[pairs]
        accepted, found, _ = roc_curve(is_same, cosines, drop_intermediate=False)
        equal = accepted[np.abs(1 - found - accepted).argmin()]
        wrong = (np.mean(cosines[is_same] <= SAME_VOICE), np.mean(cosines[~is_same] > SAME_VOICE))
        show(source, f"{ones}/{len(sounds)}", *map("{:.1%}".format, (equal, *wrong)))
