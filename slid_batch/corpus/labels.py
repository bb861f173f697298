"""Labels as people type them, and as the tables store them."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

import langcodes
from language_data import names
from language_data.util import data_filename

_HIVE_NULL = "__hive_default_partition__"
_BLANKS = {"", "-", "?", "n/a", "#n/a", "none", "null", "unknown", "unspecified"}
_NO_LANGUAGE = _BLANKS | {"und", "unlabelled", "unlabeled", "undetermined", _HIVE_NULL}
_NO_PERSON = _BLANKS | {"na", "nan"}  # As languages, these two are Nauru and Min Nan.
_GENDERS = {
    **dict.fromkeys(("m", "male", "man", "men", "masculine", "male_masculine"), "male"),
    **dict.fromkeys(("f", "female", "woman", "women", "feminine", "female_feminine"), "female"),
    **dict.fromkeys((*_NO_PERSON, "u", "do_not_wish_to_say")),
}
# langcodes follows CLDR, which folds these ISO 639-1 codes into others.
_OWN_CODES = {"tl": "tl", "tgl": "tl", "tw": "tw", "twi": "tw", "sh": "sh", "hbs": "sh"}
# Written standards that no ear tells from the language that they are a form of.
_SPOKEN_AS = {"nb": "no", "fil": "tl"}
_QUALIFIER = re.compile(r"(\(.*\)|[\s_-][a-z]{2})$")
_SHORTEST_QUALIFIED_NAME = 4


@lru_cache(maxsize=4096)
def standard_code(typed: str) -> str | None:
    """Return the shortest ISO 639 code for a name or tag in any letter case, if it has one."""
    text = typed.strip().lower()
    is_tag = re.fullmatch(r"[a-z]{2,3}([-_][a-z0-9]{2,8})*", text) and langcodes.tag_is_valid(text)
    code = text if is_tag else _code_for_name(text)
    if code is None:
        return None
    first = re.split("[-_]", code)[0]
    return _OWN_CODES.get(first) or langcodes.Language.get(code).prefer_macrolanguage().language


def language_code(typed: str | None) -> str | None:
    """Return the ISO 639-1 code where there is one, else the text as typed."""
    if typed is None or typed.strip().lower() in _NO_LANGUAGE:
        return None
    code = standard_code(typed)
    return code if code and len(code) == 2 else typed.strip()


def language_key(language: str) -> str:
    """Return what all spellings of one language share, with or without a two-letter code."""
    return standard_code(language) or language.casefold()


def spoken_key(language: str) -> str:
    """Return what a declared language and a model's name for it share."""
    key = language_key(language)
    return _SPOKEN_AS.get(key, key)


def folded(name: str) -> str:
    """Return one spelling for all, so that Anna and anna are one speaker."""
    return unicodedata.normalize("NFC", name).casefold()


def label_key(label: str) -> str:
    """Return what all spellings of one label share, such as de-CH and de_ch."""
    return folded(label).replace("_", "-")


def language_name(language: str) -> str:
    """Return the English name for a code, and any other text as it is."""
    is_code = re.fullmatch("[a-z]{2,3}", language) and langcodes.tag_is_valid(language)
    return (
        langcodes.Language.get(language, normalize=False).language_name() if is_code else language
    )


def gender_name(typed: str | None) -> str | None:
    text = (typed or "").strip().lower()
    return _GENDERS.get(text, text)


def speaker_name(typed: str | None) -> str | None:
    text = (typed or "").strip()
    return None if text.lower() in _NO_PERSON else text


def _code_for_name(name: str) -> str | None:
    """Look up a whole name, in English first; failing that, without its region or brackets.

    `langcodes.find` also takes parts of names, so that "Irish English" would be Irish.
    """
    for text in (name, _QUALIFIER.sub("", name)):
        key = names.normalize_name(" ".join(re.findall(r"[^\s_(),-]+", text)))
        for trie in _name_tries():
            if key in trie and (text == name or len(key) >= _SHORTEST_QUALIFIED_NAME):
                return str(names.get_trie_value(trie, key))
    return None


@cache
def _name_tries() -> list[Any]:
    files = (
        data_filename(f"trie/{language}/name_to_language.marisa") for language in ("en", "und")
    )
    return [names.load_trie(file) for file in files]
