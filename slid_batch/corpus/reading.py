"""From what the user names as CORPUS to its recordings."""

import re
from collections import defaultdict

from slid_batch.audio.formats import EXTENSIONS
from slid_batch.corpus import manifest
from slid_batch.corpus.folder import local_info, read_folder
from slid_batch.corpus.labels import language_key
from slid_batch.corpus.layout import Layout
from slid_batch.corpus.recordings import Corpus, Recording, extension_of, tabulate
from slid_batch.errors import UsageError
from slid_batch.storage import Location


def read_corpus(location: Location, *, layout: str, out: Location) -> Corpus:
    """Read a folder, a manifest or one audio file. `layout` applies to a folder only."""
    corpus = _read(location, layout, out)
    _check_spellings(corpus)
    return corpus


def _check_spellings(corpus: Corpus) -> None:
    """Languages without a two-letter code are stored as typed, so one may have several names."""
    spellings = defaultdict(list)
    for language in corpus.recordings["language"].unique().drop_null().to_pylist():
        is_number = re.fullmatch(r"-?[0-9]{1,18}", language)
        spellings[int(language) if is_number else language_key(language)].append(language)
    for key, names in spellings.items():
        listed = " and ".join(map(repr, names))
        if len(names) > 1 and isinstance(key, int):
            raise UsageError(
                f"Parquet readers would take the languages {listed} for one number. Rename one."
            )
        if len(names) > 1:
            corpus.warnings.append(f"{listed} count as different languages; spell them alike")


def _read(location: Location, layout: str, out: Location) -> Corpus:
    pattern = Layout(layout) if layout else None
    try:
        info = location.fs.info(location.path)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{location} does not exist. Check the path, and its mount.") from None
    if info["type"] == "directory":
        if str(location) == str(out):
            raise UsageError(f"{out} is the corpus, which is only read. Choose another OUT.")
        return read_folder(location, layout=pattern, skip=out)
    if pattern:
        raise UsageError(f"a layout labels a folder, and {location} is a file. Pass --layout ''.")
    if extension_of(location.name) in manifest.EXTENSIONS:
        return manifest.read_manifest(location)
    if extension_of(location.name) not in {"", *EXTENSIONS}:
        raise UsageError(f"{location} is not named as audio, nor as a .csv or .tsv manifest.")
    info = local_info(location.path) if location.is_local else info
    recording = Recording(location.name, location.name, location, info, {})
    return Corpus(location, tabulate(location, [recording]))
