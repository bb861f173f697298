"""The network: standardise, an LSTM, dense layers of 64 and 32, and a logit for each label."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from slid_batch.lstm.plan import Logits, Sequences

_STEPS_PER_BATCH = 8192
# In standard deviations. A feature that hardly varied in training must not swamp the rest.
_FURTHEST = 10


class Network(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, hidden_units: int, labels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.lstm = nn.LSTM(features, hidden_units, batch_first=True)
        self.dense = nn.Sequential(
            nn.Linear(hidden_units, 64),
            nn.ReLU(),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Linear(32, labels),
        )

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> Self:
        hidden_units = weights["lstm.weight_hh_l0"].shape[1]
        with torch.device("meta"):
            network = cls(len(weights["mean"]), hidden_units, len(weights["dense.4.bias"]))
        network.load_state_dict(
            {name: value.clone() for name, value in weights.items()}, assign=True
        )
        return network

    @classmethod
    def from_bytes(cls, weights: bytes) -> Self:
        torch.set_num_threads(1)  # Dask gives each core a task of its own.
        return cls.of(load(weights))

    def to_bytes(self) -> bytes:
        return save({name: value.cpu().clone() for name, value in self.state_dict().items()})

    def initialise(self, sequences: Sequences, random: torch.Generator) -> None:
        """Take the scaling from `sequences`, and the weights from `random` alone."""
        steps = sequences[~np.isnan(sequences[:, :, 0])]
        variances, means = torch.var_mean(torch.from_numpy(steps), dim=0, correction=0)
        self.mean, self.scale = means, torch.where(variances > 1e-12, variances.rsqrt(), 0)
        units = self.lstm.hidden_size
        for weights in self.lstm.parameters():
            nn.init.uniform_(weights, -(units**-0.5), units**-0.5, random)
        # Open the forget gates, so that the cells keep their state at first.
        self.get_parameter("lstm.bias_ih_l0").data[units : 2 * units] += 1
        for layer in self.dense:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight, generator=random)
                nn.init.zeros_(layer.bias)

    def forward(
        self, sequences: Tensor, dropout: float = 0, random: torch.Generator | None = None
    ) -> Tensor:
        """The dense layers get the mean of the LSTM's outputs over a row's own steps.

        Padding comes after those steps and cannot change their outputs, so nothing is packed.
        """

        def drop(values: Tensor) -> Tensor:
            """A feature is dropped for a whole sequence: its next step would give it away."""
            if not dropout:
                return values
            kept = torch.rand(len(values), 1, values.shape[2], generator=random) >= dropout
            return values * (kept / (1 - dropout)).to(values.device)

        is_step = ~sequences[:, :, :1].isnan()
        inputs = ((sequences - self.mean) * self.scale).nan_to_num_().clamp_(-_FURTHEST, _FURTHEST)
        outputs, _ = self.lstm(drop(inputs))
        pooled = (outputs * is_step).sum(1, keepdim=True) / is_step.sum(1, keepdim=True)
        logits: Tensor = self.dense(drop(pooled)[:, 0])
        return logits

    @torch.no_grad()
    def logits(self, sequences: Sequences) -> Logits:
        size = max(_STEPS_PER_BATCH // sequences.shape[1], 1)
        batches = (sequences[start : start + size] for start in range(0, len(sequences), size))
        device = self.mean.device
        return np.concatenate([self(torch.tensor(x, device=device)).cpu().numpy() for x in batches])


def fastest_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
