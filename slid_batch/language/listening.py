"""Following the language through any length of speech, at a cost far below hearing all of it.

A cheap model, the scout, samples short windows and finds where the language seems to change. An
accurate one, the judge, then names each of the scout's languages from a few long passages, and
hears the windows of which the scout was least sure.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.language.ear import Ear
from slid_batch.language.opinions import Opinion, opinion_on, reconcile
from slid_batch.language.survey import Survey
from slid_batch.language.timeline import HOLD, Labels, changes_in
from slid_batch.speech.tape import Pauses

# Speech this brief is taken as one language, and longer speech if there is no break in it.
_ONE_TURN_SECONDS, _UNBROKEN_SECONDS, _BREAK = 6, 10, SAMPLE_RATE
_NEARBY_WINDOWS, _REVIEWED_SECONDS = 6, 30
_MANY_CHANGES, _WINDOWS_PER_TURN = 16, 5


class Passage(NamedTuple):
    """A stretch in one language, with a probability for each language of the judge."""

    start: int
    end: int
    probabilities: Floats
    is_confirmed: bool
    """Whether it was heard by itself and sounded like that language. Most is inferred."""


def listen(
    tape: Samples, pauses: Pauses, *, judge: Ear, scout: Ear, is_one_voice: bool = False
) -> list[Passage]:
    """Return consecutive passages that cover `tape`, which holds only speech.

    One voice is taken to keep to one language, unless the judge's own passages prove otherwise.
    """
    longest_pause = pauses.lengths.max(initial=0)
    most_seconds = _ONE_TURN_SECONDS if longest_pause >= _BREAK else _UNBROKEN_SECONDS
    # The parties of a call lie a hold apart, however little they say.
    is_brief = longest_pause < HOLD and len(tape) <= most_seconds * SAMPLE_RATE
    if is_brief or is_one_voice:
        opinion = opinion_on(tape, judge)
        if not opinion.is_divided():
            return [Passage(0, len(tape), opinion.probabilities(judge), is_confirmed=is_brief)]
    survey = Survey(tape, pauses, scout)
    opinions: dict[int, Opinion] = {}
    known: list[int] = []
    names: dict[int, int] = {}  # The judge's language for each of the scout's, once it takes over.
    while True:
        labels = survey.labels(known)
        opinions |= _new_opinions(survey, labels, judge, opinions)
        current = {label: opinions[label] for label in np.unique(labels).tolist()}
        if scout is not judge and any(opinion.is_divided() for opinion in current.values()):
            # The scout takes two languages for one.
            return listen(tape, pauses, judge=judge, scout=judge)
        # The judge picks the oddest windows to hear, so one alone proves no new language.
        flukes = {
            label
            for label in current
            if names and label not in names.values() and np.count_nonzero(labels == label) == 1
        }
        standing = reconcile(current, flukes)
        language_of = {label: opinion.language for label, opinion in standing.items()}
        languages = np.array([language_of[label] for label in labels.tolist()])
        upheld = [label for label in current if current[label].language == language_of[label]]
        changes = changes_in(languages)
        # Where the language changes once, it may change back within a few words.
        is_first_change = bool(changes) and not known
        known = list(current) if changes else known
        if survey.hear_around(changes, reach=_NEARBY_WINDOWS) or is_first_change:
            continue
        # In a dialogue of two languages the scout has heard every window, and told them apart.
        is_dialogue = len(changes) > max(_MANY_CHANGES, len(labels) / _WINDOWS_PER_TURN)
        if survey.ear is judge or is_dialogue or len(tape) <= _REVIEWED_SECONDS * SAMPLE_RATE:
            verdicts = [standing[label].probabilities(judge) for label in labels[[0, *changes]]]
            return _passages(survey, labels, upheld, changes, verdicts)
        names = language_of
        by_length = sorted(current, key=lambda label: current[label].length)
        opinions = {names[label]: current[label] for label in by_length}
        known = list(opinions) if changes else []
        survey.hand_over(judge, labels, languages, upheld)


def _new_opinions(
    survey: Survey, labels: Labels, judge: Ear, earlier: dict[int, Opinion]
) -> dict[int, Opinion]:
    """Judge the speech of each label that is new, or has doubled or halved since it was judged."""
    opinions = {}
    for label in np.unique(labels).tolist():
        is_own = labels == label
        length = len(survey.tape_of(is_own))
        if label not in earlier or not 0.5 < length / earlier[label].length < 2:
            is_judged = is_own if is_own.all() else survey.best_examples(labels, label)
            opinions[label] = opinion_on(survey.tape_of(is_judged), judge)._replace(length=length)
    return opinions


def _passages(
    survey: Survey, labels: Labels, upheld: list[int], changes: list[int], verdicts: list[Floats]
) -> list[Passage]:
    """Return a passage for each window, or two where the language changes inside it."""
    places = survey.place_changes(changes, labels)
    is_confirmed = survey.bears_out(labels) & np.isin(labels, upheld)
    edges = np.union1d(survey.edges, np.array(places, np.int64))
    windows = np.searchsorted(survey.edges, edges[:-1], "right") - 1
    runs = np.searchsorted(places, edges[:-1], "right")
    # The part of a window that lies past a change is not what the window sounded like.
    is_confirmed = is_confirmed[windows] & (runs == np.searchsorted(changes, windows, "right"))
    return [
        Passage(start, end, verdicts[run], bool(confirmed))
        for (start, end), run, confirmed in zip(
            pairwise(edges.tolist()), runs, is_confirmed, strict=True
        )
    ]
