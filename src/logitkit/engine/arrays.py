"""The few array operations that differ between NumPy and an array on another device."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A NumPy array or one of any array-API library. It has a row's worth of data per entry and stays where it is.
Array: TypeAlias = Any
# Always NumPy, in host memory: coefficients and sums.
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.integer]


def namespace(array: Array) -> Any:
    """The module whose functions work on `array`."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_host(array: Array) -> NDArray[Any]:
    """Bring a small result back as a NumPy array."""
    if isinstance(array, np.ndarray):
        return array
    from array_api_compat import is_cupy_array, is_torch_array, to_device

    # PyTorch's DLPack refuses any GPU but the current one, and older CuPy's cannot copy to the host.
    if is_torch_array(array) or is_cupy_array(array):
        array = to_device(array, "cpu")
    return np.from_dlpack(array, device="cpu")


def to_device(values: Array, array: Array) -> Array:
    """Put `values` on the device of `array`, unless they are there."""
    if isinstance(array, np.ndarray) or not isinstance(values, np.ndarray):
        return values
    return namespace(array).asarray(np.ascontiguousarray(values), device=array.device)


def as_type(array: Array, dtype: Any) -> Array:
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    return namespace(array).astype(array, dtype, copy=False)


def as_float64(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array.astype(np.float64, copy=False)
    return as_type(array, namespace(array).float64)


def row_sums(array: Array) -> Floats:
    """Sum a (K, n) array over its n rows of data."""
    if isinstance(array, np.ndarray):
        return np.add.reduce(array, axis=1).astype(np.float64, copy=False)
    return as_float64(to_host(namespace(array).sum(array, axis=1)))


def take_rows(array: Array, index: slice | Indices) -> Array:
    if isinstance(index, slice):
        return array[index, ...]
    if isinstance(array, np.ndarray):
        return array[index]
    return namespace(array).take(array, to_device(index, array), axis=0)


def indicators(codes: Array, count: int) -> Array:
    """A (count, n) mask that is true where a row has that code."""
    return to_device(np.arange(count), codes)[:, None] == codes


def sum_by_code(codes: Array, values: Array | None, count: int) -> Floats:
    """The total of `values`, or the number of rows, for each code."""
    if isinstance(codes, np.ndarray):
        return np.bincount(codes, values, count).astype(np.float64, copy=False)
    mask = as_float64(indicators(codes, count))
    return row_sums(mask if values is None else mask * values)


def own_entries(array: Array, codes: Array) -> Array:
    """From a (K, n) array, the (1, n) entries at each row's own code."""
    xp = namespace(array)
    places = as_type(codes, xp.int64) * codes.shape[0] + xp.arange(codes.shape[0], device=codes.device)
    return xp.take(xp.reshape(array, (-1,)), places)[None, :]


def subtract_at(array: Array, codes: Array) -> Array:
    """A copy of a (K, n) array with 1 taken from each row's own code."""
    if not isinstance(array, np.ndarray) or len(array) < 8:
        return array - as_type(indicators(codes, array.shape[0]), array.dtype)
    result = array.copy()
    result.ravel()[codes.astype(np.intp) * len(codes) + np.arange(len(codes))] -= 1.0
    return result
