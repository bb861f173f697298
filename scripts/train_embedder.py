"""Train the bundled time-delay network from scratch, on one core that has bfloat16 arithmetic.

    python scripts/train_embedder.py CORPORA slid_batch/diarization/weights/tdnn.safetensors

CORPORA holds the folders named in `train_examples.SOURCES`, each with a manifest.csv of path,
speaker and duration_s. The file's metadata lists the speakers that were held out for tests.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import Tensor, nn
from torch.nn import functional
from train_examples import SPEEDS, at_speed, crops, read_speakers, speech_of

from slid_batch.audio.samples import Floats
from slid_batch.diarization import tdnn
from slid_batch.engine.allocator import reuse_freed_memory

WIDTH, WIDE, DIMENSIONS = 128, 384, 128
STEPS, VOICES_PER_STEP = 4000, 64
RATE, MATRIX_RATE, DECAY = 4e-3, 9e-3, 0.1
MARGIN, CENTRE_SCALE, PAIR_SCALE, CENTRE_PULL = 0.15, 20.0, 14.0, 0.4
CREDIT = (
    "Trained on Mozilla Common Voice 6.1 (CC0), VoxLingua107 (Valk and Alumäe, CC BY 4.0) and "
    "Swathanthra Malayalam Computing's speech corpus (CC BY-SA 3.0)."
)


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, rows: Tensor) -> Tensor:
        normed: Tensor = self.norm(self.linear(rows.flatten(0, -2)))
        return normed.view(*rows.shape[:-1], -1)

    def folded(self) -> tuple[Floats, Floats]:
        """Return the one matrix and bias that do the work of both parts."""
        fused = nn.utils.fuse_linear_bn_eval(self.linear, self.norm)
        return fused.weight.detach().numpy().T, fused.bias.detach().numpy()


class Network(nn.ModuleDict):
    """`tdnn.Tdnn`, with gradients."""

    def __init__(self) -> None:
        super().__init__({f"block{i}": Layer(3 * WIDTH, WIDTH) for i in range(len(tdnn.DILATIONS))})
        self["stem"] = Layer(tdnn.STACKED * tdnn.BANDS, WIDTH)
        self["wide"], self["voice"] = Layer(WIDTH, WIDE), Layer(2 * WIDE, DIMENSIONS)

    def forward(self, frames: Tensor) -> Tensor:
        rows = self["stem"](frames.unfold(1, tdnn.STACKED, tdnn.STRIDE).mT.flatten(2)).relu()
        for index, reach in enumerate(tdnn.DILATIONS):
            before, after = (functional.pad(rows, (0, 0, n, -n)) for n in (reach, -reach))
            rows = rows + self[f"block{index}"](torch.cat([before, rows, after], 2)).relu()
        rows = self["wide"](rows).relu()
        mean = rows.mean(1, dtype=torch.float32)
        variance = (rows.square().mean(1, dtype=torch.float32) - mean.square()).relu()
        voice: Tensor = self["voice"](torch.cat([mean, (variance + tdnn.VARIANCE_FLOOR).sqrt()], 1))
        return voice


def identity_loss(heard: Tensor, labels: Tensor, centres: Tensor, margin: float) -> Tensor:
    """Each crop must pick its voice's centre from all, and its twin from the rest of the batch."""
    rows = torch.arange(len(heard))
    to_centres = heard @ centres.T
    to_centres[rows, labels] -= margin
    to_crops = (heard @ heard.T).fill_diagonal_(-torch.inf)
    by_centre = functional.cross_entropy(CENTRE_SCALE * to_centres, labels)
    return by_centre + functional.cross_entropy(PAIR_SCALE * to_crops, rows ^ 1)


def train(voices: list[Floats]) -> Network:
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    network = Network()
    # Running means: a voice comes up too seldom for gradients to place its centre.
    centres = torch.zeros(len(voices), DIMENSIONS)
    matrices = [weight for weight in network.parameters() if weight.ndim == 2]
    others = [weight for weight in network.parameters() if weight.ndim == 1]
    optimisers = [
        torch.optim.Muon(matrices, MATRIX_RATE, DECAY, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, RATE),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(step / 30, 1 - step / STEPS))
        for one in optimisers
    ]
    shares = np.sqrt([len(voice) for voice in voices])
    for step in range(STEPS):
        chosen = random.choice(len(voices), VOICES_PER_STEP, False, shares / shares.sum()).tolist()
        labels = torch.tensor(chosen).repeat_interleave(2)
        with torch.autocast("cpu", torch.bfloat16):
            heard = network(torch.from_numpy(crops(voices, chosen, random)))
        heard = functional.normalize(heard.float())
        loss = identity_loss(heard, labels, centres, MARGIN * step / STEPS)
        torch.autograd.backward(loss)
        pulls = CENTRE_PULL * (heard[::2] + heard[1::2]).detach()
        centres[chosen] = functional.normalize(centres[chosen] + pulls)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    return network.eval()


def save(network: Network, held_out: list[str], path: Path) -> None:
    tensors = {}
    for name, layer in network.items():
        assert isinstance(layer, Layer)
        for part, values in zip(("weight", "bias"), layer.folded(), strict=True):
            tensors[f"{name}.{part}"] = np.ascontiguousarray(values, np.float16)
    save_file(tensors, path, {"held_out": json.dumps(held_out), "credit": CREDIT})


def main(corpora: Path, destination: Path) -> None:
    torch.set_num_threads(1)
    reuse_freed_memory()
    files, held_out = read_speakers(corpora)
    speeches = map(speech_of, files.values())
    voices = [tdnn.band_powers(at_speed(one, speed)) for one in speeches for speed in SPEEDS]
    save(train(voices), held_out, destination)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
