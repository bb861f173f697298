"""Keeping credentials out of OUT, logs and messages."""

import base64
import os
import re
from urllib.parse import parse_qsl, unquote_to_bytes

# A password may hold a slash, as AWS secrets do; a port is no password.
USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^/\s:@]*:(?!\d+/)[^\s@]*)?[^/\s]*@")
_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSWORD|(ACCESS|ACCOUNT|API)_KEY")
_SHORTEST_SECRET = 12
_QUERY = re.compile(r"(\b(?:https?|s3a?|gc?s|az|abfss?)://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")


def redact(text: str) -> str:
    """Return `text` without the credentials and signed queries of the URLs in it."""
    return _QUERY.sub(r"\1", USER_AND_PASSWORD.sub("", text))


def redact_message(text: str) -> str:
    """Also take out the environment's secrets, which a server's error may quote."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and value[0] != "/":
            text = text.replace(value, f"${name}")
    return redact(text)


def web_credentials(url: str) -> dict[str, object]:
    """Return a URL's credentials as options of the file system, which are never stored."""
    options: dict[str, object] = {}
    if user := USER_AND_PASSWORD.search(url):
        name, _, password = user[0].removesuffix("@").partition(":")
        token = base64.b64encode(unquote_to_bytes(f"{name}:{password}")).decode()
        options["headers"] = {"Authorization": f"Basic {token}"}
    if "?" not in redact(url) and (query := url.partition("?")[2]):
        options["params"] = parse_qsl(query, keep_blank_values=True)
    return options
