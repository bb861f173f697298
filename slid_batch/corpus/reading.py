"""From what the user names as CORPUS to its recordings."""

import gc
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus import common_voice, folder, kaldi, lhotse, web
from slid_batch.corpus.delimited import read_delimited
from slid_batch.corpus.folder import Listing
from slid_batch.corpus.json_lines import read_entries, sheet_of
from slid_batch.corpus.labels import language_key
from slid_batch.corpus.layout import Layout
from slid_batch.corpus.manifest import NAMES, read_manifest
from slid_batch.corpus.parquet import read_parquet
from slid_batch.corpus.recordings import Corpus, as_utf8, extension_of
from slid_batch.corpus.sheets import PATH_NAMES, Sheet, as_text, column_name, columns_of
from slid_batch.corpus.times import seconds_in
from slid_batch.errors import UsageError
from slid_batch.storage import Location

_MEANINGFUL = tuple(chain.from_iterable(NAMES.values()))
_JSON = ("json", "jsonl", "ndjson")
_RECIPE_DEPTH = 4


def read_corpus(location: Location, *, layout: str, out: Location) -> Corpus:
    """Read a folder, a manifest or one audio file. `layout` applies to a folder only."""
    with _without_garbage_collection():
        corpus = _read(location, layout, out)
    pa.default_memory_pool().release_unused()
    _check_spellings(corpus)
    return corpus


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rows hold no reference cycles, and the collector's passes would double the time to read."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
        info = web.describe(location) if location.is_web else location.fs.info(location.path)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{location} does not exist. Check the path, and its mount.") from None
    if info.get("mimetype") == "text/html":
        raise UsageError(
            f"{location} is a web page, and a web server's folders cannot be listed. "
            "Give the URL of a manifest or of one audio file."
        )
    if info["type"] == "directory":
        if str(location) == str(out):
            raise UsageError(f"{out} is the corpus, which is only read. Choose another OUT.")
        return _read_folder(location, pattern, out)
    if pattern:
        raise UsageError(f"a layout labels a folder, and {location} is a file. Pass --layout ''.")
    if not extension_of(location.name) or folder.is_audio(location.name):
        own = folder.local_info(location.path) if location.is_local else folder.remote_info(info)
        return folder.read_files(location, location.parent, [location.name], {location.path: own})
    return _read_list(location)


def _read_list(file: Location) -> Corpus:
    root, kind = file.parent, extension_of(file.name.lower().removesuffix(".gz"))
    warnings: list[str] = []
    if file.name == kaldi.MARKER:
        sheet, bases = kaldi.read_kaldi(root, root.names(), warnings), _with_ancestors(root)
    elif kind in _JSON:
        sheet, bases = _read_json(file, warnings), _with_ancestors(root)
    elif kind in ("parquet", "pq"):
        sheet, bases = read_parquet(file), [root]
    elif kind in ("csv", "tsv", "txt"):
        sheet = read_delimited(file, _MEANINGFUL)
        is_common_voice = "client_id" in sheet.cells.column_names
        bases = [root, root / common_voice.CLIPS] if is_common_voice else [root]
    else:
        raise UsageError(
            f"{file} is not named as audio, nor as a .csv, .tsv, .jsonl or .parquet manifest."
        )
    return read_manifest(file, sheet, warnings, bases=bases, listing={}, crops=kind in _JSON)


def _read_json(file: Location, warnings: list[str]) -> Sheet:
    entries = read_entries(file)
    first = next(entries, None)
    if first is None:
        raise UsageError(f"{file} holds no JSON object. Give one a line.")
    if lhotse.kind_of(first[2]) and not any(column_name(key) in PATH_NAMES for key in first[2]):
        return sheet_of(lhotse.read_lhotse(file, chain([first], entries), warnings))
    sheet = sheet_of(chain([first], entries))
    if (durations := columns_of(sheet.cells).get("duration")) is None:
        return sheet
    # To NeMo, a duration of 0 is the rest of the file.
    is_open = pc.equal(seconds_in(durations), 0).fill_null(False)
    if not pc.any(is_open).as_py():
        return sheet
    return sheet.with_columns(duration=pc.if_else(is_open, None, as_text(durations)))


def _read_folder(root: Location, layout: Layout | None, out: Location) -> Corpus:
    listing = folder.list_files(root, skip=out)
    names = folder.names_in(root, listing)
    audio = list(filter(folder.is_audio, names))
    others = sorted(set(names).difference(audio)) if len(audio) < len(names) else []
    corpus = None if layout else _read_described(root, audio, others, listing)
    if corpus is None:
        return folder.read_files(root, root, audio, listing, layout)
    corpus.ignored_files = len(listing) - len(audio)
    paths = pc.binary_join_element_wise(
        as_utf8(str(root)), pa.array(map(as_utf8, audio), pa.string()), "/"
    )
    unlisted = paths.filter(pc.invert(pc.is_in(paths, corpus.recordings["path"])))
    if len(unlisted):
        corpus.warnings.append(
            f"{len(unlisted):,} of the audio files in {root} are not in the lists that were read "
            f"there, and were left out; one is {pc.min(unlisted).as_py()}"
        )
    return corpus


def _read_described(
    root: Location, audio: Sequence[str], others: Sequence[str], listing: Listing
) -> Corpus | None:
    """Read a folder that Kaldi, Lhotse or Common Voice describes, if it is one."""
    own = [name for name in others if "/" not in name]
    warnings: list[str] = []
    if kaldi.MARKER in own:
        sheet = kaldi.read_kaldi(root, own, warnings)
    elif manifests := lhotse.manifests_among(root, own):
        rows = (lhotse.read_lhotse(file, read_entries(file), warnings) for file in manifests)
        sheet = sheet_of(chain.from_iterable(rows))
    elif lists := common_voice.lists_among(audio, others):
        sheet = Sheet.joined([common_voice.read_list(root, name) for name in lists])
    else:
        return None
    return read_manifest(root, sheet, warnings, bases=_with_ancestors(root), listing=listing)


def _with_ancestors(root: Location) -> list[Location]:
    """A toolkit's relative paths start where its recipe ran, which is above its manifests."""
    bases = [root]
    if root.is_web:
        return bases
    while len(bases) <= _RECIPE_DEPTH and bases[-1].parent.path not in ("", bases[-1].path):
        bases.append(bases[-1].parent)
    return bases
