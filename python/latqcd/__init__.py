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
from .distillation import Distillation, Perambulator
from .errors import Error, InputError, RunError, Stopped
from .fields import Field, Fixing, Flow, Gauge, Propagator, Spinor
from .hadrons import Correlators, Loops, ThreePoint, baryons, gamma, mesons, vertices
from .lattice import Lattice
from .machine import Machine, init, rank, ranks
from .observable import Observable
from .quark import Eigenpairs, Quark, Weight
from .results import Results, load

__version__: str = _native.VERSION

__all__ = [
    "Chain",
    "Correlators",
    "Distillation",
    "Eigenpairs",
    "Error",
    "Field",
    "Fixing",
    "Flow",
    "Gauge",
    "InputError",
    "Lattice",
    "Loops",
    "Machine",
    "Observable",
    "Perambulator",
    "Propagator",
    "Quark",
    "Results",
    "RunError",
    "Spinor",
    "Stopped",
    "ThreePoint",
    "Update",
    "Weight",
    "baryons",
    "gamma",
    "init",
    "load",
    "mesons",
    "rank",
    "ranks",
    "report",
    "run",
    "vertices",
]
