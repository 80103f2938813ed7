"""Running decks, and the report."""

from __future__ import annotations

import json
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from . import _native
from .errors import Stopped
from .fields import Path
from .machine import flush
from .results import Folders, folders_of


def run(deck: Path | Mapping[str, Any], /, **overrides: Any) -> None:
    """Runs a deck, given by its path or as a dict, as the command does. Collective.

    Keywords override its keys, as in `run={"output": "other"}`. At `run.wall_time`, SIGTERM, SIGUSR1 or
    Ctrl-C the job stops cleanly and raises; the same call then continues it.
    """
    flush()
    with _stopped_by_signals():
        if isinstance(deck, Mapping):
            _native.run(None, deck, overrides)
        else:
            _native.run(deck, {}, overrides)


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """A batch system's signals would otherwise end the process before its checkpoint."""

    def stop(number: int, frame: object) -> None:
        raise Stopped(f"{signal.Signals(number).name} was received; the same call continues")

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGTERM, signal.SIGUSR1] if is_main else []
    fatal = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, stop)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def report(*folders: Folders, write: bool = False, **options: Any) -> dict[str, Any]:
    """What `report.json` holds for these output folders, with the keys of the report's options.

    With `write`, the first folder also gets `report.json` and `report.html`. It is not collective.
    """
    analysis: dict[str, Any] = json.loads(_native.report(folders_of(folders), options, write))
    return analysis
