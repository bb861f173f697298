"""A plug-in voice embedder: any ONNX model with the input and output of WeSpeaker's."""

from pathlib import Path

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.diarization.spectra import magnitudes, mel_filters
from slid_batch.errors import UsageError
from slid_batch.pretrained import onnx_session

_BANDS, _HOP = 80, 160
_TAPER = np.hamming(400).astype(np.float32)
_FULL_SCALE = np.float32(2**15)


def fbank(samples: Floats) -> Floats:
    """Return Kaldi's log mel energies, with a Hamming window and no dither: shape (frames, 80)."""
    powers = magnitudes(samples * _FULL_SCALE, taper=_TAPER, hop=_HOP) ** 2 @ mel_filters(_BANDS)
    logarithms: Floats = np.log(np.maximum(powers, np.finfo(np.float32).eps))
    return logarithms


class WeSpeaker:
    spread: float | None = None

    def __init__(self, model: Path) -> None:
        try:
            self._session = onnx_session(model)
            self._input = self._session.get_inputs()[0].name
            # Two lengths, because a model may have been exported for only one.
            [self.dimensions] = {self(np.zeros(n * SAMPLE_RATE, np.float32)).size for n in (1, 2)}
        except Exception as error:  # ONNX Runtime's errors share no root.
            raise UsageError(
                f"{model} is not a WeSpeaker-style embedder: {' '.join(str(error).split())}\n"
                f"It must be an ONNX model from (batch, frames, {_BANDS}) to (batch, dimensions)."
            ) from None

    def __call__(self, sound: Floats) -> Floats:
        frames = fbank(sound)
        outputs = self._session.run(None, {self._input: (frames - frames.mean(axis=0))[None]})
        return np.asarray(outputs[-1], np.float32).ravel()
