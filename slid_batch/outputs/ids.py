"""Ids that every format and file system takes."""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc

_LONGEST_SLUG = 48
_HASH_BYTES = 7


def safe_ids(names: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return for each name a readable part and a hash, in ASCII letters, digits, `_` and `-`.

    An id depends on its own name alone, so it stays as the corpus grows. The hash keeps apart
    names that differ only in case, punctuation or extension, and keeps one id from beginning
    another, which Kaldi's sort order relies on.
    """
    distinct = names.unique().drop_null()
    slugs = pc.utf8_normalize(distinct, "NFKD")
    for pattern, replacement in ((r"\.[A-Za-z]\w{1,4}$|\pM", ""), ("[^A-Za-z0-9-]+", "_")):
        slugs = pc.replace_substring_regex(slugs, pattern, replacement)
    slugs = pc.ascii_trim(pc.utf8_slice_codeunits(slugs, -_LONGEST_SLUG), "_-")
    hashes = [
        hashlib.blake2b(name.encode(), digest_size=_HASH_BYTES).hexdigest()
        for name in distinct.to_pylist()
    ]
    ids = pc.binary_join_element_wise(slugs.cast(pa.string()), pa.array(hashes, pa.string()), "-")
    return pc.ascii_ltrim(ids, "-").take(pc.index_in(names, distinct))


def language_folders(languages: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a folder name for each language: its code, `und` for none, or else a safe id."""
    languages = languages.fill_null("und")
    is_code = pc.match_substring_regex(languages, "^[a-z]{2,3}$")
    return pc.if_else(is_code, languages, safe_ids(languages))
