"""Taking in arrays of PyTorch, CuPy and the other array-API libraries, which stay on their device."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from logitkit.engine.arrays import Array, namespace
from logitkit.errors import DataError


def is_device_array(data: object) -> bool:
    """Whether `data` is such an array. Lazy ones (Dask's) have no DLPack."""
    return not isinstance(data, np.ndarray) and hasattr(type(data), "__dlpack__") and hasattr(data, "device")


def device_array(array: Array, name: str) -> Array:
    """The same memory, fit for the engine: dense, real, and outside any graph of gradients."""
    xp = namespace(array)
    if "sparse" in str(getattr(array, "layout", "")):
        raise DataError(f"{name} is a sparse tensor. Make it dense, or convert it to a SciPy sparse matrix.")
    if xp.isdtype(array.dtype, "complex floating"):
        raise DataError(f"Complex data not supported: {name} must hold real numbers.")
    if "float64" not in xp.__array_namespace_info__().dtypes(device=array.device, kind="real floating"):
        raise DataError(
            f"{name} is on {array.device}, which has no float64, and sums in float32 do not reach the "
            "optimum. Move it to the CPU."
        )
    return array.detach() if getattr(array, "requires_grad", False) else array


def working_on(array: Array) -> AbstractContextManager[Any]:
    """Make the array's GPU the current one: CuPy computes there, wherever its operands are."""
    cupy = sys.modules.get("cupy")
    return array.device if cupy and isinstance(array, cupy.ndarray) else nullcontext()
