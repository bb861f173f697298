"""Linear layers in the fastest arithmetic that is right on this hardware."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slid_batch.audio.samples import Floats
from slid_batch.errors import UsageError
from slid_batch.features.compiled import compiled

Linear = Callable[[Tensor], Tensor]
"""From float32 rows to float32 rows."""

_ZERO_POINT = 128
_TYPICAL_ROWS, _ROW_STEP = 200, 8


@dataclass(frozen=True)
class Arithmetic:
    """`name` is how weights are multiplied. Sums, norms and the softmax stay in float32."""

    name: str
    device: str
    attention_type: torch.dtype

    @classmethod
    def choose(cls, name: str = "auto") -> Arithmetic:
        if name != "int8" and torch.cuda.is_available():
            name = "float16" if name == "auto" else name
            return cls(name, "cuda", getattr(torch, name))
        if name == "auto":
            name = "int8" if _has_onednn() else "float32"
        if name == "int8" and not _has_onednn():
            raise UsageError('int8 needs an x86 processor with AVX2. Set arithmetic = "auto".')
        is_brief = name == "bfloat16" or (name == "int8" and _has_bfloat16())
        return cls(name, "cpu", torch.bfloat16 if is_brief else torch.float32)

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> Linear:
        bias = torch.zeros(len(weight)) if bias is None else bias
        if self.name == "int8":
            return _Int8Linear(weight, bias)
        kind = getattr(torch, self.name)
        weight, bias = weight.to(self.device, kind), bias.to(self.device, kind)
        if self.device == "cpu" and _has_onednn() and (kind == torch.float32 or _has_bfloat16()):
            # Twice the speed of torch's own choice, MKL, on AMD processors.
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
            multiply = torch.ops.mkldnn._linear_pointwise
            return lambda rows: multiply(rows.to(kind), packed, bias, "none", [], "").float()
        return lambda rows: torch.nn.functional.linear(rows.to(kind), weight, bias).float()


class _Int8Linear:
    """A scale for each output and for each input row. One for all rows costs accuracy."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._multiply = _product(weight, in_pairs=not _has_vnni())
        self._bias = bias

    def __call__(self, rows: Tensor) -> Tensor:
        # oneDNN generates a kernel for each number of rows, which takes longer than a few more.
        count = len(rows)
        spare = -count % _ROW_STEP if count > 2 * _ROW_STEP else 0
        levels, scales = map(torch.from_numpy, _quantise(rows.contiguous().numpy(), spare, False))
        products = self._multiply(levels)[:count]
        return torch.addcmul(self._bias, products, scales, out=products)


def _product(weight: Tensor, *, in_pairs: bool) -> Linear:
    """Round `weight` to levels, and return what multiplies other levels by it.

    Without VNNI, neighbouring products are added in 16 bits. With `in_pairs` those cannot overflow,
    at less cost in accuracy than weights of 7 bits.
    """
    levels, row_scales = _quantise(weight.contiguous().numpy(), 0, in_pairs)
    signed = torch.from_numpy((levels ^ _ZERO_POINT).view(np.int8))
    packed = torch.ops.onednn.qlinear_prepack(signed, None)
    scales, zeros = torch.from_numpy(row_scales[:, 0]), torch.zeros(len(weight), dtype=torch.int64)
    return lambda rows: torch.ops.onednn.qlinear_pointwise.default(
        *(rows, 1.0, _ZERO_POINT, packed, scales, zeros, None),
        *(1.0, 0, torch.float32, "none", [], ""),
    )


@compiled("Tuple((u1[:, ::1], f4[:, ::1]))(f4[:, ::1], i8, b1)")
def _quantise(rows: Floats, spare: int, in_pairs: bool) -> tuple[NDArray[np.uint8], Floats]:
    """Return the levels, with `spare` rows of any value after them, and each row's scale.

    No level is over 127, and with `in_pairs` no sum of two neighbours is over 128.
    """
    levels = np.empty((len(rows) + spare, rows.shape[1]), np.uint8)
    scales = np.empty((len(rows), 1), np.float32)
    bits = rows.view(np.int32)
    for row in range(len(rows)):
        # Magnitudes order as their bits do, and a maximum of integers vectorises.
        top = np.int32(1 << 23)
        for column in range(rows.shape[1]):
            top = max(top, np.int32(bits[row, column] & np.int32(0x7FFFFFFF)))
        for column in range(rows.shape[1] - 1 if in_pairs else 0):
            pair = rows[row, column] + rows[row, column + 1]
            top = max(top, np.float32(abs(pair)).view(np.int32))
        scales[row, 0] = max(float(np.int32(top).view(np.float32)), 1e-20) / 127
        inverse = np.float32(1 / scales[row, 0])
        for column in range(rows.shape[1]):
            levels[row, column] = np.int32(rows[row, column] * inverse + np.float32(128.5))
    return levels, scales


@cache
def _has_vnni() -> bool:
    """Found by trying the largest products, as oneDNN can be told to leave VNNI unused."""
    sums = _product(torch.ones(64, 64), in_pairs=False)(
        torch.full((64, 64), 255, dtype=torch.uint8)
    )
    return torch.allclose(sums, torch.tensor(64.0 * 127))


def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx2"))


def _has_bfloat16() -> bool:
    """oneDNN also emulates bfloat16, more slowly than float32."""
    is_native = torch.cpu.get_capabilities().get("avx512_bf16")
    return bool(is_native and torch.ops.mkldnn._is_mkldnn_bf16_supported())
