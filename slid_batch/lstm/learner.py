"""A fit in progress. It can be saved as bytes after any block of rows, and resumed anywhere."""

import json
from typing import Self

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.adam import adam

from slid_batch.lstm.curves import Curves
from slid_batch.lstm.network import Network, fastest_device
from slid_batch.lstm.plan import Examples, Logits, Plan, Sequences

_LABEL_SMOOTHING = 0.1
_LONGEST_GRADIENT = 5.0
# The weights that are judged and kept are a running mean over about the last ninth of the steps.
_AVERAGING = 8
_SLOWEST_AVERAGING = 1e-3
_NETWORKS = ("learning", "averaged", "kept")


class Learner:
    def __init__(self, plan: Plan, tensors: dict[str, Tensor]) -> None:
        torch.set_num_threads(1)  # Dask and Ray give each core a fit of its own.
        self.plan, self._device = plan, fastest_device()
        self.curves = Curves(**json.loads(tensors["curves"].numpy().tobytes()))
        self._learning, self._averaged, self.kept = (
            Network.of(_under(name, tensors)).to(self._device) for name in _NETWORKS
        )
        self._weights = list(self._learning.parameters())
        self._adam = {
            key: value.to(self._device, copy=True) for key, value in _under("adam", tensors).items()
        }
        self._random = torch.Generator().set_state(tensors["random"])
        self._steps = int(tensors["steps"])
        self._sums = tensors["sums"].to(self._device, copy=True)  # Of this epoch: loss, hits, rows.

    @classmethod
    def start(cls, plan: Plan, sequences: Sequences) -> Self:
        """`sequences` are training rows, or a sample of them, to standardise by."""
        random = torch.Generator().manual_seed(plan.seed)
        with torch.random.fork_rng([]):
            network = Network(sequences.shape[2], plan.hidden_units, plan.labels)
        network.initialise(sequences, random)
        moments: dict[str, Tensor] = {}
        for number, weights in enumerate(network.parameters()):
            moments |= {
                f"{kind}.{number}": torch.zeros_like(weights) for kind in ("mean", "square")
            }
            moments[f"steps.{number}"] = torch.zeros(())
        return cls(plan, _tensors([network] * 3, moments, random, 0, torch.zeros(3), Curves()))

    @classmethod
    def from_bytes(cls, plan: Plan, state: bytes) -> Self:
        return cls(plan, load(state))

    def to_bytes(self) -> bytes:
        networks = [self._learning, self._averaged, self.kept]
        tensors = _tensors(networks, self._adam, self._random, self._steps, self._sums, self.curves)
        return save({name: value.cpu().clone() for name, value in tensors.items()})

    def learn(self, examples: Examples) -> None:
        """Take one pass over `examples`, in a random order."""
        order = torch.randperm(len(examples.codes), generator=self._random).numpy()
        # Equal batches, since a last one of a row or two would be a whole step of noise.
        for rows in np.array_split(order, -(-len(order) // self.plan.batch_size)):
            sequences, codes = (torch.from_numpy(x).to(self._device) for x in examples.take(rows))
            logits = self._learning(sequences, self.plan.dropout, self._random)
            loss = cross_entropy(logits, codes, label_smoothing=_LABEL_SMOOTHING)
            self._step(list(torch.autograd.grad(loss, self._weights)))
            self._sums[0] += loss.detach() * len(rows)
            self._sums[1] += (logits.argmax(1) == codes).sum()
            self._sums[2] += len(rows)

    @torch.no_grad()
    def _step(self, gradients: list[Tensor]) -> None:
        # torch.optim.Adam would import torch's compiler, which costs each worker two seconds.
        means, squares, steps = (
            [self._adam[f"{kind}.{number}"] for number in range(len(gradients))]
            for kind in ("mean", "square", "steps")
        )
        excess = (torch.nn.utils.get_total_norm(gradients) / _LONGEST_GRADIENT).clamp(min=1)
        adam(
            *(list[Tensor](self._weights), gradients, means, squares, [], steps),
            fused=True,
            grad_scale=excess,
            lr=self.plan.learning_rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )
        share = max(_AVERAGING / (_AVERAGING + self._steps), _SLOWEST_AVERAGING)
        for averaged, weights in zip(self._averaged.parameters(), self._weights, strict=True):
            averaged.lerp_(weights, share)
        self._steps += 1

    def judge(self, examples: Examples) -> tuple[float, float]:
        """Return the loss and the accuracy on validation rows, as the weights stand."""
        logits = torch.from_numpy(self.logits(examples.sequences))
        codes = torch.tensor(examples.codes)
        loss = cross_entropy(logits, codes, label_smoothing=_LABEL_SMOOTHING)
        return float(loss), float((logits.argmax(1) == codes).double().mean())

    def logits(self, sequences: Sequences) -> Logits:
        return self._averaged.logits(sequences)

    def end_epoch(self, validation: tuple[float, float] | None) -> None:
        loss, hits, rows = self._sums.tolist()
        self._sums.zero_()
        self.curves.add((loss / rows, hits / rows), validation)
        if self.curves.kept_epoch(self.plan) == self.curves.epochs:
            self.kept.load_state_dict(self._averaged.state_dict())

    def run_epoch(self, training: Examples, validation: Examples | None) -> None:
        self.learn(training)
        self.end_epoch(validation and self.judge(validation))


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {key.removeprefix(start): x for key, x in tensors.items() if key.startswith(start)}


def _tensors(
    networks: list[Network],
    moments: dict[str, Tensor],
    random: torch.Generator,
    steps: int,
    sums: Tensor,
    curves: Curves,
) -> dict[str, Tensor]:
    groups = dict(zip(_NETWORKS, (network.state_dict() for network in networks), strict=True))
    tensors = {
        f"{group}/{key}": value
        for group, members in (groups | {"adam": moments}).items()
        for key, value in members.items()
    }
    text = torch.frombuffer(bytearray(json.dumps(vars(curves)).encode()), dtype=torch.uint8)
    return tensors | {
        "random": random.get_state(),
        "steps": torch.tensor(steps),
        "sums": sums,
        "curves": text,
    }
