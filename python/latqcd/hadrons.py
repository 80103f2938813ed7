"""Contractions of propagators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import Complexes
from .errors import InputError
from .fields import Propagator, require


class Correlators(dict[str, Complexes]):
    """The correlators [momentum, t] of each channel, with t from the source's slice on."""

    momenta: list[tuple[int, ...]]
    """In units of 2π/L, in the order of the first axis."""

    def __init__(
        self, momenta: Sequence[Sequence[int]], channels: Sequence[tuple[str, list[float]]]
    ) -> None:
        self.momenta = [tuple(momentum) for momentum in momenta]
        for name, reals in channels:
            self[name] = np.array(reals).view(np.complex128).reshape(len(momenta), -1)


def mesons(
    a: Propagator, b: Propagator, /, *, sink: Mapping[str, Any] | None = None, **keys: Any
) -> Correlators:
    """Mesons with the `channels` and the `momenta` of `[[mesons]]`. The second quark is conjugated.

    `sink` has the keys of a `[sink]`. All ranks get the same numbers. Collective.
    """
    first, second = _at_sink([a, b], sink)
    return Correlators(*_native.mesons(first, second, keys))


def baryons(
    a: Propagator,
    b: Propagator,
    c: Propagator,
    /,
    *,
    sink: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Correlators:
    """Baryons with the keys of `[[baryons]]`, as for `mesons`.

    Quarks are of one flavour if they are the same object. Collective.
    """
    first, second, third = _at_sink([a, b, c], sink)
    return Correlators(*_native.baryons(first, second, third, keys))


def _at_sink(quarks: list[Propagator], sink: Mapping[str, Any] | None) -> list[_native.Field]:
    natives = [require(quark, Propagator) for quark in quarks]
    if sink in (None, "point", {}):
        return natives
    if not (
        isinstance(sink, Mapping) and list(sink) == ["smear"] and isinstance(sink["smear"], Mapping)
    ):
        raise InputError('a sink is a dict such as {"smear": {"width": 2.0, "steps": 20}}')
    smeared = {quark: quark.smear(**sink["smear"]) for quark in dict.fromkeys(quarks)}
    return [smeared[quark]._native for quark in quarks]


def gamma(name: str) -> Complexes:
    """The matrix in spin that a channel calls `name`, such as "g5", "gx" or "gxgt"."""
    return np.array(_native.gamma(name)).view(np.complex128).reshape(4, 4)
