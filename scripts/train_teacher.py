"""The voice embedder's teacher: Resemblyzer's encoder (Resemble AI, Apache 2.0).

Only its weights are read, so `pip install --no-deps resemblyzer==0.1.4` is enough.
"""

from importlib.metadata import distribution

import numpy as np
import scipy.fft
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from train_examples import SPEEDS, at_speed

from slid_batch.audio.samples import Floats
from slid_batch.features.filter_banks import mel_bank

_TAPER = np.hanning(401)[:-1].astype(np.float32)
_BANDS, _HOP, _FRAMES, _WIDTH = 40, 160, 160, 256
_EXCERPT = 31_000  # Samples that fill `_FRAMES` at the highest speed.
_KEPT_DIMENSIONS = 96


class Teacher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_BANDS, _WIDTH, 3, batch_first=True)
        self.linear = nn.Linear(_WIDTH, _WIDTH)
        path = distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt")
        weights = torch.load(str(path), map_location="cpu", weights_only=True)["model_state"]
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        self._bank = mel_bank(n_fft=len(_TAPER), bands=_BANDS)

    @torch.no_grad()
    def forward(self, speech: Floats) -> Tensor:
        """Return a row for each speed: the mean embedding of two excerpts."""
        starts = (0, len(speech) // 2)
        excerpts = [speech.take(start + np.arange(_EXCERPT), mode="wrap") for start in starts]
        sounds = [at_speed(excerpt, speed) for speed in SPEEDS for excerpt in excerpts]
        frames = np.stack([sliding_window_view(s, len(_TAPER))[::_HOP][:_FRAMES] for s in sounds])
        powers = np.abs(scipy.fft.rfft(frames * _TAPER)) ** 2 @ self._bank.T
        _, (states, _) = self.lstm(torch.from_numpy(powers))
        embeddings = nn.functional.normalize(self.linear(states[-1]).relu())
        return embeddings.view(len(SPEEDS), len(excerpts), -1).mean(1)


def lessons(embeddings: Tensor) -> Tensor:
    """Centre and half whiten the teacher's vectors, of which sex would otherwise be the most."""
    axes, sizes, _ = torch.linalg.svd(embeddings - embeddings.mean(0), full_matrices=False)
    targets: Tensor = (axes * sizes.sqrt())[:, :_KEPT_DIMENSIONS]
    return targets
