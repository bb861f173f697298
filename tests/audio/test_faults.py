"""Files as they really arrive: cut off, joined, tagged, never closed, partly overwritten."""

import struct
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slid_batch.audio.timeline import Timeline
from slid_batch.errors import DecodeError
from tests.audio.recordings import decoded, encoded, id3v2, likeness, mp3, voice, written

SPEECH = voice(6)
NOISE = np.random.default_rng(1).bytes(20_000)
MAKERS = {
    "wav": lambda: written(SPEECH),
    "mu-law wav": lambda: written(SPEECH, subtype="ULAW"),
    **{
        name.lower(): lambda name=name: written(SPEECH, format=name, subtype="PCM_16")
        for name in ("RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")
    },
    "mp3": lambda: mp3(SPEECH),
    "bare mp3": lambda: mp3(SPEECH, write_xing="0", id3v2_version="0"),
    "vorbis": lambda: written(SPEECH, format="OGG"),
    "opus": lambda: encoded(SPEECH, "ogg", "libopus"),
    "webm": lambda: encoded(SPEECH, "webm", "libopus"),
    "m4a": lambda: encoded(SPEECH, "ipod", "aac", movflags="empty_moov", frag_duration="700000"),
    "aac": lambda: encoded(SPEECH, "adts", "aac"),
    "wma": lambda: encoded(SPEECH, "asf", "wmav2", bit_rate=32_000),
    "avi": lambda: encoded(SPEECH, "avi", "pcm_s16le"),
    "wavpack": lambda: encoded(SPEECH, "wv", "wavpack"),
}
ID3V1 = b"TAG" + b"T\xe9l\xe9phone".ljust(125, b"\0")


@cache
def made(kind):
    return MAKERS[kind]()


def ape_tag(body):
    fields = struct.pack("<III", 2000, len(body) + 32, 1)
    header, footer = (struct.pack("<I8x", flags) for flags in (0xA000_0000, 0x8000_0000))
    return b"APETAGEX" + fields + header + body + b"APETAGEX" + fields + footer


def with_data_size(wav, size):
    at = wav.index(b"data") + 4
    return wav[:at] + struct.pack("<I", size) + wav[at + 4 :]


def assert_whole(data, seconds=6, within=0.15):
    audio = decoded(data)
    assert (audio.duration, audio.damage) == (pytest.approx(seconds, abs=within), None)
    return audio


@pytest.mark.parametrize("kind", MAKERS)
def test_a_whole_file_is_not_damaged(kind):
    assert_whole(made(kind))


