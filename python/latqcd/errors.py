"""The exceptions, which carry the messages of the command."""


class Error(Exception):
    """Any failure of latqcd."""


class InputError(Error, ValueError):
    """A keyword, an array, a deck or a file is refused. The command would exit with 2."""


class RunError(Error, RuntimeError):
    """The work has failed, as a solve that does not converge does. The command would exit with 1."""


class Stopped(Error):
    """The wall time is over or a signal came, and the same call continues. The command would exit with 75."""
