"""How a speaker's turns are sorted by the recording's language spans."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slid_batch.language.shares import Share, Spell, pooled, shares_of, worth_hearing
from slid_batch.speech.runs import bridge, length_of
from tests.conversations import RATE


def shares(turns, *spells):
    spells = [Spell(round(start * RATE), language, 0.9) for start, language in spells]
    found = shares_of("S1", (np.array(turns) * RATE).astype(np.int64), spells)
    return {share.language: (share.turns / RATE).tolist() for share in pooled(found)}


def test_a_brief_turn_joins_the_speakers_main_language():
    turns = [[0, 10], [15, 17]]
    assert shares(turns, (0, "de"), (11, "en")) == {"de": turns}


def test_a_switch_divides_a_turn_unless_it_is_near_the_edge():
    assert shares([[0, 10]], (0, "de"), (6, "en")) == {"de": [[0, 6]], "en": [[6, 10]]}
    turns = [[0, 10], [11, 20]]
    assert shares(turns, (0, "de"), (9.5, "en")) == {"de": turns[:1], "en": turns[1:]}


@given(
    st.sets(st.integers(0, 60), min_size=2),
    st.dictionaries(st.integers(0, 60), st.sampled_from(["de", "en", None]), min_size=1),
)
def test_the_shares_hold_every_turn_once(edges, spells):
    turns = np.array(sorted(edges)[: len(edges) // 2 * 2]).reshape(-1, 2)
    parts = np.concatenate(list(shares(turns, *sorted(spells.items())).values()))
    assert np.array_equal(bridge(parts, gap=0), turns)
    assert length_of(parts) == length_of(turns)


def test_only_a_switch_that_nothing_confirms_is_heard_again():
    turns = np.array([[0, 20], [30, 36], [40, 60], [70, 76]]) * RATE
    found = [(0, "de", True), (30, "en", False), (40, "de", True), (70, "en", True)]
    spells = [Spell(start * RATE, language, 0.9, is_sure) for start, language, is_sure in found]
    [doubted], settled = worth_hearing(shares_of("S1", turns, spells))
    assert (doubted.turns / RATE).tolist() == [[30, 36]]
    assert [(share.language, share.length / RATE) for share in settled] == [("de", 40), ("en", 6)]


@pytest.mark.parametrize("count", [20, 100, 1000])
def test_hearing_again_costs_a_small_part_of_a_long_recording(count):
    shares = [Share(f"S{i}", "de", 0.9, np.array([[0, 10 * RATE]]), 0) for i in range(count)]
    doubted, others = worth_hearing(shares)
    assert (len(doubted), len(others)) == (max(5, count // 10), count - len(doubted))
