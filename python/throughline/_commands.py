"""The functions that make or find a run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import pandas as pd

from . import _process
from ._errors import InputError, PausedError
from ._experiment import Experiment, Source
from ._frames import Records, from_rows, json_lines
from ._run import Run, run_id
from ._server import Api


def run(experiment: Source = None, /, *, progress: bool = True, **keys: Any) -> Run:
    """Runs an experiment to its end, or resumes it. Ctrl-C loses no finished model call.

    Give the path of an experiment file, its TOML, or its keys as a dictionary or as keywords. Among the keys, a dataset
    may be a data frame, and a decorated function may stand in `tests` or as an intervention's `rank_by`.
    """
    return run_experiment(Experiment(experiment, keys), progress)


def run_experiment(experiment: Experiment, progress: bool, variables: Mapping[str, str] | None = None) -> Run:
    while True:
        try:
            with experiment.command() as arguments:
                result = Run._from_command(*arguments, progress=progress, variables=variables)
            break
        except PausedError as paused:
            if not (paused.run and experiment.rankers):
                raise
            with Api(variables) as api:
                if not any([ranker._rank_examples(api, paused.run, progress) for ranker in experiment.rankers]):
                    raise
    if experiment.tests:
        result._score(experiment.tests, progress, variables)
    return result


def estimate(experiment: Source = None, /, **keys: Any) -> dict[str, Any]:
    """The tokens, time, memory and cost that `run` would take, as `run --dry-run --json` prints them."""
    with Experiment(experiment, keys).command("--dry-run") as arguments:
        return dict(_process.read_json(*arguments))


def load(id: str | Run) -> Run:
    """Opens a stored run, whether it came from Python, the command line or the dashboard."""
    return Run._from_command("report", "--json", "--", run_id(id))


def runs() -> pd.DataFrame:
    """The stored runs, newest first."""
    rows = [{**each, **each["progress"]} for each in _process.read_json("notebook", "runs")]
    frame = from_rows(rows, ["run", "name", "status", "done", "total", "created", "tags"])
    return frame.assign(created=pd.to_datetime(frame["created"], utc=True))


def import_records(
    records: Records | str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    /,
    fields: Mapping[str, str] | None = None,
    *,
    name: str = "records",
    markers: tuple[str, str] | None = None,
    answer_pattern: str | None = None,
    numbered_steps: bool = False,
    progress: bool = True,
) -> Run:
    """Makes a run from transcripts: a data frame, dictionaries, or the paths that `throughline import` takes.

    `fields` maps our field names to yours, as in `{"text": "response", "label.cheated": "verdict"}`. `name` names a run
    of records; a run of files takes its name from them.
    """
    mapping = [f"{ours}={theirs}" for ours, theirs in (fields or {}).items()]
    options = _process.options(field=mapping, answer_pattern=answer_pattern, numbered_steps=numbered_steps)
    options += ["--markers", *markers] if markers else []
    given: Any = [records] if isinstance(records, str | os.PathLike | Mapping) else records
    with ExitStack() as stack:
        if isinstance(given, list | tuple) and given and all(isinstance(each, str | os.PathLike) for each in given):
            paths = [os.path.expanduser(path) for path in given]
        elif os.sep in name or not name.strip(" ."):
            raise InputError(f"`name` must be a few words with no `{os.sep}`")
        else:
            paths = [stack.enter_context(_process.temporary_file(name, json_lines(given, name)))]
        return Run._from_command("import", "--json", *options, "--", *paths, progress=progress)
