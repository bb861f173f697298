import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slid_batch.audio.downmix import Downmix
from tests.audio.recordings import decoded, likeness, voice, written

RATE = 16_000
A, B = voice(6, seed=0), voice(6, seed=1)
FIRST_HALF = np.arange(len(A)) < len(A) // 2


def mixed(*channels, block=25_000):
    downmix = Downmix()
    starts = range(0, len(channels[0]), block)
    return np.concatenate([downmix([c[at : at + block] for c in channels], RATE) for at in starts])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (A, A),
        (A, 0.6 * np.roll(A, 20) + 0.3 * B),
        (A, np.zeros_like(A)),
        (A * FIRST_HALF, B * ~FIRST_HALF),
        (A * FIRST_HALF + 0.01, B * ~FIRST_HALF - 0.01),
        (A * FIRST_HALF - 0.1 * B * ~FIRST_HALF, B * ~FIRST_HALF - 0.1 * A * FIRST_HALF),
    ],
    ids=["dual mono", "room", "dead channel", "call", "call with offsets", "call with echo"],
)
def test_ordinary_stereo_gives_the_plain_mean(left, right):
    assert np.array_equal(mixed(left, right), (left + right) / 2)


@settings(max_examples=30)
@given(
    level=st.floats(0.02, 2),
    gain=st.floats(0.65, 1.5),
    noise=st.floats(0, 0.1),
    offset=st.floats(-0.05, 0.05),
    block=st.integers(20_000, 100_000),
)
def test_an_inverted_channel_does_not_cancel_the_voice(level, gain, noise, offset, block):
    mix = mixed(level * A, level * (noise * B - gain * A) + offset, block=block)
    assert likeness(mix, A) > 0.97
    assert mix.std() > 0.75 * level * A.std()


@pytest.mark.parametrize("start", [0, 1], ids=["silent", "in phase"])
def test_inversion_may_begin_late(start):
    left = np.where(FIRST_HALF, start * A, A)
    assert likeness(mixed(left, np.where(FIRST_HALF, left, -left)), left) > 0.99


def test_inversion_may_end():
    assert likeness(mixed(A, np.where(FIRST_HALF, -A, A)), A) > 0.99


def test_many_channels_cannot_cancel_either():
    assert mixed(A, A, -A, -A).std() >= 0.49 * A.std()


def test_an_anti_phase_file_is_its_left_channel():
    audio = decoded(written(np.stack([A, -A]), subtype="FLOAT"))
    assert np.array_equal(audio.samples, A)
