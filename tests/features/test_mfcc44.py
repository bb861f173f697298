import subprocess
import sys

import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slid_batch.features.filter_banks import mel_bank
from slid_batch.features.mfcc44 import mfcc44
from slid_batch.features.spectra import FrontEnd
from tests.helpers import voice
from tests.oracle import assert_agrees, librosa_mfcc44

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=.* is too large")
TIME = np.arange(64_000)


@settings(max_examples=150)
@given(
    length=st.integers(160, 5_000) | st.integers(16_000, 64_000) | st.sampled_from([512, 16_384]),
    seed=st.integers(0, 2**16),
    gain=st.sampled_from([0, 1e-6, 1e-3, 1, 40]),
    offset=st.sampled_from([0, 1e-3, -0.3, 0.9]),
    gap=st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_agrees_with_librosa_on_short_silent_clipped_and_offset_slices(
    length, seed, gain, offset, gap
):
    samples = np.clip(voice(4, seed)[:length] * gain + offset, -1, 1).astype(np.float32)
    samples[int(gap[0] * length) : int(gap[1] * length)] = 0
    assert_agrees(mfcc44(samples), librosa_mfcc44(samples))


@pytest.mark.parametrize(
    "signal",
    [TIME * 0 + 0.5, np.sin(TIME / 10), np.sin(TIME * np.pi / 256), (-1.0) ** TIME, TIME == 777],
    ids=["constant", "tone", "tone on a bin", "nyquist", "click"],
)
def test_agrees_with_librosa_on_degenerate_spectra(signal):
    samples = signal.astype(np.float32)
    assert_agrees(mfcc44(samples), librosa_mfcc44(samples))


def test_front_end_takes_other_frame_sizes():
    samples, bank = voice(1.01), mel_bank(n_fft=512, bands=40)
    energies, _ = FrontEnd(np.hanning(513)[:-1], hop=160, bank=bank)(samples)
    power = np.abs(librosa.stft(samples, n_fft=512, hop_length=160)) ** 2
    np.testing.assert_allclose(energies, bank @ power, rtol=1e-3)
    with pytest.raises(ValueError, match="no FFT"):
        FrontEnd(np.ones(1024), hop=160, bank=bank)


def test_a_damaged_filter_bank_on_disk_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = librosa.filters.mel(sr=16_000, n_fft=512, n_mels=20)
    np.testing.assert_array_equal(mel_bank(n_fft=512, bands=20), expected)
    np.testing.assert_array_equal(mel_bank(n_fft=512, bands=20), expected)
    for kept in tmp_path.rglob("*.npy"):
        kept.write_bytes(kept.read_bytes()[:200])
    np.testing.assert_array_equal(mel_bank(n_fft=512, bands=20), expected)


def test_compiles_where_no_cache_can_be_written():
    # numba finds no place to cache a function that has no source file, as on a read-only install.
    script = (
        "from slid_batch.features.compiled import compiled\n"
        "print(compiled('i8(i8)')(lambda x: x + 1)(41))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.stdout.strip() == b"42", done.stderr
