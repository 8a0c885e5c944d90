"""How every kernel is compiled.

Numba's disk cache misses when a kernel takes or closes over another, and goes stale when a callee in
another file changes. So a kernel calls only kernels of its own file, by name.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached beside the source or in the user's cache."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither folder is writable
        return cast(Function, njit(**_OPTIONS)(function))
