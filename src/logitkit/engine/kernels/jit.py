"""How every kernel is compiled.

Numba's disk cache misses when a kernel takes or closes over another, and goes stale when a callee in
another file changes. So a kernel calls only kernels of its own file, by name.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache

from logitkit.progress import announce

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


class _TolerantCache(FunctionCache):
    """A cache whose damage, or a full disk, costs only a compilation. Numba's own raises."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            if found := super().load_overload(sig, target_context):
                return found
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
        announce("Compiling, once after an install")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached beside the source or in the user's cache."""
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # neither folder is writable
        compiled._cache = _TolerantCache(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A kernel that only kernels call. It is cached with them, and compiles faster without a wrapper."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return cast(Function, njit(**options)(function))
