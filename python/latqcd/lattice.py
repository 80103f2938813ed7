"""A lattice, and this rank's box of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from .errors import InputError

Extents = tuple[int, int, int, int]


class Lattice:
    """The sites of a field. Extents are in the deck's order x, y, z, t; an array's axes are the reverse."""

    def __init__(self, size: Sequence[int] | _native.Lattice) -> None:
        """The lattice of this size. Collective."""
        self._native = (
            size if isinstance(size, _native.Lattice) else _native.Lattice({"size": size})
        )

    def _extents(self, which: int) -> Extents:
        x, y, z, t = self._native.geometry()[which]
        return x, y, z, t

    @property
    def size(self) -> Extents:
        """The extents of the whole."""
        return self._extents(0)

    @property
    def grid(self) -> Extents:
        """The ranks along each axis."""
        return self._extents(1)

    @property
    def local(self) -> Extents:
        """The extents of this rank's box."""
        return self._extents(2)

    @property
    def origin(self) -> Extents:
        """The first site of this rank's box."""
        return self._extents(3)

    @property
    def box(self) -> tuple[slice, ...]:
        """The index that takes this rank's sites from an array of the whole lattice."""
        return self._box_at(self.origin)

    def _box_at(self, origin: Sequence[int]) -> tuple[slice, ...]:
        return tuple(slice(first, first + n) for first, n in zip(origin, self.local))[::-1]

    def coordinates(self) -> tuple[NDArray[np.int64], ...]:
        """x, y, z and t on the whole lattice, as arrays that broadcast over this rank's sites."""
        return tuple(np.ogrid[self.box])[::-1]

    def slice_sums(self, array: ArrayLike) -> NDArray[Any]:
        """Sums an array [t, z, y, x, ...] of this rank's sites over space and ranks, to [t, ...].

        The sums are exact, and so the same on any ranks. Collective.
        """
        sites = self._own(array)
        kind = np.complex128 if sites.dtype.kind == "c" else np.float64
        sums = self._native.slice_sums(_arrays.on_host(sites, kind).__dlpack__())
        return np.array(sums).view(kind).reshape(self.size[3], *sites.shape[4:])

    def gather(self, array: ArrayLike) -> NDArray[Any]:
        """The array of the whole lattice on every rank, from each rank's sites. Collective."""
        sites = self._own(array)
        whole = np.empty(self.size[::-1] + sites.shape[4:], sites.dtype)
        for origin, part in self._native.gather(sites.tobytes(), f"{sites.dtype} {sites.shape}"):
            whole[self._box_at(origin)] = np.frombuffer(part, sites.dtype).reshape(sites.shape)
        return whole

    def _own(self, array: Any) -> NDArray[Any]:
        sites: NDArray[Any] = (
            np.asarray(array) if hasattr(array, "lattice") else _arrays.numbers(array)
        )
        if _arrays.is_on_gpu(sites):
            raise InputError("this takes an array on the host; use CuPy's get or PyTorch's cpu")
        if sites.shape[:4] != self.local[::-1] or sites.size == 0:
            raise InputError(
                f"the array has the shape {sites.shape}, but must begin with this rank's sites: "
                f"t, z, y, x = {self.local[::-1]}"
            )
        return sites

    def __repr__(self) -> str:
        return f"Lattice({list(self.size)})"


def of_array(shape: tuple[int, ...], size: Sequence[int] | Lattice | None) -> Lattice:
    """The lattice of an array of this shape, which has this rank's sites or all."""
    if size is not None:
        return size if isinstance(size, Lattice) else Lattice(size)
    extents = shape[3::-1]
    if _native.ranks()[1] == 1:
        return Lattice(extents)
    known = [Lattice(lattice) for lattice in _native.lattices()]
    fitting = [lattice for lattice in known if extents in (lattice.local, lattice.size)]
    if len(fitting) != 1:
        raise InputError(
            "on several ranks, an array may hold one rank's sites or all; "
            "give the whole lattice as size=[x, y, z, t]"
        )
    return fitting[0]
