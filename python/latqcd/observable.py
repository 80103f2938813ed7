"""A quantity on each configuration of an ensemble."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import InputError

# pyerrors refuses a shorter replica.
_FEWEST = 5

_UNWEIGHTED = (
    "this ensemble has weights, which an array lacks; take .average() or .to_pyerrors(), or .values "
    "with .weights"
)


@dataclass(frozen=True)
class Sample:
    """Where a value was measured."""

    name: str
    replica: str
    number: int
    weight: float | None = None
    """Over the mean weight, if the ensemble has weights."""


@dataclass(frozen=True, eq=False, repr=False)
class Observable:
    """`np.asarray` of it has the configurations along its first axis, one replica after the other.

    Those values are as they were measured. `average` and `to_pyerrors` apply the `weights`.
    """

    values: NDArray[Any]
    samples: Sequence[Sample]
    ensemble: str
    """pyerrors takes observables of one name as correlated."""
    is_correlator: bool = False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._bare().copy() if copy else self._bare(), dtype)

    def _bare(self) -> NDArray[Any]:
        if self.samples and self.samples[0].weight is not None:
            warnings.warn(_UNWEIGHTED, stacklevel=3)
        return self.values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self._bare()[index]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its array."""
        return self.values.shape

    @property
    def configurations(self) -> list[str]:
        """The name of each."""
        return [sample.name for sample in self.samples]

    @property
    def replicas(self) -> list[str]:
        """The replica of each configuration."""
        return [sample.replica for sample in self.samples]

    @property
    def numbers(self) -> list[int]:
        """The number of each configuration in its replica."""
        return [sample.number for sample in self.samples]

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """The weight of each configuration, or None if all are equal."""
        weights = [sample.weight for sample in self.samples]
        return None if None in weights else np.array(weights, float)

    def average(self) -> Any:
        """The weighted mean over the configurations."""
        return np.average(self.values, axis=0, weights=self.weights)

    @property
    def real(self) -> Observable:
        """The real part."""
        return replace(self, values=self.values.real)

    @property
    def imag(self) -> Observable:
        """The imaginary part."""
        return replace(self, values=self.values.imag)

    def to_pyerrors(self) -> Any:
        """The real part for pyerrors, with its replicas, its configurations' numbers and their weights.

        A correlator gives a `Corr`, one number an `Obs`, and all else an array of `Obs`.
        """
        import pyerrors

        rows: dict[str, list[int]] = {}
        for row, sample in enumerate(self.samples):
            rows.setdefault(sample.replica, []).append(row)
        for replica, members in rows.items():
            if len(members) < _FEWEST:
                raise InputError(
                    f"pyerrors needs {_FEWEST} configurations in each replica, but {replica} has "
                    f"{len(members)}; measure more, or leave them out with exclude= of load"
                )
        names = [f"{self.ensemble.replace('|', '_')}|{name.replace('|', '_')}" for name in rows]
        numbers = [[self.samples[row].number for row in members] for members in rows.values()]
        replicas = [self.values.real[members].astype(float) for members in rows.values()]
        objects = np.empty(self.shape[1:], object)
        weight = None
        if (weights := self.weights) is not None:
            weight = pyerrors.Obs(
                [weights[members] for members in rows.values()], names, idl=numbers
            )
        for index in np.ndindex(objects.shape):
            samples = [values[(slice(None), *index)] for values in replicas]
            plain = pyerrors.Obs(samples, names, idl=numbers)
            objects[index] = plain if weight is None else plain.reweight(weight)
        return pyerrors.Corr(list(objects)) if self.is_correlator else objects[()]

    def __repr__(self) -> str:
        replicas = len(set(self.replicas))
        return f"<Observable of {self.values.dtype} {self.shape}, in {replicas} replica(s)>"
