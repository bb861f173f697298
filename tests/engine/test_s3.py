"""CORPUS and OUT in a bucket."""

import itertools
import os
from collections import Counter
from unittest.mock import patch

import pytest

import slid_batch
from slid_batch import storage
from slid_batch.storage import Location
from tests.helpers import ledger, slid, table, write_voice


@pytest.fixture
def corpus(tmp_path, s3):
    for index in range(20):
        write_voice(file := tmp_path / f"corpus/{index} [a]?.wav", 1.5, seed=index)
        s3.fs.pipe_file(f"{s3.bucket}/calls/{file.name}", file.read_bytes())
    s3.requests.clear()
    return f"{s3.bucket}/calls"


def assert_as_on_disk(out, tmp_path, client):
    slid_batch.extract(tmp_path / "corpus", tmp_path / "out", client=client)
    assert table(out, "features/mfcc44").equals(table(tmp_path / "out", "features/mfcc44"))


def test_each_file_costs_one_request_and_a_rerun_none(tmp_path, s3, corpus, client, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "7")  # Listings come in pages.
    out = f"{s3.bucket}/out"
    assert slid_batch.extract(corpus, out, client=client).processed == 20
    methods = Counter(method for method, path in s3.requests if path.endswith(".wav"))
    assert methods == {"GET": 20, "HEAD": 3}  # The client and each worker first look for one file.
    s3.requests.clear()
    assert slid_batch.extract(corpus, out, client=client).due == 0
    assert not [path for _, path in s3.requests if path.endswith(".wav")]
    assert_as_on_disk(out, tmp_path, client)


def test_throttling_and_dropped_connections_are_retried(tmp_path, s3, corpus, client):
    faults = itertools.cycle([*[None] * 14, "throttle", *[None] * 14, "drop"])
    s3.fault = lambda *_: next(faults)
    assert slid_batch.extract(corpus, f"{s3.bucket}/out", client=client).failed == 0
    s3.fault = lambda *_: None
    assert_as_on_disk(f"{s3.bucket}/out", tmp_path, client)


def test_a_corpus_that_moves_to_a_bucket_is_not_decoded_again(tmp_path, corpus, client):
    slid_batch.extract(tmp_path / "corpus", tmp_path / "out", client=client)
    assert slid_batch.extract(corpus, tmp_path / "out", client=client).processed == 0
    assert ledger(tmp_path / "out").path.str.startswith(corpus).all()


def test_a_refused_download_is_deferred_and_no_credential_is_kept(tmp_path, s3, corpus, client):
    s3.fault = lambda _, path: "deny" if path.endswith("/3 [a]?.wav") else None
    done = slid("extract", corpus, out := tmp_path / "out")
    assert ledger(out).status["3 [a]?.wav"] == "deferred"
    written = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    texts = [done.stdout, done.stderr, *ledger(out).reason.dropna(), *map(str, written)]
    assert "Credential=$AWS_ACCESS_KEY_ID" in done.stderr
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert not [text for text in texts if os.environ[name] in text]
    s3.fault = lambda *_: None
    assert slid_batch.extract(corpus, out, client=client).processed == 1


def test_mistakes_in_a_url_are_named_and_show_no_secret(tmp_path, s3, corpus):
    secret = corpus.replace("s3://", "s3://key:very/secret@")
    message = slid("extract", secret, tmp_path, status=2).stderr
    assert "AWS_SECRET_ACCESS_KEY" in message
    assert "very" not in message
    with pytest.raises(slid_batch.UsageError, match="does not exist"):
        slid_batch.extract(f"{corpus}z", tmp_path)
    with pytest.raises(slid_batch.UsageError, match="no-such-bucket"):
        slid_batch.extract(corpus, "s3://no-such-bucket/out")
    s3.fault = lambda *_: "deny"
    with pytest.raises(slid_batch.SlidError, match=f"cannot read {corpus}"):
        slid_batch.extract(corpus, tmp_path)


def test_large_objects_go_through_the_disk(s3, monkeypatch):
    monkeypatch.setattr(storage, "_MOST_IN_MEMORY", 100)
    file, content = Location.parse(f"{s3.bucket}/large"), os.urandom(5000)
    file.write_bytes(content)
    with file.fetched(len(content)) as copy:
        assert copy.read() == content


def test_a_listing_that_fails_is_not_taken_for_an_empty_table(tmp_path, s3, corpus, client):
    from s3fs import S3FileSystem

    out, list_folder = f"{s3.bucket}/out", S3FileSystem._lsdir
    slid_batch.extract(corpus, out, keep_missing=True, client=client)
    s3.fs.rm_file(f"{corpus}/0 [a]?.wav")

    async def refuse_features(fs, path, *rest, **options):
        if "features" in path:
            raise PermissionError("Access Denied")
        return await list_folder(fs, path, *rest, **options)

    with (
        patch.object(S3FileSystem, "_lsdir", refuse_features),
        pytest.raises(slid_batch.SlidError, match=f"cannot read {out}"),
    ):
        slid_batch.extract(corpus, out, client=client)
    assert slid_batch.extract(corpus, out, client=client).kept_missing == 1
    assert_as_on_disk(out, tmp_path, client)


@pytest.mark.parametrize(
    ("method", "folder"),
    [("PUT", "/.slid/staging/"), ("PUT", "/features/"), ("DELETE", "/staging/")],
)
def test_a_write_that_is_refused_in_mid_run_is_named(tmp_path, s3, corpus, client, method, folder):
    out = f"{s3.bucket}/out"

    def refuse_once_audio_is_read(asked, path):
        has_begun = any(verb == "GET" and name.endswith(".wav") for verb, name in s3.requests)
        return "deny" if has_begun and asked == method and folder in path else None

    s3.fault = refuse_once_audio_is_read
    with pytest.raises(slid_batch.SlidError, match=f"^cannot write {out}/") as caught:
        slid_batch.extract(corpus, out, client=client)
    assert os.environ["AWS_ACCESS_KEY_ID"] not in str(caught.value)
    s3.fault = lambda *_: None
    slid_batch.extract(corpus, out, client=client)
    assert_as_on_disk(out, tmp_path, client)
