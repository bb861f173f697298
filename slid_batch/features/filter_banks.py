"""librosa's filter banks, kept on disk because importing them costs every process two seconds."""

import io
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import platformdirs

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.storage import Location


def mel_bank(*, n_fft: int, bands: int) -> Floats:
    """Return Slaney's mel filters from 0 Hz to 8 kHz, of shape (bands, n_fft // 2 + 1)."""
    folder = Location.parse(platformdirs.user_cache_dir("slid-batch"))
    kept = folder / f"mel-{n_fft}-{bands}-librosa-{version('librosa')}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(io.BytesIO(kept.read_bytes())), np.float32)

    import librosa

    bank: Floats = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=n_fft, n_mels=bands)
    with suppress(OSError), kept.create() as file:
        np.save(file, bank)
    return bank
