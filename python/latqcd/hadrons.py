"""Contractions of propagators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import Complexes, complexes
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
            self[name] = complexes(reals, len(momenta), -1)


class ThreePoint(Correlators):
    """The functions [transfer, τ] of each operator, with τ from the source's slice on."""

    two_point: complex
    """That of the channel at the separation."""
    unpolarised: complex | None
    """For a polarised channel, that of the unpolarised nucleon."""


class Loops(Correlators):
    """The loops [transfer, t] of each operator, with the lattice's own t."""

    errors: Correlators | None
    """Those of the real and of the imaginary parts, unless one sample leaves them unknown."""


def mesons(
    a: Propagator, b: Propagator, /, *, sink: Mapping[str, Any] | None = None, **keys: Any
) -> Correlators:
    """Mesons with the `channels` and the `momenta` of `[[mesons]]`. The second quark is conjugated.

    `sink` has the keys of a `[sink]`, and the second quark gets the opposite of its momentum. All
    ranks get the same numbers. Collective.
    """
    smear = _smearing(sink)
    if smear and np.any(smear.get("momentum", 0)):
        (first,) = _at_sink([a], smear)
        (second,) = _at_sink([b], {**smear, "momentum": 0 - np.asarray(smear["momentum"])})
    else:
        first, second = _at_sink([a, b], smear)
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
    first, second, third = _at_sink([a, b, c], _smearing(sink))
    return Correlators(*_native.baryons(first, second, third, keys))


def vertices(outgoing: Propagator, incoming: Propagator, /) -> dict[str, Complexes]:
    """The 12 x 12 Green's function of each local bilinear, between two momentum sources. Collective."""
    found = _native.vertices(require(outgoing, Propagator), require(incoming, Propagator))
    return {name: complexes(reals, 12, 12) for name, reals in found}


def _smearing(sink: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    if sink in (None, "point", {}):
        return None
    if not (
        isinstance(sink, Mapping) and list(sink) == ["smear"] and isinstance(sink["smear"], Mapping)
    ):
        raise InputError('a sink is a dict such as {"smear": {"width": 2.0, "steps": 20}}')
    return sink["smear"]


def _at_sink(quarks: list[Propagator], smear: Mapping[str, Any] | None) -> list[_native.Field]:
    natives = [require(quark, Propagator) for quark in quarks]
    if smear is None:
        return natives
    smeared = {quark: quark.smear(**smear) for quark in dict.fromkeys(quarks)}
    return [smeared[quark]._native for quark in quarks]


def gamma(name: str) -> Complexes:
    """The matrix in spin that a channel calls `name`, such as "g5", "gx" or "gxgt"."""
    return complexes(_native.gamma(name), 4, 4)
