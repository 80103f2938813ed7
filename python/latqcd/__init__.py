"""Lattice QCD on CPUs and GPUs, alone or under mpirun.

    links = latqcd.Gauge.read("cfg.lime")
    quark = latqcd.Quark(links, kappa=0.12, csw=1.0)
    S = quark.propagator(position=[0, 0, 0, 0])
    pion = latqcd.mesons(S, S)["pion"]

Keywords are the deck's keys, with tables as dicts. Whatever computes on a lattice is collective:
all ranks call it, in the same order. `docs/python.md` is the manual.
"""

from . import _native
from .campaign import report, run
from .chain import Chain, Update
from .errors import Error, InputError, RunError, Stopped
from .fields import Field, Flow, Gauge, Propagator, Spinor
from .hadrons import Correlators, baryons, gamma, mesons
from .lattice import Lattice
from .machine import Machine, init, rank, ranks
from .observable import Observable
from .quark import Quark
from .results import Results, load

__version__: str = _native.VERSION

__all__ = [
    "Chain",
    "Correlators",
    "Error",
    "Field",
    "Flow",
    "Gauge",
    "InputError",
    "Lattice",
    "Machine",
    "Observable",
    "Propagator",
    "Quark",
    "Results",
    "RunError",
    "Spinor",
    "Stopped",
    "Update",
    "baryons",
    "gamma",
    "init",
    "load",
    "mesons",
    "rank",
    "ranks",
    "report",
    "run",
]
