"""Compilation with numba, kept off the hot path."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}


def compiled(signature: str) -> Callable[[Function], Function]:
    """Compile a function when its module is imported, or load it from numba's cache.

    Local workers fork from a process that has done the import, so only that process compiles.
    """

    def decorate(function: Function) -> Function:
        options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
        try:
            return cast(Function, numba.njit(signature, cache=True, **options)(function))
        except (RuntimeError, OSError):  # Neither the install nor the home folder is writable.
            return cast(Function, numba.njit(signature, **options)(function))

    return decorate


def helper(function: Function) -> Function:
    """Let compiled functions call `function`. It is compiled and cached as part of them."""
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy")(function))
