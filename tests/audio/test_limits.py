"""Input past a limit is refused at once, with the limit; real input below it is read."""

import io
import struct

import av
import numpy as np
import pytest

from slid_batch.audio import limits
from slid_batch.audio.decode import decode
from slid_batch.errors import DecodeError
from tests.audio.recordings import decoded, encoded, mp3, voice, written

SPEECH = voice(3)
HOURS = 301 * 3600


def patched(data, marker, offset, value):
    at = data.index(marker) + offset
    return data[:at] + value + data[at + len(value) :]


def long_flac():
    data = written(SPEECH, format="FLAC")
    fields = int.from_bytes(data[18:26]) >> 36 << 36 | HOURS * 16_000
    return data[:18] + fields.to_bytes(8) + data[26:]


def long_m4a():
    data = encoded(SPEECH, "ipod", "aac", use_editlist="0")
    # Three seconds of frames, and a clock that ticks once a second.
    data = patched(data, b"mdhd", 16, struct.pack(">II", 1, HOURS))
    return patched(data, b"stts", 16, struct.pack(">I", HOURS // 40))


STATING_TOO_LONG = {
    "flac": long_flac,
    "mp3": lambda: patched(mp3(SPEECH), b"Info", 8, (HOURS * 16_000 // 576).to_bytes(4)),
    "m4a": long_m4a,
    "webm": lambda: patched(
        encoded(SPEECH, "webm", "libopus"), b"\x44\x89\x88", 3, struct.pack(">d", HOURS * 1e3)
    ),
}


@pytest.mark.parametrize("kind", STATING_TOO_LONG)
def test_a_stated_length_past_the_limit_is_refused(kind):
    with pytest.raises(DecodeError, match=r"header it lasts 301.0 hours, and the limit is 300"):
        decoded(STATING_TOO_LONG[kind]())


@pytest.mark.parametrize(
    ("extension", "head"),
    [
        ("wav", written(np.zeros(0), 8_000, subtype="PCM_U8")),
        ("wav", written(np.zeros(0), 8_000, subtype="ULAW")),
        ("au", written(np.zeros(0), 8_000, "AU", "ULAW")),
        ("ul", b""),
    ],
    ids=["pcm", "mu-law", "au", "headerless"],
)
def test_a_file_too_long_by_its_size_is_refused_unread(tmp_path, extension, head):
    if extension == "wav":  # As a writer to a pipe leaves it.
        head = patched(head, b"data", 4, bytes(4)) + b"\x80" * 16
    with open(tmp_path / "sparse", "w+b") as file:
        file.write(head or bytes(range(256)))
        file.truncate(HOURS * 8_000)
        with (
            pytest.raises(DecodeError, match="header it lasts 301"),
            decode(file, extension=extension, scratch="/no/scratch"),
        ):
            pass


def test_a_file_that_states_no_length_is_refused_as_it_passes_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MOST_HOURS", 3 / 3600)
    assert decoded(written(SPEECH)).duration == 3
    with pytest.raises(DecodeError, match="more than the limit"):
        decoded(encoded(voice(4), "adts", "aac"))


@pytest.mark.parametrize(
    ("format", "subtype"), [("WAV", "PCM_16"), ("WAV", "ULAW"), ("CAF", "PCM_16")]
)
def test_the_limits_on_channels_and_rate_are_exact(format, subtype):
    def read(channels, rate):
        return decoded(written(np.zeros((channels, 2000)), rate, format, subtype))

    assert read(128, 1_000).channels == 128
    assert read(1, 3_072_000).sample_rate == 3_072_000
    with pytest.raises(DecodeError, match="129 channels, and the limit is 128"):
        read(129, 16_000)
    for rate in (999, 3_072_001):
        with pytest.raises(DecodeError, match="limits are 1,000 to 3,072,000 Hz"):
            read(1, rate)


def silent_flac(rate, channels, *, frames, frame_size):
    file = io.BytesIO()
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[channels]
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate, {"frame_size": str(frame_size)}, layout=layout)
        zeros = np.zeros((1, channels * frame_size * frames), np.int16)
        frame = av.AudioFrame.from_ndarray(zeros, format="s16", layout=layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def test_a_few_kilobytes_cannot_fill_the_scratch_disk():
    bomb = silent_flac(1_000, 8, frames=60, frame_size=65_535)  # 2.3 GB as tracks.
    assert len(bomb) < 11_000
    with pytest.raises(DecodeError, match="bytes unpack to more than"):
        decoded(bomb, with_tracks=True)


@pytest.mark.parametrize(("rate", "channels"), [(8_000, 1), (8_000, 2), (48_000, 8)])
def test_ordinary_digital_silence_is_within_the_limit_at_any_length(monkeypatch, rate, channels):
    silence = silent_flac(rate, channels, frames=100, frame_size=4096)
    padding = len(silent_flac(rate, channels, frames=1, frame_size=4096))
    monkeypatch.setattr(limits, "SAMPLES_OF_ANY_FILE", -padding * limits.SAMPLES_PER_BYTE)
    assert decoded(silence).duration == pytest.approx(409_600 / rate, abs=1e-3)
