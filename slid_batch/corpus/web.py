"""Files on a web server, which can be asked for one by one but not listed."""

import posixpath
import re
from typing import Any
from urllib.parse import quote, urlsplit

from slid_batch.storage import Location


def describe(file: Location) -> dict[str, Any]:
    """Return fsspec's `info`. Raise FileNotFoundError only if the server says that it is gone.

    fsspec raises it for any fault, so that a server that is down would seem to have no files.
    """
    try:
        return dict(file.fs.info(file.path))
    except FileNotFoundError as error:
        cause = error.__cause__
        status = getattr(cause, "status", None)
        if cause is None or status in (404, 410):
            raise
        answer = f"the server answers {status}" if status else str(cause) or "no answer"
        raise OSError(f"{answer} for {file}") from None


def parse_url(url: str, corpus: Location) -> Location:
    """A URL on the corpus's own web server gets the corpus's credentials, and no other does."""
    if corpus.is_web and urlsplit(url)[:2] == urlsplit(corpus.path)[:2]:
        return Location(corpus.fs, url.rstrip("/"))
    return Location.parse(url)


def escaped(typed: str) -> str:
    """Escape what a URL would not take literally in a manifest's path. A URL stays as it is."""
    return typed if "://" in typed else re.sub("[%?#]", lambda found: quote(found[0]), typed)


def joined(base: Location, path: str) -> Location:
    """Return the place that `path` leads to from the folder `base`, on the same server."""
    url = urlsplit(base.path)
    own = posixpath.normpath(posixpath.join(url.path or "/", path))
    return Location(base.fs, f"{url.scheme}://{url.netloc}{own}".rstrip("/"))
