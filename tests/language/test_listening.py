"""The search for changes of language, on tapes whose samples spell out their language."""

from itertools import groupby, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slid_batch.language.ear import Ear
from slid_batch.language.listening import listen
from slid_batch.language.timeline import HOLD, cut_at_pauses, smooth
from slid_batch.language.verdict import Choice
from slid_batch.language.whisper_ears import with_second_opinion
from slid_batch.speech.tape import Pauses

RATE, LANGUAGES = 16_000, ("de", "en", "es", "gl")
NO_PAUSES = Pauses(np.empty(0, int), np.empty(0, int))


def ear(heard=None, hears_as=(0, 1, 2, 3)):
    def logits(samples):
        if heard is not None:
            heard.append(len(samples) / RATE)
        spoken = np.take(hears_as, samples[::160].astype(int))
        return (12 * np.bincount(spoken, minlength=4) / len(spoken)).astype(np.float32)

    return Ear(LANGUAGES, logits)


def tape_of(*stretches):
    return np.concatenate([np.full(round(s * RATE), language, "f4") for language, s in stretches])


def told(passages):
    runs = groupby(passages, lambda passage: int(passage.probabilities.argmax()))
    runs = [(language, list(run)) for language, run in runs]
    return [(language, run[0].start / RATE, run[-1].end / RATE) for language, run in runs]


@given(st.floats(0, 200), st.floats(15, 30))
def test_a_passage_is_found_wherever_it_is(start, seconds):
    start = start if start > 6 else 0
    tape = tape_of((0, start), (1, seconds), (0, 210 - start))
    passages = listen(tape, NO_PAUSES, judge=ear(), scout=ear())
    [(_, first, last)] = (passage for passage in told(passages) if passage[0] == 1)
    assert (first, last) == pytest.approx((start, start + seconds), abs=1.5)
    assert [p.start for p in passages] + [len(tape)] == [0] + [p.end for p in passages]


def test_two_parties_who_say_little_keep_their_own_languages():
    between = Pauses(np.array([2 * RATE]), np.array([HOLD]))
    passages = listen(tape_of((0, 2), (1, 2.5)), between, judge=ear(), scout=ear())
    assert told(passages) == [(0, 0, 2), (1, 2, 4.5)]


def test_one_language_is_mostly_left_unheard():
    judged, scouted = [], []
    passages = listen(tape_of((2, 600)), NO_PAUSES, judge=ear(judged), scout=ear(scouted))
    assert told(passages) == [(2, 0, 600)]
    assert sum(judged) <= 40
    assert sum(scouted) <= 210


def test_the_judge_overrules_a_change_that_only_the_scout_hears():
    judge = ear(hears_as=(0, 1, 2, 2))
    passages = listen(tape_of((2, 60), (3, 20), (2, 60)), NO_PAUSES, judge=judge, scout=ear())
    assert told(passages) == [(2, 0, 140)]


def test_the_judge_parts_languages_that_the_scout_cannot():
    scout = ear(hears_as=(0, 1, 2, 2))
    passages = listen(tape_of((2, 40), (3, 40)), NO_PAUSES, judge=ear(), scout=scout)
    assert [passage[0] for passage in told(passages)] == [2, 3]


def speaking(*rows):
    """An ear with a row of logits for each kind of sample."""
    return Ear(LANGUAGES, lambda samples: np.float32(rows)[samples[::160].astype(int)].mean(axis=0))


@pytest.mark.parametrize("start", [40, 44, 48])
def test_the_judge_finds_a_passage_that_only_puzzles_the_scout(start):
    scout = speaking([6, 0, 0, 0], [0.5, 0, 0, 0])
    tape = tape_of((0, start), (1, 20), (0, 140))
    [_, passage, _] = told(listen(tape, NO_PAUSES, judge=ear(), scout=scout))
    assert passage == pytest.approx((1, start, start + 20), abs=1.5)


def test_the_scouts_weak_guess_does_not_ride_on_a_true_passage():
    scout, judge = speaking([6, 0, 0, 0], [0, 6, 0, 0], [0, 1.9, 0, 0]), ear(hears_as=(0, 1, 0))
    tape = tape_of((0, 12), (2, 4), (0, 64), (1, 20), (0, 100))
    assert [p[0] for p in told(listen(tape, NO_PAUSES, judge=judge, scout=scout))] == [0, 1, 0]


def test_one_odd_window_is_no_new_language():
    scout, tape = speaking([6, 0, 0, 0], [0.5, 0, 0, 0]), tape_of((0, 24), (1, 4), (0, 100))
    assert told(listen(tape, NO_PAUSES, judge=ear(), scout=scout)) == [(0, 0, 128)]


@pytest.mark.parametrize(("main_lead", "languages"), [(6, [0, 1, 0]), (2, [0])])
def test_a_long_passage_needs_less_proof_unless_the_languages_sound_alike(main_lead, languages):
    judge = speaking([main_lead, 0, -9, -9], [0, 3, -9, -9])
    passages = listen(tape_of((0, 80), (1, 20), (0, 80)), NO_PAUSES, judge=judge, scout=ear())
    assert [passage[0] for passage in told(passages)] == languages


