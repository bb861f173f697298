"""Where the bytes come from, and where the samples go."""

import errno
import io
import tempfile
import tracemalloc

import numpy as np
import pytest
from fsspec.spec import AbstractBufferedFile

from slid_batch.audio import spool
from slid_batch.audio.decode import decode
from tests.audio.recordings import decoded, encoded, mp3, voice, written

STEREO = np.stack([voice(8), -voice(8)])
FILES = {
    "wav": written(STEREO),
    "flac": written(STEREO, format="FLAC"),
    "mp3": mp3(STEREO),
    "ogg": written(STEREO, format="OGG"),
    "m4a": encoded(STEREO, "ipod", "aac"),
}


class RemoteFile(AbstractBufferedFile):
    """Fetches small ranges, and loses its connection once, at request number `fails_at`."""

    def __init__(self, data, fails_at=None):
        self.data, self.fails_at, self.requests = data, fails_at, 0
        super().__init__(None, "remote", size=len(data), block_size=8_192)

    def _fetch_range(self, start, end):
        self.requests += 1
        if self.requests == self.fails_at:
            raise ConnectionResetError("connection lost")
        return self.data[start:end]


@pytest.mark.parametrize("kind", FILES)
def test_local_and_remote_files_give_the_same_samples(kind, tmp_path):
    (tmp_path / "file").write_bytes(FILES[kind])
    with (
        open(tmp_path / "file", "rb") as file,
        decode(file) as local,
        decode(RemoteFile(FILES[kind])) as remote,
    ):
        assert np.array_equal(local.samples, remote.samples)
        assert not file.closed


@pytest.mark.parametrize("kind", FILES)
def test_a_network_fault_at_any_read_comes_out_as_itself(kind, capfd):
    healthy = RemoteFile(FILES[kind])
    with decode(healthy):
        assert healthy.requests
    for request in range(1, healthy.requests + 1):
        with pytest.raises(ConnectionResetError), decode(RemoteFile(FILES[kind], request)):
            pass
    assert capfd.readouterr().err == ""


def test_a_remote_mp3_is_fetched_about_once():
    file = RemoteFile(FILES["mp3"] * 20)
    with decode(file):
        assert file.cache.total_requested_bytes < 1.2 * file.size


def test_a_file_that_shrinks_while_it_is_read_is_a_passing_fault():
    file = RemoteFile(FILES["wav"])
    file.data = file.data[:50_000]
    with pytest.raises(OSError, match="ended after"), decode(file):
        pass


def test_long_audio_is_spooled_and_reads_like_an_array(monkeypatch, tmp_path):
    expected = decoded(FILES["flac"]).samples
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 16_000)
    with decode(io.BytesIO(FILES["flac"]), scratch=str(tmp_path)) as audio:
        assert isinstance(audio.samples, spool.Spool)
        assert len(audio.samples) == len(expected)
        for window in (slice(None), slice(5, 70_000), slice(-9, 10**9), slice(7, 3)):
            assert np.array_equal(audio.samples[window], expected[window])
        assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_length(monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 16_000)
    file = io.BytesIO(written(np.zeros(1_200 * 16_000, np.int16)))
    tracemalloc.start()
    try:
        with decode(file, scratch=str(tmp_path)) as audio:
            assert audio.duration == 1_200
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 25e6  # The samples are 77 MB.


def test_a_full_scratch_disk_is_not_blamed_on_the_file(monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 16_000)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullDisk())
    with pytest.raises(OSError, match="No space"):
        decoded(FILES["flac"])
