"""Damaged headers of every main format give audio or a DecodeError."""

import io
import sys
from functools import cache

import numpy as np
import pytest

from slid_batch.audio.decode import decode
from slid_batch.errors import DecodeError
from tests.fuzzing import fuzz, mutated, survives


def originals():
    from tests.audio.recordings import encoded, id3v2, mp3, voice, written

    mono = voice(0.6)
    stereo = np.stack([mono, voice(0.6, seed=1)])
    wavs = ("PCM_16", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM", "MS_ADPCM", "GSM610")
    containers = ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")
    codecs = {
        "opus": ("ogg", "libopus"),
        "oga": ("ogg", "flac"),
        "webm": ("webm", "libopus"),
        "mka": ("matroska", "pcm_s16le"),
        "m4a": ("ipod", "aac"),
        "alac": ("ipod", "alac"),
        "mov": ("mov", "pcm_s16le"),
        "aac": ("adts", "aac"),
        "wma": ("asf", "wmav2"),
        "avi": ("avi", "pcm_s16le"),
        "ts": ("mpegts", "mp2"),
        "wv": ("wv", "wavpack"),
    }
    return {
        **{f"{subtype}.wav": written(mono, subtype=subtype) for subtype in wavs},
        **{f"a.{name}": written(stereo, format=name, subtype="PCM_16") for name in containers},
        **{
            f"a.{name}": encoded(stereo, *codec, bit_rate=32_000, fflags="+bitexact")
            for name, codec in codecs.items()
        },
        "a.mp3": mp3(stereo),
        "bare.mp3": id3v2(bytes(20)) + mp3(mono, write_xing="0", id3v2_version="0"),
        "a.ogg": written(stereo, format="OGG"),
        "video.mp4": encoded(mono, "mp4", "aac", video_seconds=1),
        "fragments.m4a": encoded(
            mono, "ipod", "aac", movflags="empty_moov", frag_duration="200000"
        ),
        "a.amr": b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 30,
        "a.gsm": written(mono, 8_000, "RAW", "GSM610"),
    }


def resealed(ogg):
    """Mend the pages' checksums, or FFmpeg would drop each changed page unread."""
    pages = [bytearray(b"OggS" + page) for page in ogg.split(b"OggS")[1:]]
    for page in pages:
        page[22:26], checksum = bytes(4), 0
        for byte in page:
            checksum = checksum << 8 & 0xFFFF_FFFF ^ _ogg_table()[checksum >> 24 ^ byte]
        page[22:26] = checksum.to_bytes(4, "little")
    return b"".join(pages)


@cache
def _ogg_table():
    table = [byte << 24 for byte in range(256)]
    for _ in range(8):
        table = [value << 1 ^ (0x1_04C1_1DB7 if value >> 31 else 0) for value in table]
    return table


def attempt(folder, chance):
    file = chance.choice(sorted(folder.iterdir()))
    data = mutated(file.read_bytes(), chance)
    if data.startswith(b"OggS") and chance.random() < 0.8:
        data = resealed(data)
    with_tracks = chance.random() < 0.5
    with decode(io.BytesIO(data), extension=file.suffix, with_tracks=with_tracks) as audio:
        for samples in (audio.samples, *audio.tracks):
            assert len(samples) == len(audio.samples)
            assert np.isfinite(samples[:1_000_000]).all()
        return "damaged" if audio.damage else "ok"


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_mutated_audio_gives_samples_or_a_reason(tmp_path):
    for name, content in originals().items():
        if content.startswith(b"OggS"):
            assert resealed(content) == content
        (tmp_path / name).write_bytes(content)
    assert survives("tests.audio.test_fuzzing", tmp_path, cases=400).keys() == {
        "ok",
        "damaged",
        "refused",
    }


if __name__ == "__main__":
    fuzz(attempt, DecodeError)
