import csv
import io
import struct
import subprocess
import sys

import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slid_batch.audio.decode import decode
from slid_batch.audio.formats import EXTENSIONS, HEADERLESS, typical_bytes_per_second
from slid_batch.errors import DecodeError
from tests.audio.recordings import decoded, encoded, likeness, mp3, voice, written

LOSSLESS = [
    *(("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
    *(("WAVEX", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("RF64", "PCM_24")),
    *(("FLAC", "PCM_16"), ("FLAC", "PCM_24"), ("AIFF", "PCM_16"), ("NIST", "PCM_16")),
    *(("NIST", "ULAW"), ("AU", "ALAW"), ("CAF", "PCM_16"), ("W64", "PCM_16")),
]


def assert_same_as_librosa(data, tolerance=1e-6):
    audio = decoded(data)
    expected, _ = librosa.load(io.BytesIO(data), sr=16_000)
    np.testing.assert_allclose(audio.samples, expected, atol=tolerance, rtol=0, strict=True)
    assert audio.damage is None
    return audio


@pytest.mark.parametrize(("format", "subtype"), LOSSLESS)
def test_lossless_formats_give_the_samples_of_librosa(format, subtype):
    stereo = np.stack([voice(1, 44_100, seed) for seed in (0, 1)])
    audio = assert_same_as_librosa(written(stereo, 44_100, format, subtype))
    assert (audio.sample_rate, audio.channels) == (44_100, 2)


@settings(max_examples=40)
@given(
    length=st.integers(1, 300_000),
    rate=st.sampled_from([8_000, 11_025, 16_000, 22_050, 44_100, 48_000, 96_000]),
    channels=st.sampled_from([1, 2, 3, 8]),
    subtype=st.sampled_from(["PCM_16", "PCM_24"]),
)
def test_any_length_rate_and_channels_give_the_samples_of_librosa(length, rate, channels, subtype):
    samples = np.stack([voice(length / rate, rate, seed) for seed in range(channels)])
    assert_same_as_librosa(written(samples, rate, subtype=subtype))


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100, 48_000])
def test_mp3_gives_the_samples_of_librosa(rate):
    assert_same_as_librosa(mp3(np.stack([voice(3, rate, 0), voice(3, rate, 1)]), rate), 1e-5)


@pytest.mark.parametrize(
    ("format", "codec", "rate"),
    [
        *(("ogg", codec, 16_000) for codec in ("libopus", "flac")),
        *(("wav", codec, 8_000) for codec in ("adpcm_ima_wav", "adpcm_ms", "libmp3lame")),
        ("webm", "libopus", 48_000),
        ("ipod", "aac", 44_100),
        ("ipod", "alac", 44_100),
        ("adts", "aac", 22_050),
        ("asf", "wmav2", 44_100),
        ("mp2", "mp2", 48_000),
        ("ac3", "ac3", 48_000),
        ("wv", "wavpack", 16_000),
    ],
)
def test_other_codecs_are_read_whatever_the_extension(format, codec, rate):
    audio = decoded(encoded(voice(3, rate), format, codec, rate, bit_rate=64_000), extension="wav")
    assert audio.duration == pytest.approx(3, abs=0.25)
    assert audio.samples.std() == pytest.approx(voice().std(), rel=0.5)
    assert audio.damage is None


@pytest.mark.parametrize(("format", "subtype"), [("OGG", "VORBIS"), ("WAV", "GSM610")])
def test_vorbis_and_gsm_in_wav(format, subtype):
    audio = decoded(written(voice(3, 8_000), 8_000, format, subtype))
    assert (audio.duration, audio.damage) == (pytest.approx(3, abs=0.05), None)


@pytest.mark.parametrize(
    ("header", "speech", "comfort_noise"),
    [(b"#!AMR\n", b"\x3c" + bytes(31), b"\x44"), (b"#!AMR-WB\n", b"\x04" + bytes(17), b"\x4c")],
    ids=["narrowband", "wideband"],
)
def test_pauses_that_a_phone_left_out_of_amr_keep_their_length(header, speech, comfort_noise):
    pause = comfort_noise + bytes(5) + b"\x7c" * 49
    audio = decoded(header + pause + speech * 50 + pause)
    assert (audio.duration, audio.damage) == (3, None)


@pytest.mark.parametrize("format", ["mp4", "matroska", "avi", "mpegts"])
def test_a_video_gives_its_sound_even_if_the_picture_is_longer(format):
    surround = np.stack([voice(2, 48_000, seed) for seed in range(6)])
    audio = decoded(encoded(surround, format, "ac3", 48_000, video_seconds=4))
    assert (audio.duration, audio.channels, audio.damage) == (pytest.approx(2, abs=0.1), 6, None)


@pytest.mark.parametrize(
    ("extension", "format", "codec", "rate"),
    [
        ("ul", "mulaw", "pcm_mulaw", 8_000),
        ("ALAW", "alaw", "pcm_alaw", 8_000),
        ("sln", "s16le", "pcm_s16le", 8_000),
        ("sln16", "s16le", "pcm_s16le", 16_000),
        ("g722", "g722", "g722", 16_000),
    ],
)
def test_headerless_telephone_audio_goes_by_extension(extension, format, codec, rate):
    audio = decoded(encoded(voice(3, rate), format, codec, rate), extension=extension)
    assert (audio.duration, audio.sample_rate, audio.damage) == (3, rate, None)
    assert audio.samples.std() == pytest.approx(voice().std(), rel=0.1)


@pytest.mark.parametrize("extension", sorted(HEADERLESS))
def test_every_headerless_format_has_its_stated_byte_rate(extension):
    if extension == "gsm":
        data = written(voice(3, 8_000), 8_000, "RAW", "GSM610")
    else:
        data = bytes(3 * HEADERLESS[extension].bytes_per_second)
    assert decoded(data, extension=extension).duration == pytest.approx(3, abs=0.01)


def test_a_law_silence_is_not_taken_for_text():
    assert decoded(b"U" * 8_000, extension="al").duration == 1


def test_a_real_header_overrules_a_telephone_extension():
    for data in (written(voice()), mp3(voice()), written(voice(), format="FLAC")):
        assert likeness(decoded(data, extension="gsm").samples, voice()) > 0.9


@pytest.mark.parametrize(
    ("format", "subtype"), [("WAV", "PCM_16"), ("WAV", "ULAW"), ("AIFF", None), ("AU", None)]
)
def test_a_header_without_samples_is_audio_of_length_zero(format, subtype):
    audio = decoded(written(np.zeros(0), 8_000, format, subtype))
    assert (len(audio.samples), audio.sample_rate, audio.damage) == (0, 8_000, None)


@pytest.mark.parametrize(
    ("format", "codec"), [("flac", "flac"), ("mp3", "libmp3lame"), ("ogg", "libopus")]
)
def test_an_encoder_that_was_given_nothing_makes_audio_of_length_zero(format, codec):
    audio = decoded(encoded(np.zeros(0, np.float32), format, codec))
    assert (len(audio.samples), audio.damage) == (0, None)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        ('{"error": "accès refusé"}'.encode(), "text"),
        (np.random.default_rng(0).bytes(5_000), "not a known audio format"),
        (b"YUV4MPEG2 W2 H2 F5:1 Cmono\nFRAME\n\xff\xfe\x00\x01", "no audio stream"),
        (written(voice())[:30], "cut off"),
        (written(voice())[:44], "cut off"),
        (written(voice())[:24] + struct.pack("<I", 1) + written(voice())[28:], "sample rate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_audio_is_refused_with_a_reason(data, reason):
    with pytest.raises(DecodeError, match=reason):
        decoded(data, extension="wav")


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("disguise", [b"", b"#\xff\xfe\n"], ids=["text", "not-text"])
def test_playlists_are_not_followed(tmp_path, monkeypatch, script, disguise):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(written(voice()))
    with pytest.raises(DecodeError):
        decoded(script.encode() + disguise)


def test_extensions_name_recordings_but_no_playlists():
    assert {"wav", "mp3", "opus", "sph", "mkv", "g729"} <= EXTENSIONS
    assert not {"m3u", "m3u8", "pls", "cue", "txt"} & EXTENSIONS
    assert typical_bytes_per_second("WAV") > typical_bytes_per_second("unheard-of") > 0


def test_plain_wav_needs_no_codec_library():
    script = """
import io, sys
import slid_batch.audio.formats
assert "numpy" not in sys.modules
from slid_batch.audio.decode import decode
with decode(io.BytesIO(sys.stdin.buffer.read())) as audio:
    print(audio.duration, "av" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], input=written(voice()))
    assert output.split() == [b"3.0", b"False"]


def test_awkward_files_get_their_length_and_damage(corpora):
    with open(corpora / "awkward" / "expected.csv", newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["status"] != "ignored"]
    assert rows
    for row in rows:
        data = (corpora / "awkward" / "audio" / row["recording_id"]).read_bytes()
        if row["status"] == "failed":
            with pytest.raises(DecodeError):
                decoded(data)
            continue
        audio = decoded(data)
        assert (audio.damage is not None) == (row["status"] == "damaged"), row
        if row["seconds"]:
            assert audio.duration == pytest.approx(float(row["seconds"]), abs=0.25), row


@pytest.mark.parametrize("corpus", ["commonvoice", "voxlingua", "telephone", "malayalam"])
def test_real_clips_are_whole_and_undamaged(corpora, corpus):
    with open(corpora / corpus / "manifest.csv", newline="") as table:
        rows = list(csv.DictReader(table))[::40]
    assert rows
    for row in rows:
        with open(corpora / corpus / row["path"], "rb") as file, decode(file) as audio:
            assert audio.damage is None, row
            assert audio.duration == pytest.approx(float(row["duration_s"]), abs=0.1), row


def test_tags_need_not_be_utf8():
    data = encoded(voice(), "flac", "flac")
    assert b"Lavf" in data
    assert decoded(data.replace(b"Lavf", b"\xe9\xff\xfef")).duration == 3
