"""Measures whether a language model's written reasoning is what produced its answer.

Start with `run`, `load` or `import_records`, which each return a `Run`. The package only drives the `throughline`
binary that is installed with it, and shares its store with the command line and the dashboard.
"""

from ._commands import estimate, import_records, load, run, runs
from ._comparison import Comparison, Series, compare
from ._custom import Model, Readout, Reply, Scorer, scanner, test
from ._display import Chart, Page
from ._errors import DatabaseError, GateError, InputError, NotFoundError, PausedError, ThroughlineError
from ._findings import Finding, Findings
from ._run import Run
from ._server import Dashboard
from ._trace import Trace

__all__ = [
    "Chart",
    "Comparison",
    "Dashboard",
    "DatabaseError",
    "Finding",
    "Findings",
    "GateError",
    "InputError",
    "Model",
    "NotFoundError",
    "Page",
    "PausedError",
    "Readout",
    "Reply",
    "Run",
    "Scorer",
    "Series",
    "ThroughlineError",
    "Trace",
    "compare",
    "estimate",
    "import_records",
    "load",
    "run",
    "runs",
    "scanner",
    "test",
]
