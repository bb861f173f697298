import http.server
import os
import threading

import pytest

from slid_batch.credentials import redact
from slid_batch.storage import Location


def test_credentials_leave_urls_and_other_text_stays():
    assert redact("cannot open sftp://me:p@ss@host/a@b.wav") == "cannot open sftp://host/a@b.wav"
    assert redact("'https://host/a.wav?X-Amz-Signature=abc&b=c' is gone") == (
        "'https://host/a.wav' is gone"
    )
    assert redact("s3://bucket/why?.wav") == "s3://bucket/why?.wav"


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_a_failed_write_leaves_the_old_content_and_no_litter(tmp_path, protocol):
    file = Location.parse(f"{protocol}{tmp_path}") / "take [1]*.txt"
    file.write_bytes(b"old")

    def write_half():
        with file.create() as sink:
            sink.write(b"ne")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_half()
    assert (file.read_bytes(), file.parent.names()) == (b"old", [file.name])


def test_a_folder_that_cannot_be_read_is_not_an_empty_one(tmp_path, monkeypatch):
    folder, scan = Location.parse(tmp_path), os.scandir
    (folder / "a/b/c").write_bytes(b"12")
    assert {path: info["size"] for path, info in folder.files().items()} == {f"{folder}/a/b/c": 2}
    assert (folder / "none").files() == {}

    def fail_at_b(path):
        if path.endswith("/b"):
            raise OSError(5, "Input/output error")
        return scan(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", fail_at_b)
        with pytest.raises(OSError, match="Input/output"):
            folder.files()


def test_a_web_server_is_given_the_credentials_and_the_path_holds_none():
    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"{self.path} {self.headers['Authorization']}".encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        place = f"127.0.0.1:{server.server_port}/a.wav"
        file = Location.parse(f"http://me:p%40ss@{place}?sig=a%2Bb&c=")
        assert file.path == f"http://{place}"
        assert file.read_bytes() == b"/a.wav?sig=a%2Bb&c= Basic bWU6cEBzcw=="
