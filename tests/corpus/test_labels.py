import itertools
import string

import langcodes
import pytest

from slid_batch import UsageError
from slid_batch.corpus.labels import gender_name, language_code, speaker_name
from slid_batch.corpus.layout import Layout


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("de", ["German", "GERMAN", " de ", "DE", "deu", "ger", "de-CH", "de_AT", "Deutsch"]),
        ("zh", ["Mandarin", "cmn", "zh-CN", "Chinese", "mandarin_chinese"]),
        ("bn", ["Bangla", "Bengali"]),
        ("fa", ["Persian", "Farsi", "pes"]),
        ("en", ["English", "English (US)", "en-us", "English_UK"]),
        ("no", ["no", "Norwegian"]),
        ("tl", ["tl", "Tagalog", "tgl"]),
        ("he", ["iw", "Hebrew"]),
        (None, ["", "und", "Unknown", "N/A"]),
    ],
)
def test_languages_become_iso_639_1(code, spellings):
    assert {language_code(spelling) for spelling in spellings} == {code}


@pytest.mark.parametrize(
    "typed",
    ["Irish English", "Latin America", "French Creole", "Hindi-English", "English, Spanish"],
)
def test_a_name_that_only_begins_with_a_language_is_not_that_language(typed):
    assert language_code(typed) == typed


@pytest.mark.parametrize("typed", ["nan", "yue", "Cantonese", "Swiss German", "Germanic", "day 1"])
def test_a_language_without_such_a_code_stays_as_typed(typed):
    assert language_code(typed) == typed


def test_every_english_name_gives_what_its_code_gives():
    pairs = map("".join, itertools.product(string.ascii_lowercase, repeat=2))
    codes = set(filter(langcodes.tag_is_valid, pairs)) - {"bh", "oj"}  # Names of whole families.
    names = {code: langcodes.Language.get(code, normalize=False).display_name() for code in codes}
    assert {c: language_code(names[c]) for c in codes} == {c: language_code(c) for c in codes}


def test_unknown_people_are_null():
    genders = [gender_name(typed) for typed in ("F", "Male", "Unknown", "", "Other")]
    assert genders == ["female", "male", None, None, "other"]
    assert [speaker_name(typed) for typed in ("007", "Unknown", " ")] == ["007", None, None]


@pytest.mark.parametrize(
    ("pattern", "path", "labels", "complete"),
    [
        ("{language}/{gender}", "de/F/x/a.wav", {"language": "de", "gender": "F"}, True),
        ("{language}/{gender}", "de/a.wav", {"language": "de"}, False),
        ("*\\{Speaker}/", "2026/ann/a.wav", {"speaker": "ann"}, True),
        ("{language}/{speaker}_*.wav", "it/bo_1_2.WAV", {"language": "it", "speaker": "bo"}, True),
        ("calls/{language}", "books/de/a.wav", {}, False),
    ],
)
def test_layouts(pattern, path, labels, complete):
    assert Layout(pattern).labels(path) == (labels, complete)


@pytest.mark.parametrize("pattern", ["{lang}", "language/gender", "{speaker}/{speaker}"])
def test_a_bad_layout_is_refused(pattern):
    with pytest.raises(UsageError, match="must use"):
        Layout(pattern)
