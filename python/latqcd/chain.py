"""Markov chains in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import _native
from .fields import Gauge, require


@dataclass(frozen=True)
class Update:
    """What an update has done."""

    plaquette: float
    accepted: bool
    delta_h: float | None
    """Of a trajectory."""


class Chain:
    """Links, and the heatbath or the HMC that updates them. Everything is collective.

    Its random numbers follow from the seed, the start and the action, and are the same on any ranks. It
    keeps nothing on disk; for checkpoints, `run` a deck.
    """

    def __init__(self, start: Gauge, /, *, seed: int = 1, **keys: Any) -> None:
        """The keys are `beta`, `action`, `c1`, `cg`, `algorithm`, `overrelaxation` and `hmc` of `[generate]`.

        `quark` is a dict of the quarks that the sea names, as in a deck.
        """
        self._native = _native.Chain(require(start, Gauge), keys, {"seed": seed})

    @property
    def links(self) -> Gauge:
        """Those after the last update. Later updates leave them as they are."""
        return Gauge._of(self._native.links())

    def update(self) -> Update:
        """Makes one heatbath update or one trajectory."""
        return Update(*self._native.update())

    def tune(self, trajectories: int) -> str:
        """For `steps="auto"`, thermalises with trajectories that tune the chain, once and before `update`.

        It returns the lines of a deck with what they have chosen.
        """
        return self._native.tune({"trajectories": trajectories})
