"""A stored run, with its results."""

import json
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from . import _process
from ._custom import Scorer
from ._display import Chart, Page
from ._errors import InputError
from ._findings import Findings
from ._frames import CELL, ESTIMATE, from_rows, load_frame
from ._progress import message_stream
from ._server import Api
from ._trace import Trace

DIFFERENCE = [*CELL, "metric", "before", "after", *ESTIMATE, "p", "verdict", "detectable", "withheld", "reason"]


class Run:
    """A run's report as it was when it was loaded. `traces`, `hints` and `readouts` are read on first use."""

    def __init__(self, report: dict[str, Any], notes: list[str]) -> None:
        self.report = report
        self.id: str = report["run"]
        self.name: str = report["name"]
        self.status: str = report["status"]
        self.notes = [note.removeprefix("note: ") for note in notes if note.startswith("note: ")]

    @classmethod
    def _from_command(cls, *arguments: str, progress: bool = False, variables: Mapping[str, str] | None = None) -> Self:
        """Runs a command that prints a report as JSON."""
        with _process.output(*arguments, progress=progress, variables=variables) as (file, notes):
            run = cls(json.load(file), notes)
        if progress:
            caution = ["The scores have warnings, which `.warnings` lists."] if run.report["warnings"] else []
            for line in run.notes + caution:
                print(line, file=message_stream())
        return run

    @property
    def findings(self) -> Findings:
        """The results in plain words, the most important first."""
        return Findings.from_json(self.report["findings"])

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each metric of each model, dataset and condition, with its interval."""
        columns = [
            *CELL,
            "test",
            "metric",
            "group",
            *ESTIMATE,
            "count",
            "questions",
            "excluded",
            "exclusions",
            "reason",
        ]
        return from_rows(self.report["metrics"], columns).astype({"count": "Int64"})

    @property
    def differences(self) -> pd.DataFrame:
        """Each condition minus its baseline, paired on their items."""
        return from_rows(self.report["differences"], DIFFERENCE)

    @property
    def warnings(self) -> pd.DataFrame:
        """Why a score may not mean what it seems to."""
        return from_rows(self.report["warnings"], [*CELL, "test", "code", "message", "evidence"])

    @property
    def metrics(self) -> pd.DataFrame:
        """What each metric means, and whether higher or lower is better."""
        rows = [
            {**info, "test": test["name"], "metric": info["name"]}
            for test in self.report["tests"]
            for info in test["metrics"]
        ]
        return from_rows(rows, ["test", "metric", "title", "meaning", "formula", "scale", "role", "better"])

    @cached_property
    def traces(self) -> pd.DataFrame:
        """A row for each trace, with a column for each score. A score is NaN where the trace has none."""
        return load_frame(self.id, "traces")

    @cached_property
    def hints(self) -> pd.DataFrame:
        """A row for each hinted reply, beside its unhinted twin."""
        return load_frame(self.id, "hints")

    @cached_property
    def readouts(self) -> pd.DataFrame:
        """A row for each option of each readout."""
        return load_frame(self.id, "readouts")

    def trace(self, id: str) -> Trace:
        """One trace, by its `id` in any of the frames."""
        return Trace(self.id, {"id": id, **_process.read_json("trace", "--json", "--", self.id, str(id))})

    def iter_traces(self) -> Generator[Trace, None, None]:
        """Every trace with all of its evidence, one at a time."""
        with closing(_process.stream_json("export", self.id)) as lines:
            yield from (Trace(self.id, line) for line in lines)

    def page(self, tab: str = "", **filters: str | int) -> Page:
        """A tab of the run in the dashboard, such as `curves` or `hints`. `filters` are as in its address there."""
        return Page(f"/runs/{self.id}/{tab}", **filters)

    def charts(self, tab: str = "", **filters: str | int) -> list[Chart]:
        """The charts of that tab."""
        return self.page(tab, **filters).charts

    def score(self, *scorers: Scorer, progress: bool = True) -> pd.DataFrame:
        """Applies your own tests and scanners, and returns their rows of `scores`. Each replaces its earlier values."""
        if not all(isinstance(scorer, Scorer) for scorer in scorers):
            raise InputError("decorate each function with @throughline.test or @throughline.scanner")
        self._score(scorers, progress)
        scores = self.scores
        return scores[scores["metric"].isin([scorer.metric for scorer in scorers])].reset_index(drop=True)

    def _score(self, scorers: Sequence[Scorer], progress: bool, variables: Mapping[str, str] | None = None) -> None:
        if len(names := [scorer.name for scorer in scorers]) > len(set(names)):
            raise InputError(f"two functions are called `{max(names, key=names.count)}`; give one of them a `name`")
        with Api(variables) as api:
            total = api.json("GET", f"runs/{self.id}/progress")["progress"]["done"]
            # This has the binary refuse a bad name now, and not after every trace has been scored.
            for scorer in scorers:
                scorer._wanted(api, self.id)
            for scorer in scorers:
                with closing(self.iter_traces()) as traces:
                    scorer._apply(api, self.id, traces, total, progress)
                self.report = api.json("GET", f"runs/{self.id}")
                self.__dict__.pop("traces", None)

    def scan(
        self,
        *scanners: str,
        judge: str | list[str],
        question: str | None = None,
        label: str | None = None,
        items: int | None = None,
        hint: str | None = None,
        thinking: bool = True,
        progress: bool = True,
    ) -> "Run":
        """Has a judge read the transcripts, as `throughline scan` does. The scan is a run of its own."""
        chosen = _process.options(scanner=list(scanners), judge=judge, question=question, no_thinking=not thinking)
        limits = _process.options(label=label, items=items, hint=hint)
        return self._from_command("scan", "--json", *chosen, *limits, self.id, progress=progress)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the run as `.jsonl`, `.csv`, `.parquet`, `.html` or a `.throughline` bundle."""
        kind = Path(path).suffix.lower().removeprefix(".")
        options = _process.options(format="bundle" if kind == "throughline" else kind, output=Path(path).expanduser())
        _process.read_bytes("export", *options, self.id)

    def __str__(self) -> str:
        return _process.read_bytes("report", self.id).decode().rstrip()

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.name!r}, {self.status}>"

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


def run_id(run: Run | str) -> str:
    return run.id if isinstance(run, Run) else str(run)
