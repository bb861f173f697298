import librosa
import numpy as np
import pytest
import scipy.signal
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import slid_batch
from slid_batch.features.pitch import pitch_track
from slid_batch.features.prosody import prosody, prosody_tracks
from slid_batch.stages.prosody import ProsodyStage
from tests.features.prosody_oracle import library_statistics, library_tracks
from tests.helpers import prompts, table, voice, write_audio

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=.* is too large")
TIME = np.arange(16_000) / 16_000
NOISE = np.random.default_rng(0).standard_normal(16_000)


def harmonics(pitch, numbers=range(1, 9)):
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch, TIME.shape)) / 16_000
    return (0.2 * sum(np.sin(k * phase) / k for k in numbers)).astype(np.float32)


def assert_agrees(samples):
    tracks, expected = prosody_tracks(samples), library_tracks(samples)
    np.testing.assert_allclose(tracks[3:], expected[3:], rtol=1e-3, atol=0.02)
    np.testing.assert_allclose(tracks[1], expected[1], atol=0.01)
    # Rounding may move a sample across zero, or a peak across the threshold of voicing.
    np.testing.assert_allclose(tracks[2], expected[2], atol=2.1 / 320)
    assert np.sum(~np.isclose(tracks[0], expected[0], rtol=1e-3)) <= 1
    np.testing.assert_allclose(prosody(samples), library_statistics(tracks), rtol=1e-4, atol=1e-4)


@settings(max_examples=60)
@given(
    length=st.integers(160, 5_000) | st.integers(16_000, 64_000),
    seed=st.integers(0, 2**16),
    gain=st.sampled_from([0, 1e-3, 1, 40]),
    offset=st.sampled_from([0, 1e-3, -0.3]),
    gap=st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_agrees_with_the_libraries_on_short_silent_clipped_and_offset_slices(
    length, seed, gain, offset, gap
):
    samples = np.clip(voice(4, seed)[:length] * gain + offset, -1, 1).astype(np.float32)
    samples[int(gap[0] * length) : int(gap[1] * length)] = 0
    assert_agrees(samples)


def test_agrees_with_the_libraries_on_speech():
    for samples in prompts("it"):
        assert_agrees(samples[:64_000])


def test_each_column_is_the_statistic_that_it_is_named_for():
    samples = prompts("fr")[0][8_000:23_840]
    tracks, step = prosody_tracks(samples)[:, 20:40], prosody(samples)[2]
    named = dict(zip(ProsodyStage.columns, step, strict=True))
    voiced = tracks[0][tracks[0] > 0]
    assert named["voiced_share"] == pytest.approx(len(voiced) / 20)
    for name, track in {
        "pitch": voiced,
        "zcr": tracks[2],
        "dwt_a4": tracks[7],
        "mfcc_13": tracks[20],
    }.items():
        expected = track.mean(), track.std(), scipy.stats.skew(track), scipy.stats.kurtosis(track)
        found = [named[f"{name}_{moment}"] for moment in ("mean", "std", "skew", "kurt")]
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("numbers", [[1], range(1, 9), range(2, 9)], ids=["sine", "buzz", "no f0"])
def test_finds_known_pitches_over_the_whole_range(numbers):
    for pitch in np.geomspace(60, 400, 60):
        np.testing.assert_allclose(pitch_track(harmonics(pitch, numbers))[5:-5], pitch, rtol=0.01)


def test_follows_a_glide_in_noise():
    glide = np.geomspace(100, 250, len(TIME))
    found = pitch_track(harmonics(glide) + np.float32(0.05 * NOISE))
    np.testing.assert_allclose(found[5:-6], glide[::160][5:-5], rtol=0.02)


def test_pitch_of_speech_is_that_of_yin():
    samples = np.concatenate(prompts("ru")[:3])
    found, yin = (
        pitch_track(samples),
        librosa.yin(samples, fmin=60, fmax=400, sr=16_000, frame_length=800, hop_length=160),
    )
    assert 0.5 < np.mean(found > 0) < 0.9
    assert np.mean(np.abs(found / yin - 1)[found > 0] < 0.1) > 0.9


@pytest.mark.parametrize(
    "signal",
    [TIME * 0, TIME * 0 + 0.5, NOISE / 9, scipy.signal.lfilter([1, -1], 9, NOISE), TIME == 0.5],
    ids=["silence", "constant", "noise", "hiss", "click"],
)
def test_what_has_no_pitch_is_unvoiced_and_gives_no_nan(signal):
    rows = prosody(signal.astype(np.float32))
    assert np.isfinite(rows).all()
    assert not rows[:, [0, 1, 2, 3, -1]].any()


def test_a_pause_does_not_lower_the_pitch_of_a_slice():
    summary = prosody(np.r_[harmonics(200), np.zeros(16_000, np.float32)])[0]
    assert summary[0] == pytest.approx(200, rel=0.01)
    assert summary[-1] == pytest.approx(0.5, abs=0.03)


def test_the_table_has_a_summary_and_a_list_for_each_feature(tmp_path, client):
    write_audio(tmp_path / "in" / "a.wav", voice(5.5))
    slid_batch.extract(tmp_path / "in", tmp_path / "out", features="prosody", client=client)
    rows = table(tmp_path / "out", "features/prosody")
    assert list(rows.energy_mean_steps.map(len)) == [20, 8]
    np.testing.assert_allclose(rows.zcr_std_steps.map(np.mean), rows.zcr_std, rtol=1e-5)
