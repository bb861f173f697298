"""`slid sample`: write the bundled corpus."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from slid_batch.errors import UsageError
from slid_batch.storage import Location, PathOrUrl, naming_faults


def sample(directory: PathOrUrl) -> str:
    """Write the bundled corpus into `directory`, and return the path of its manifest.

    Files that are already there are left untouched, so a job's rerun finds nothing changed.
    If one has other content, nothing is written.
    """
    folder = Location.parse(directory)
    with naming_faults("write the sample into", folder):
        missing = [
            (file, content)
            for file, content in _copies(files("slid_batch") / "sample_corpus", folder)
            if _is_missing(file, content)
        ]
        for file, content in missing:
            file.write_bytes(content)
    return str(folder / "manifest.csv")


def _copies(source: Traversable, folder: Location) -> Iterator[tuple[Location, bytes]]:
    if folder.fs.isfile(folder.path):
        raise UsageError(f"{folder} is a file, not a folder. Choose a new or empty folder.")
    for entry in source.iterdir():
        if entry.is_dir():
            yield from _copies(entry, folder / entry.name)
        else:
            yield folder / entry.name, entry.read_bytes()


def _is_missing(file: Location, content: bytes) -> bool:
    if not file.exists():
        return True
    if file.fs.isdir(file.path) or file.read_bytes() != content:
        raise UsageError(
            f"{file} exists and differs from the sample's. Move it, or choose another folder."
        )
    return False
