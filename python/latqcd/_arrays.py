"""Arrays of NumPy, CuPy and PyTorch, made into what the compiled half takes."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Complexes = NDArray[np.complex128]
Reals = NDArray[np.float64]

# DLPack's numbers for the kinds of memory.
CPU, CUDA, CUDA_MANAGED = 1, 2, 13


def _is_of(library: str, kind: str, array: object) -> bool:
    return library in sys.modules and isinstance(array, getattr(sys.modules[library], kind))


def is_on_gpu(array: Any) -> bool:
    if not hasattr(array, "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)


def complexes(reals: ArrayLike, *shape: int) -> Complexes:
    """The array of lists in which real and imaginary parts alternate."""
    return np.array(reals).view(np.complex128).reshape(shape)


def numbers(array: Any) -> Any:
    """An array that has a shape and can be sliced. It stays on a GPU if it is there."""
    if _is_of("torch", "Tensor", array):
        array = array.detach().resolve_conj().resolve_neg()
    if is_on_gpu(array):
        return array
    if np.ma.is_masked(array):
        raise InputError("the array has masked elements; give them values with its `filled`")
    try:
        found = np.asarray(array)
    except ValueError as error:
        raise InputError(f"this is no array of numbers: {error}") from None
    if found.dtype.kind not in "biufc":
        what = f"an array of {found.dtype}" if found.ndim else f"of type {type(array).__name__}"
        raise InputError(f"an array of numbers is needed, but this is {what}")
    return found


def on_host(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """As DLPack takes it: dense, aligned and writable. It is copied only if it must be."""
    return np.require(array, dtype, ["C", "A", "W", "E"])


def capsule(array: Any, stream: int | None) -> object:
    """The `numbers` as dense complex doubles. Those on a GPU are ready for work on the `stream`."""
    if not is_on_gpu(array):
        return on_host(array, np.complex128).__dlpack__()
    if _is_of("torch", "Tensor", array):
        array = array.to(sys.modules["torch"].complex128).contiguous()
    elif _is_of("cupy", "ndarray", array):
        with array.device:
            array = sys.modules["cupy"].ascontiguousarray(array, np.complex128)
    # DLPack calls the default stream 1.
    return array.__dlpack__(stream=None if stream is None else stream or 1)
