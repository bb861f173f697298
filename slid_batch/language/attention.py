"""Self-attention in which each frame stands for a number of frames."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from slid_batch.audio.samples import Floats
from slid_batch.features.compiled import compiled, helper

_LOG2_E, _LEAST_EXPONENT = np.float32(1 / np.log(2)), np.float32(-100)
# Two to the power of a fraction, within 0.01%: far finer than bfloat16.
_C1, _C2, _C3 = np.float32(0.69583), np.float32(0.22606), np.float32(0.078024)


def attend(query: Tensor, key: Tensor, value: Tensor, log_counts: Tensor) -> Tensor:
    """Each is (heads, frames, width), and `query` is already scaled."""
    if query.dtype == torch.bfloat16 and query.is_cpu:  # Three times the fused kernel's speed.
        scores = query @ key.mT
        _softmax(scores.view(torch.int16).flatten(0, 1).numpy(), log_counts.numpy())
        return scores @ value
    mask = log_counts[None].to(query.dtype)
    return functional.scaled_dot_product_attention(
        query[None], key[None], value[None], mask, scale=1.0
    )[0]


@helper
def _ordered(bits: np.int16) -> np.int16:
    """Flip a negative float's magnitude, so that floats order as integers: those vectorise."""
    return np.int16(bits ^ ((bits >> 15) & 0x7FFF))


@helper
def _widened(bits: np.int16) -> np.float32:
    return np.int32(np.int32(bits) << 16).view(np.float32)


@compiled("void(i2[:, ::1], f4[::1])")
def _softmax(scores: NDArray[np.int16], bias: Floats) -> None:
    """Add a small `bias` to rows of bfloat16 and take their softmax, in place.

    A bfloat16 is the upper half of a float32, and a power of two is an exponent's bits.
    """
    powers = np.empty(scores.shape[1], np.float32)
    for index in range(len(scores)):
        row, top = scores[index], np.int16(-(2**15))
        for i in range(len(row)):
            top = max(top, _ordered(row[i]))
        highest, total = _widened(_ordered(top)), np.float32(0)
        for i in range(len(row)):
            exponent = max((_widened(row[i]) - highest + bias[i]) * _LOG2_E, _LEAST_EXPONENT)
            whole = np.floor(exponent)
            rest = exponent - whole
            power = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            powers[i] = power * (np.float32(1) + rest * (_C1 + rest * (_C2 + rest * _C3)))
            total += powers[i]
        for i in range(len(row)):
            row[i] = (np.float32(powers[i] / total).view(np.int32) + 0x8000) >> 16
