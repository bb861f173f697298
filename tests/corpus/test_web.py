"""Corpora on a web server that wants a password and cannot send ranges."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import slid_batch
from slid_batch import SlidError, UsageError, storage
from slid_batch.corpus.reading import read_corpus
from slid_batch.corpus.recordings import locate
from slid_batch.storage import Location
from tests.helpers import ledger, write_voice

NAMES = ["a.wav", "more/50% #1 é?.wav", "../above.wav"]


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers["Authorization"] != "Basic bWU6cHc=":
            return self.send_error(401)
        if self.path.endswith(self.server.broken):
            return self.send_error(503)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    for seed, name in enumerate(NAMES):
        write_voice(tmp_path / "site/calls" / name, 2, seed)
    rows = pd.DataFrame({"path": [*NAMES, "gone.wav"]})
    rows.to_csv(tmp_path / "site/calls/m.csv", index=False)
    rows.to_json(tmp_path / "site/calls/m.jsonl", orient="records", lines=True)
    rows.to_parquet(tmp_path / "site/calls/m.parquet")
    handler = partial(Handler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.broken, server.calls = (), f"http://me:pw@127.0.0.1:{server.server_port}/calls"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl", "m.parquet"])
def test_a_manifest_finds_the_files_beside_it(tmp_path, server, name):
    corpus = read_corpus(
        Location.parse(f"{server.calls}/{name}"), layout="", out=Location.parse(tmp_path)
    )
    found = corpus.recordings.filter(corpus.recordings["file_version"].is_valid())
    files = [locate(corpus.location, each) for each in found["location"].to_pylist()]
    originals = [(tmp_path / "site/calls" / name).read_bytes() for name in NAMES]
    assert sorted(file.read_bytes() for file in files) == sorted(originals)
    assert "pw@" not in str(corpus.recordings.to_pylist())


def test_a_rerun_sees_a_change_and_takes_no_outage_for_a_deletion(tmp_path, server, client):
    out = tmp_path / "out"
    extract = partial(slid_batch.extract, f"{server.calls}/m.csv", out, client=client)
    assert (extract(failure_budget=1).failed, extract().processed) == (1, 0)
    write_voice(tmp_path / "site/calls/a.wav", 2, seed=9)
    assert extract().processed == 1
    server.broken = "a.wav"
    with pytest.raises(SlidError, match=r"the server answers 503 for http://127.*/calls/a\.wav"):
        extract()
    assert ledger(out).status["a.wav"] == "ok"


def test_one_file_is_fetched_with_its_password(tmp_path, server, client):
    slid_batch.extract(f"{server.calls}/a.wav", tmp_path / "out", client=client)
    assert ledger(tmp_path / "out").status.tolist() == ["ok"]


def test_a_large_file_needs_no_ranges(tmp_path, server, monkeypatch):
    monkeypatch.setattr(storage, "_MOST_IN_MEMORY", 100)
    (tmp_path / "site/calls/large").write_bytes(content := os.urandom(6 * 2**20))
    with Location.parse(f"{server.calls}/large").fetched(len(content)) as copy:
        assert copy.read() == content


def test_another_server_is_not_given_the_password(server):
    corpus = Location.parse(f"{server.calls}/m.csv")
    assert "headers" in locate(corpus, f"{corpus.parent}/a.wav".encode()).fs.kwargs
    assert "headers" not in locate(corpus, b"http://127.0.0.1:1/a.wav").fs.kwargs


def test_what_cannot_work_is_named(tmp_path, server):
    (tmp_path / "site/calls/wav.scp").write_text("a a.wav")
    for name in ("", "/", "/wav.scp"):
        with pytest.raises(UsageError, match="folders cannot be listed"):
            slid_batch.extract(server.calls + name, tmp_path / "out")
    with pytest.raises(UsageError, match="does not exist"):
        slid_batch.extract(f"{server.calls}/none.csv", tmp_path / "out")
    with pytest.raises(SlidError, match="the server answers 401"):
        slid_batch.extract(f"{server.calls}/m.csv".replace("pw@", "no@"), tmp_path / "out")
    with pytest.raises(UsageError, match="folders cannot be listed"):
        slid_batch.extract(tmp_path / "site", f"{server.calls}/out")