@pytest.mark.parametrize("kind", sorted(set(MAKERS) - {"bare mp3", "aac"}))
def test_an_interrupted_copy_is_damaged_and_its_start_is_used(kind):
    audio = decoded(made(kind)[: len(made(kind)) * 2 // 3])
    assert "cut off" in audio.damage
    assert 2 < audio.duration < 4.5


def test_an_mp3_that_states_no_length_may_end_anywhere():
    assert_whole(made("bare mp3")[: len(made("bare mp3")) // 2 + 7], 3)


def test_an_mp3_recorded_from_a_stream_may_start_inside_a_frame():
    assert_whole(made("bare mp3")[101:])


@pytest.mark.parametrize("kind", ["wav", "mu-law wav"])
@pytest.mark.parametrize("size", [0, 8_000, 0x7FFF_F000, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF])
def test_a_wav_whose_header_was_never_finished_is_read_to_its_end(kind, size):
    assert_whole(with_data_size(made(kind), size), within=0)


@pytest.mark.parametrize("kind", ["wav", "mu-law wav"])
def test_chunks_after_the_samples_of_a_wav_are_not_audio(kind):
    assert_whole(made(kind) + b"iXML" + struct.pack("<I", len(NOISE)) + NOISE, within=0)


def test_an_empty_wav_with_a_trailing_chunk_stays_empty():
    assert_whole(written(np.zeros(0)) + b"LIST\x04\0\0\0INFO", 0, within=0)


def test_a_wav_appended_to_another_is_not_dropped_in_silence():
    assert "appended" in decoded(made("wav") * 2).damage


@pytest.mark.parametrize("kind", ["mp3", "bare mp3", "flac", "aac", "opus", "wav"])
@pytest.mark.parametrize(
    "tags",
    [ID3V1, ape_tag(NOISE), ape_tag(NOISE) + ID3V1, b"LYRICSBEGIN000011LYRICS200" + ID3V1],
    ids=["id3v1", "ape", "both", "lyrics"],
)
def test_trailing_tags_are_no_damage(kind, tags):
    assert_whole(made(kind) + tags, decoded(made(kind)).duration, within=0)


@pytest.mark.parametrize("kind", ["mp3", "bare mp3", "flac", "aac"])
def test_cover_art_is_not_audio(kind):
    assert_whole(id3v2(NOISE) + made(kind))


def test_zeros_around_an_mp3_are_padding():
    assert_whole(bytes(9_000) + made("bare mp3") + bytes(9_000))


def test_tags_that_are_not_utf8_do_no_harm():
    assert b"Lavf" in made("opus")
    assert_whole(made("webm").replace(b"Lavf", b"\xe9\xff\xfe\xe8"))
    assert_whole(made("wavpack").replace(b"Lavf", b"\xe9\xff\xfe\xe8"))


@pytest.mark.parametrize("kinds", [("mp3", "mp3"), ("bare mp3", "mp3"), ("mp3", "bare mp3")])
@pytest.mark.parametrize(
    "between", [b"", ID3V1, id3v2(NOISE), ape_tag(NOISE)], ids=["nothing", "id3v1", "art", "ape"]
)
def test_joined_mp3s_are_read_in_full(kinds, between):
    assert_whole(between.join(map(made, kinds)), 12)


@pytest.mark.parametrize(
    "make",
    [
        mp3,
        lambda x, rate: mp3(x, rate, write_xing="0", id3v2_version="0"),
        lambda x, rate: written(x, rate, "OGG"),
        lambda x, rate: encoded(x, "ogg", "libopus", rate),
        lambda x, rate: encoded(x, "adts", "aac", rate),
        lambda x, rate: encoded(x, "adts", "aac", rate, write_id3v2="1"),
    ],
    ids=["mp3", "bare mp3", "vorbis", "opus", "aac", "tagged aac"],
)
def test_rate_and_channels_may_change_on_the_way(make):
    stereo = np.stack([voice(2, 48_000)] * 2)
    audio = assert_whole(make(voice(2), 16_000) + make(stereo, 48_000), 4, within=0.2)
    assert audio.channels == 1


def test_a_broken_link_of_chained_ogg_costs_only_that_link():
    audio = decoded(made("opus") + made("vorbis")[:300])
    assert audio.duration == 6
    assert "cut off" in audio.damage


def test_an_m4a_that_lost_its_index_is_refused_as_cut_off():
    with pytest.raises(DecodeError, match="cut off"):
        decoded(encoded(SPEECH, "ipod", "aac")[:20_000])


def test_chained_ogg_may_change_its_codec():
    assert_whole(made("vorbis") + made("opus") + made("vorbis"), 18)


@pytest.mark.parametrize("kind", ["mp3", "bare mp3", "flac", "opus", "vorbis", "m4a"])
@pytest.mark.parametrize("patch", [bytes(900), NOISE[:900]], ids=["zeros", "noise"])
def test_times_stay_true_after_an_overwritten_stretch(kind, patch):
    data = bytearray(made(kind))
    at = len(data) * 2 // 5
    data[at : at + len(patch)] = patch
    audio, whole = decoded(data), decoded(made(kind))
    assert "could not be decoded" in audio.damage
    assert audio.duration == pytest.approx(whole.duration, abs=0.04)
    lag = np.correlate(audio.samples[79_000:89_000], whole.samples[80_000:88_000]).argmax() - 1_000
    assert abs(lag) <= (576 if "mp3" in kind else 0)  # Lost MP3 frames are counted by their bytes.


def test_a_jump_of_the_clock_is_not_filled_with_silence():
    timeline = Timeline()
    gaps = [timeline.advance(start, 1, exact=False) for start in (5, 6.05, 7, 10, 9e6, 0, 1)]
    assert gaps == [0, 0, 0, 2, 0, 0, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize(("format", "subtype"), [("WAV", "FLOAT"), ("CAF", "DOUBLE")])
def test_an_invalid_sample_costs_that_sample(value, format, subtype):
    broken, mended = np.stack([voice(1, 44_100)] * 2), np.stack([voice(1, 44_100)] * 2)
    broken[1, 500], mended[1, 500] = value, 0
    audio = decoded(written(broken, 44_100, format, subtype))
    assert "invalid samples" in audio.damage
    assert np.array_equal(audio.samples, decoded(written(mended, 44_100, format, subtype)).samples)


def test_floats_on_the_scale_of_16_bit_integers_are_valid():
    audio = assert_whole(written(SPEECH * 32_768, subtype="FLOAT"))
    assert likeness(audio.samples, SPEECH) == pytest.approx(1)


@pytest.mark.filterwarnings("error")
def test_corrupt_bytes_give_audio_or_a_reason_and_print_nothing(capfd):
    @settings(max_examples=200)
    @given(
        kind=st.sampled_from(sorted(MAKERS)),
        length=st.integers(1, 12_000),
        edits=st.dictionaries(st.integers(0, 80) | st.integers(0, 12_000), st.integers(0, 255)),
    )
    def check(kind, length, edits):
        data = bytearray(made(kind)[:length])
        for at, value in edits.items():
            data[at % length] = value
        try:
            audio = decoded(data)
        except DecodeError:
            return
        assert audio.samples.dtype == np.float32
        assert np.isfinite(audio.samples).all()

    check()
    assert capfd.readouterr() == ("", "")
