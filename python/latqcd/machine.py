"""The ranks and the device of this process, from its first call to its end."""

from __future__ import annotations

import atexit
import glob
import os
import sys
import threading
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Literal

from . import _native
from .errors import InputError, Stopped


@dataclass(frozen=True)
class Machine:
    """Where this rank works."""

    backend: Literal["cpu", "gpu"]
    device: str
    """The name of the processor."""
    gpu: int | None
    """The number that CuPy and PyTorch give its card."""
    rank: int
    ranks: int


def init(*, log: str | None = None, **keys: Any) -> Machine:
    """Chooses where new fields live, and returns the choice. Without it, the deck's defaults hold.

    The keys are `backend`, `threads`, `gpu_memory` and `transport` of `[run]`, and `ranks` of
    `[lattice]`; `run` takes them for a deck that does not state them. Without any, the choice stays as
    it is. `log` is a level such as "info", which only a script's first call can set. Collective.
    """
    device, gpu = _native.init(keys, log)
    return Machine("cpu" if gpu is None else "gpu", device, gpu, *_native.ranks())


def rank() -> int:
    """This rank's number, from 0. Under a launcher, a script's first call starts MPI."""
    return _native.ranks()[0]


def ranks() -> int:
    """The number of ranks."""
    return _native.ranks()[1]


def flush() -> None:
    """Brings out what Python has printed, ahead of what the compiled half writes or ends."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            stream.flush()


def _end_all_ranks_on_exceptions() -> None:
    """The other ranks would otherwise wait for this one until the job's time is over."""
    of_script, of_thread = sys.excepthook, threading.excepthook

    def script(
        kind: type[BaseException], error: BaseException, where: TracebackType | None
    ) -> None:
        def report() -> None:
            of_script(kind, error, where)
            flush()

        flush()
        status = 75 if isinstance(error, Stopped) else 2 if isinstance(error, InputError) else 1
        _native.abort(status, report)

    def thread(failure: threading.ExceptHookArgs) -> None:
        def report() -> None:
            of_thread(failure)
            flush()

        if failure.exc_type is not SystemExit:
            _native.abort(1, report)

    sys.excepthook, threading.excepthook = script, thread


def _offer_nvrtc() -> None:
    """Names the NVRTC that pip has installed, as it does with PyTorch or with `latqcd[cuda13]`."""
    patterns = (
        f"{glob.escape(folder)}/nvidia/*/lib/libnvrtc.so.1[23]" for folder in sys.path if folder
    )
    for library in (path for pattern in patterns for path in sorted(glob.glob(pattern))):
        os.environ.setdefault("LATQCD_NVRTC", library)


_offer_nvrtc()
if _native.is_launched():
    _end_all_ranks_on_exceptions()
atexit.register(_native.finish)