def test_quick_turns_are_followed_once_a_change_is_found():
    lengths = np.random.default_rng(0).uniform(3.5, 6, 40)
    ends = np.cumsum([round(seconds * RATE) for seconds in lengths])
    tape = tape_of(*((turn % 2, seconds) for turn, seconds in enumerate(lengths)))
    passages = listen(tape, Pauses(ends[:-1], np.full(39, RATE // 2)), judge=ear(), scout=ear())
    answer = tape_of(*((language, end - start) for language, start, end in told(passages)))
    assert np.mean(answer == tape) > 0.95


@given(st.integers(1, 60 * RATE), st.sets(st.integers(1, 60 * RATE), max_size=40))
def test_windows_cover_the_tape_and_are_of_a_useful_length(length, places):
    pauses = Pauses(np.array(sorted(places), int), np.arange(len(places)) % 7)
    edges = cut_at_pauses(0, length, pauses, seconds=4)
    assert (edges[0], edges[-1]) == (0, length)
    assert all(min(2.4 * RATE, length) <= step <= 5.6 * RATE for step in np.diff(edges))


@pytest.mark.parametrize("seed", range(20))
def test_smoothing_finds_the_best_path(seed):
    evidence = np.random.default_rng(seed).uniform(-5, 0, (6, 3))

    def worth(path):
        costs = [0.75 if new == 1 else 2.5 for old, new in pairwise(path) if old != new]
        return evidence[range(6), path].sum() - sum(costs)

    best = max(map(worth, product(range(3), repeat=6)))
    assert worth(tuple(smooth(evidence, known=[1]))) == pytest.approx(best)


def test_another_language_is_unknown_not_the_nearest_allowed():
    choice = Choice(LANGUAGES, ("de", "es"), 0.7)
    verdict = choice.decide([np.array([0.001, 0.009, 0.04, 0.95])])
    assert verdict.language is None
    assert [candidate["language"] for candidate in verdict.candidates] == ["es", "de"]
    assert choice.decide([np.array([0.01, 0.04, 0.6, 0.35])]).language == "es"


def test_the_main_language_of_a_mixed_recording_has_its_share_as_confidence():
    verdict = Choice(LANGUAGES, LANGUAGES, 0.7).decide(np.eye(4)[:2], [2, 3])
    assert verdict[:2] == ("en", pytest.approx(0.6))


@pytest.mark.parametrize(("lead", "winner", "asked"), [(0.5, 1, 1), (2.0, 0, 1), (3.0, 0, 0)])
def test_the_scout_decides_only_what_the_judge_is_torn_about(lead, winner, asked):
    heard = []
    judge = Ear(LANGUAGES, lambda _: np.array([lead, 0, -9, -9], np.float32))
    scout = Ear(LANGUAGES, lambda _: heard.append(1) or np.array([0, 4, -9, -9], np.float32))
    assert with_second_opinion(judge, scout).logits(tape_of((0, 1))).argmax() == winner
    assert len(heard) == asked


def test_a_hold_is_always_the_edge_of_a_window_and_takes_the_change():
    pauses = Pauses(np.array([round(30.7 * RATE)]), np.array([HOLD]))
    passages = listen(tape_of((0, 30.7), (1, 29)), pauses, judge=ear(), scout=ear())
    assert told(passages) == [(0, 0, 30.7), (1, 30.7, 59.7)]


def test_only_what_was_heard_is_confirmed():
    scouted = []
    passages = listen(tape_of((2, 600)), NO_PAUSES, judge=ear(), scout=ear(scouted))
    assert sum(p.end - p.start for p in passages if p.is_confirmed) / RATE == sum(scouted)


def test_a_window_that_the_judge_overruled_confirms_nothing():
    judge, scout = speaking([6, 0, 0, 0], [0, 1, 0, 0]), speaking([6, 0, 0, 0], [0, 6, 0, 0])
    passages = listen(tape_of((0, 12), (1, 4), (0, 12)), NO_PAUSES, judge=judge, scout=scout)
    assert told(passages) == [(0, 0, 28)]
    assert [p.start / RATE for p in passages if not p.is_confirmed] == [12]


def test_a_language_is_not_judged_by_unheard_windows_in_another():
    """The first survey hears every third window, and those all happen to be in one language."""
    first = [(language, 4) for _ in range(12) for language in (0, 1, 1)]
    tape = tape_of(*first, *[(turn % 2, 4) for turn in range(12)])
    passages = listen(tape, NO_PAUSES, judge=speaking([4.5, 0, 0, 0], [0, 4.5, 0, 0]), scout=ear())
    answer = tape_of(*((language, end - start) for language, start, end in told(passages)))
    assert np.mean(answer == tape) > 0.95


def test_windows_that_hold_both_languages_do_not_make_them_one():
    """The third kind of speech is a mixture, which the scout takes for either language."""
    scout = speaking([6, 0, 0, 0], [0, 6, 0, 0], [2.5, 0, -9, -9], [0, 2.5, -9, -9])
    judge = speaking([3.3, 0, -9, -9], [0, 3.3, -9, -9], [0, 0, -9, -9], [0, 0, -9, -9])
    kinds = [0, 2, 0, 2, 0, 1, 3, 1, 3, 1] * 12
    passages = listen(tape_of(*((kind, 4) for kind in kinds)), NO_PAUSES, judge=judge, scout=scout)
    answer = tape_of(*((language, end - start) for language, start, end in told(passages)))
    assert np.mean(answer == tape_of(*((kind % 2, 4) for kind in kinds))) > 0.95
