"""A small time-delay network that describes voices, run in NumPy.

`scripts/train_embedder.py` makes its weights.
"""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from slid_batch.audio.samples import Floats
from slid_batch.diarization.spectra import magnitudes, mel_filters

BANDS, HOP = 80, 256
STACKED, STRIDE = 4, 2
DILATIONS = (1, 2, 3)
VARIANCE_FLOOR = 1e-4

# Hamming's window would leak into the empty upper half of telephone audio.
_TAPER = np.hanning(512).astype(np.float32)
_POWER_FLOOR = 3e-4


def band_powers(samples: Floats) -> Floats:
    """Return shape (frames, BANDS)."""
    return magnitudes(samples, taper=_TAPER, hop=HOP) ** 2 @ mel_filters(BANDS)


def levels(powers: Floats) -> Floats:
    """Take the gain out of each (frames, BANDS) matrix, and compress it.

    The mean spectrum stays in: within a recording, the microphone helps to tell who is speaking.
    """
    gain = powers.mean(axis=(-2, -1), keepdims=True) + 1e-20
    compressed: Floats = np.log(powers / gain + _POWER_FLOOR) / 3 + 1
    return compressed


class Tdnn:
    def __init__(self, weights: Path) -> None:
        self._tensors = {name: half.astype(np.float32) for name, half in load_file(weights).items()}
        self.dimensions = len(self._tensors["voice.bias"])

    def __call__(self, sound: Floats) -> Floats:
        frames = levels(band_powers(sound))
        starts = np.arange(0, len(frames) - STACKED + 1, STRIDE)
        rows = frames[starts[:, None] + np.arange(STACKED)].reshape(len(starts), -1)
        rows = np.maximum(self._linear("stem", rows), 0)
        for index, reach in enumerate(DILATIONS):
            around = np.zeros((len(rows), 3, rows.shape[1]), np.float32)
            around[reach:, 0], around[:, 1], around[:-reach, 2] = rows[:-reach], rows, rows[reach:]
            rows += np.maximum(self._linear(f"block{index}", around.reshape(len(rows), -1)), 0)
        rows = np.maximum(self._linear("wide", rows), 0)
        pooled = np.r_[rows.mean(axis=0), np.sqrt(rows.var(axis=0) + VARIANCE_FLOOR)]
        return self._linear("voice", pooled)

    def _linear(self, name: str, rows: Floats) -> Floats:
        return rows @ self._tensors[f"{name}.weight"] + self._tensors[f"{name}.bias"]
