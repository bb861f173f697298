import librosa
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slid_batch.audio.slicing import slice_bounds, trim_bounds
from tests.helpers import voice


@given(
    before=st.integers(0, 9_000),
    length=st.integers(600, 20_000),
    after=st.integers(0, 9_000) | st.just(2048 * 512),
    hiss=st.sampled_from([0, 1e-3, 0.02]),
    top_db=st.sampled_from([10, 20, 60]),
)
def test_trims_as_librosa_does(before, length, after, hiss, top_db):
    samples = np.pad(voice(2, length)[:length], (before, after))
    samples += hiss * np.random.default_rng(0).standard_normal(len(samples), np.float32)
    _, expected = librosa.effects.trim(samples, top_db=top_db)
    assert trim_bounds(samples, top_db=top_db) == tuple(expected)


def test_silence_and_dither_have_no_bounds():
    dither = np.random.default_rng(0).integers(-1, 2, 32_000).astype(np.float32) / 32768
    assert trim_bounds(dither, top_db=20) is None
    assert trim_bounds(dither * 0, top_db=20) is None


def test_a_last_slice_is_kept_from_the_shortest_length_up():
    def bounds(end):
        return slice_bounds(512, 512 + end, seconds=4, shortest_seconds=1)

    assert bounds(80_000) == [(512, 64_512), (64_512, 80_512)]
    assert bounds(79_999) == [(512, 64_512)]
    assert bounds(15_999) == []
