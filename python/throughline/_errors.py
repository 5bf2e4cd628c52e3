"""The package's exceptions. Their messages are the command line's."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._comparison import Comparison


class ThroughlineError(Exception):
    """Any failure. The subclasses say what to do about it."""

    run: str | None = None
    """The id of the run that stopped, if it had begun. `load` gives its finished part."""


class InputError(ThroughlineError, ValueError):
    """An experiment, a file, a frame or an argument is invalid."""

    key: str | None = None
    """The experiment's setting at fault, as a dotted path such as `interventions.1.heads`."""


class NotFoundError(InputError, LookupError):
    """There is no such run or page."""


class PausedError(ThroughlineError):
    """The run waits for something, such as a higher budget. Repeat the call to resume it."""


class DatabaseError(ThroughlineError):
    """The store does not answer. Finished work is kept, so repeat the call later."""


class GateError(ThroughlineError):
    """A comparison broke one of its margins, or could not be checked against it."""

    comparison: "Comparison"
