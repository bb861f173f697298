"""Whisper, cut down to what names a language: the encoder, and one decoder step.

Whisper pads every clip to 30 s, and is less accurate without the padding. Here a few frames stand
for all of it, each weighted in attention by the number that it replaces. In the same way, the later
layers see only every second frame of the speech.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.errors import UsageError
from slid_batch.language.arithmetic import Arithmetic, Linear
from slid_batch.language.log_mel import HOP, log_mel
from slid_batch.language.models import Checkpoint

LONGEST = 29 * SAMPLE_RATE

_HEAD_WIDTH = 64
_FRAME = 2 * HOP
_FADING_FRAMES = 5
_LOADING_THREADS = 2


@dataclass(frozen=True)
class _Weights:
    """The tensors of a checkpoint whose names begin with `prefix`."""

    file: Path
    arithmetic: Arithmetic
    prefix: str = "model"

    def __truediv__(self, name: str) -> _Weights:
        return _Weights(self.file, self.arithmetic, f"{self.prefix}.{name}")

    def layers(self, count: int) -> list[_Weights]:
        return [self / f"layers.{index}" for index in range(count)]

    def __getitem__(self, name: str) -> Tensor:
        return self.rows(name, slice(None))

    def rows(self, name: str, wanted: slice | list[int]) -> Tensor:
        # Opened for each tensor: pages that stay mapped count as the worker's memory.
        try:
            with safe_open(self.file, "pt") as tensors:
                tensor: Tensor = tensors.get_tensor(f"{self.prefix}.{name}")
                return tensor[wanted].to(torch.float32, copy=True)
        except SafetensorError as error:
            raise UsageError(f"{self.file} is damaged ({error}). Fetch or copy it again.") from None

    def linear(self) -> Linear:
        return self.arithmetic.linear(self["weight"], self["bias"])

    def norm(self) -> Linear:
        gain, bias = (self[name].to(self.arithmetic.device) for name in ("weight", "bias"))
        return lambda rows: torch.layer_norm(rows, gain.shape, gain, bias)


class _FeedForward:
    def __init__(self, weights: _Weights) -> None:
        self._norm = (weights / "final_layer_norm").norm()
        self._widen, self._narrow = (weights / "fc1").linear(), (weights / "fc2").linear()

    def __call__(self, rows: Tensor) -> Tensor:
        return self._narrow(torch.ops.aten.gelu_(self._widen(self._norm(rows)))).add_(rows)


class _EncoderLayer:
    def __init__(self, weights: _Weights) -> None:
        own = weights / "self_attn"
        query, query_bias = (
            own[f"q_proj.{name}"] / _HEAD_WIDTH**0.5 for name in ("weight", "bias")
        )
        self._norm = (weights / "self_attn_layer_norm").norm()
        self._project = weights.arithmetic.linear(
            torch.cat([query, own["k_proj.weight"], own["v_proj.weight"]]),
            torch.cat([query_bias, torch.zeros_like(query_bias), own["v_proj.bias"]]),
        )
        self._join = (own / "out_proj").linear()
        self._feed_forward = _FeedForward(weights)
        self._type = weights.arithmetic.attention_type

    def __call__(self, frames: Tensor, log_counts: Tensor) -> Tensor:
        heads = self._project(self._norm(frames)).view(len(frames), 3, -1, _HEAD_WIDTH)
        query, key, value = heads.permute(1, 2, 0, 3).to(
            self._type, memory_format=torch.contiguous_format
        )
        if self._type == torch.bfloat16 and frames.is_cpu:  # Twice the fused kernel's speed.
            mixed = torch.baddbmm(log_counts.to(self._type), query, key.mT).softmax(-1) @ value
        else:
            [mixed] = functional.scaled_dot_product_attention(
                query[None], key[None], value[None], log_counts[None].to(self._type), scale=1.0
            )
        rows = mixed.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format)
        return self._feed_forward(self._join(rows.flatten(1)).add_(frames))


class _DecoderLayer:
    """A layer for the first token alone.

    That token attends only to itself, so self-attention is one matrix. In cross-attention the key
    and value matrices are applied to the one query, not to every frame.
    """

    def __init__(self, weights: _Weights) -> None:
        own, cross, linear = (
            weights / "self_attn",
            weights / "encoder_attn",
            weights.arithmetic.linear,
        )
        join = own["out_proj.weight"]
        self._own_norm = (weights / "self_attn_layer_norm").norm()
        self._own = linear(
            join @ own["v_proj.weight"], join @ own["v_proj.bias"] + own["out_proj.bias"]
        )
        self._cross_norm = (weights / "encoder_attn_layer_norm").norm()
        self._query, self._value = (cross / "q_proj").linear(), (cross / "v_proj").linear()
        self._unkey = linear(cross["k_proj.weight"].T / _HEAD_WIDTH**0.5)
        self._join = (cross / "out_proj").linear()
        self._feed_forward = _FeedForward(weights)
        heads = torch.eye(len(join) // _HEAD_WIDTH, device=weights.arithmetic.device)
        self._head_columns = heads.repeat_interleave(_HEAD_WIDTH, dim=1)

    def __call__(self, token: Tensor, frames: Tensor, log_counts: Tensor) -> Tensor:
        token = token + self._own(self._own_norm(token))
        probes = self._unkey(self._query(self._cross_norm(token)) * self._head_columns)
        heard = (probes @ frames.T + log_counts).softmax(-1) @ frames
        values = (self._value(heard) * self._head_columns).sum(0, keepdim=True)
        return self._feed_forward(token + self._join(values))


class Whisper:
    """`languages` are the ISO codes of its logits.

    With ample `padding_frames` and a `full_share` of 1, this is Whisper exactly.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        arithmetic: Arithmetic,
        *,
        padding_frames: int = 32,
        full_share: float = 0.5,
    ) -> None:
        self._padding_frames = padding_frames
        sizes = checkpoint.sizes
        self._full_layers = round(full_share * sizes["encoder_layers"])
        weights = _Weights(checkpoint.weights_file, arithmetic)
        encoder, decoder = weights / "encoder", weights / "decoder"
        self._device = arithmetic.device
        self._bands = sizes["num_mel_bins"]
        self._convolutions = [
            arithmetic.linear(encoder[f"{name}.weight"].flatten(1), encoder[f"{name}.bias"])
            for name in ("conv1", "conv2")
        ]
        self._positions = encoder["embed_positions.weight"].to(self._device)
        # A job of one file waits for this, and has a core to spare.
        with ThreadPoolExecutor(_LOADING_THREADS) as pool:
            self._encoder = list(pool.map(_EncoderLayer, encoder.layers(sizes["encoder_layers"])))
            self._decoder = list(pool.map(_DecoderLayer, decoder.layers(sizes["decoder_layers"])))
        self._encoder_norm = (encoder / "layer_norm").norm()
        self._decoder_norm = (decoder / "layer_norm").norm()
        tokens = [sizes["decoder_start_token_id"], *checkpoint.language_tokens.values()]
        embeddings = decoder.rows("embed_tokens.weight", tokens).to(self._device)
        self._start = embeddings[:1] + decoder["embed_positions.weight"][0].to(self._device)
        self.languages, self._embeddings = tuple(checkpoint.language_tokens), embeddings[1:]

    @torch.inference_mode()
    def states(self, samples: Floats) -> Floats:
        """Return the encoder's state for each 20 ms of at most `LONGEST` samples."""
        frames, counts = self._encode(samples)
        return frames.repeat_interleave(counts, dim=0)[: -(-len(samples) // _FRAME)].cpu().numpy()

    @torch.inference_mode()
    def logits(self, samples: Floats) -> Floats:
        """Return a logit for each of `languages`, from at most `LONGEST` samples."""
        frames, counts = self._encode(samples)
        token, log_counts = self._start, counts.log()
        for layer in self._decoder:
            token = layer(token, frames, log_counts)
        return (self._embeddings @ self._decoder_norm(token)[0]).cpu().numpy()

    def _encode(self, samples: Floats) -> tuple[Tensor, Tensor]:
        """Return the frames, and how many of Whisper's 1,500 each stands for."""
        heard = len(samples) // _FRAME + _FADING_FRAMES
        padded = np.pad(samples, (0, (heard + 1) * _FRAME - len(samples)))
        frames = torch.from_numpy(log_mel(padded, bands=self._bands)).to(self._device)
        for stride, convolve in enumerate(self._convolutions, start=1):
            triples = functional.pad(frames, (0, 0, 1, 1)).unfold(0, 3, stride).flatten(1)
            frames = functional.gelu(convolve(triples))
        # The stretches grow away from the speech. The last frame heard is pure padding.
        growth = np.linspace(0, 1, self._padding_frames + 1) ** 1.5
        padding = np.round(heard + (len(self._positions) - heard) * growth).astype(np.int64)
        edges = torch.from_numpy(np.union1d(np.arange(heard), padding)).to(self._device)
        is_last = edges[:-1] == len(self._positions) - 1  # The convolutions make it unlike others.
        frames = frames[edges[:-1].clamp(max=heard - 1) + is_last]
        frames += self._positions[(edges[:-1] + edges[1:]) // 2]
        counts = edges.diff()
        for depth, layer in enumerate(self._encoder):
            if depth == self._full_layers:
                frames, counts = _thin(frames, counts, pairs=(heard - _FADING_FRAMES) // 2)
            frames = layer(frames, counts.log())
        return self._encoder_norm(frames), counts


def _thin(frames: Tensor, counts: Tensor, *, pairs: int) -> tuple[Tensor, Tensor]:
    """Let one frame stand for each of the first pairs. Their mean would serve less well."""
    speech, rest = slice(0, 2 * pairs, 2), slice(2 * pairs, None)
    return torch.cat([frames[speech], frames[rest]]), torch.cat([2 * counts[speech], counts[rest]])
