"""The ranks and the device of this process, from its first call to its end."""

from __future__ import annotations

import atexit
import glob
import os
import sys
import threading
import traceback
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any, Literal, NoReturn

from . import _native
from .errors import InputError, Stopped

# The last call of sys.exit under a launcher: its status, and the line of each frame that led to it.
_last_exit: tuple[object, list[tuple[FrameType, int]]] = (None, [])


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
        _native.abort(_status_of(error), report)

    def thread(failure: threading.ExceptHookArgs) -> None:
        def report() -> None:
            of_thread(failure)
            flush()

        if failure.exc_type is not SystemExit:
            _native.abort(1, report)

    # SystemExit passes no hook.
    def remembered_exit(status: Any = None, /) -> NoReturn:
        global _last_exit
        if threading.current_thread() is threading.main_thread():
            _last_exit = status, list(traceback.walk_stack(sys._getframe(1)))
        raise SystemExit(status)

    sys.excepthook, threading.excepthook, sys.exit = script, thread, remembered_exit


def _status_of(error: BaseException) -> int:
    """The exit status that the program has for such an error."""
    if isinstance(error, Stopped):
        return 75
    return 2 if isinstance(error, InputError) else 1


def _finish() -> None:
    status, stack = _last_exit
    # A frame that has caught the exception has gone on to another line.
    if status and all(frame.f_lineno == line for frame, line in stack):
        flush()
        _native.finish(status % 256 if isinstance(status, int) else 1)
    else:
        _native.finish(0)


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
atexit.register(_finish)
