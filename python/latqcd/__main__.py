"""The `latqcd` command."""

import signal
import sys

from . import _native


def main() -> None:
    """Runs the command that the process was started with."""
    # Python's own handler would act only when the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["latqcd", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
