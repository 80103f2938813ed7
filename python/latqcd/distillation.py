"""Quarks within the lowest modes of each time slice's Laplacian."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import Complexes, Reals
from .errors import InputError
from .fields import Gauge, require
from .hadrons import Correlators
from .quark import Quark


def _filled(shape: Sequence[int], fill: Callable[[object], None]) -> Complexes:
    array = np.empty(shape, np.complex128)
    fill(array.__dlpack__())
    return array


class Perambulator:
    """Its array has the axes t, sink spin, source spin, sink vector, source vector."""

    def __init__(self, basis: Distillation, quark: Quark, time: int) -> None:
        """That of a quark from the slice `time`, as `Distillation.perambulator` gives it. Collective."""
        if not isinstance(quark, Quark):
            raise TypeError(f"a Quark is needed, but this is of type {type(quark).__name__}")
        self._native = basis._native.perambulator(quark._native, {"time": time})
        self._basis = basis
        self.time = time

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a perambulator's array is always a copy")
        slices, count = self._basis.eigenvalues.shape
        return _filled((slices, 4, 4, count, count), self._native.copy_to).astype(dtype or complex)


class Distillation:
    """The lowest eigenvectors of the Laplacian on every time slice. Every method is collective."""

    eigenvalues: Reals
    """As [t, n], rising with n."""
    residuals: Reals
    """Their norms, likewise."""

    def __init__(self, on: Gauge, /, **keys: Any) -> None:
        """The keys are `vectors` and `links` of `[distillation]`."""
        self._native = _native.Distillation(require(on, Gauge), keys)
        self._space = on.lattice.size[2::-1]
        self.eigenvalues, self.residuals = map(np.array, self._native.spectrum())

    def vectors(self, time: int) -> Complexes:
        """Those of one slice as [n, z, y, x, colour], whole on every rank."""
        shape = (self.eigenvalues.shape[1], *self._space, 3)
        return _filled(shape, lambda array: self._native.copy_vectors_to({"time": time}, array))

    def elementals(self, momentum: Sequence[int] = (0, 0, 0)) -> Complexes:
        """V† exp(-ip·x) V as [t, row, column], with p in units of 2π/L."""
        slices, count = self.eigenvalues.shape
        return _filled(
            (slices, count, count), self._native.elementals({"momentum": momentum}).copy_to
        )

    def perambulator(self, quark: Quark, time: int = 0) -> Perambulator:
        """V† D⁻¹ V from the slice `time` to all. `np.asarray` gives its numbers."""
        return Perambulator(self, quark, time)

    def mesons(
        self,
        a: Perambulator,
        b: Perambulator,
        /,
        *,
        channels: str | Sequence[str] = "pion",
        momenta: Sequence[Sequence[int]] = ((0, 0, 0),),
    ) -> Correlators:
        """Mesons from the perambulators' slice on. The second quark is conjugated."""
        if any(getattr(quark, "_basis", None) is not self for quark in (a, b)):
            raise InputError("the quarks of these mesons must be perambulators of these vectors")
        names = [channels] if isinstance(channels, str) else list(channels)
        listed = np.atleast_2d(momenta).tolist()
        elementals = (self._native.elementals({"momentum": momentum}) for momentum in listed)
        found = [self._native.mesons(a._native, b._native, each, names) for each in elementals]
        rows = [[real for each in found for real in each[n]] for n in range(len(names))]
        return Correlators(listed, list(zip(names, rows)))
