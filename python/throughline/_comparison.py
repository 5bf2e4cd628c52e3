"""Runs side by side: a paired comparison of two, and a series of many."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from . import _process
from ._commands import load
from ._display import Chart, Page
from ._errors import GateError, InputError
from ._findings import Findings
from ._frames import CELL, from_rows
from ._run import DIFFERENCE, Run, run_id

GATE_FAILED_STATUS = 3


class Comparison:
    """B's main scores minus A's, on the items that both have."""

    def __init__(self, report: dict[str, Any], query: Mapping[str, str]) -> None:
        self.report = report
        self.findings = Findings.from_json(report["findings"])
        self.cautions: list[str] = report["cautions"]
        self._query = query

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each score and pair of cells. The cell is B's, and the `against_` columns name A's."""
        rows = [row | {f"against_{key}": row["against"][key] for key in CELL} for row in self.report["differences"]]
        return from_rows(rows, [*DIFFERENCE, "test", "shared", *(f"against_{key}" for key in CELL)])

    @property
    def gate(self) -> pd.DataFrame:
        """A row for each check of a margin."""
        columns = [*CELL, "metric", "direction", "margin", "value", "low", "high", "passed", "text"]
        return from_rows(self.report.get("gate", {}).get("checks", []), columns)

    def page(self) -> Page:
        return Page("/compare", **self._query)

    def charts(self) -> list[Chart]:
        return self.page().charts

    def __repr__(self) -> str:
        return "\n".join([repr(self.findings), *self.cautions])

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


def compare(
    a: Run | str,
    b: Run | str | None = None,
    *,
    models: tuple[str, str] | None = None,
    conditions: tuple[str, str] | None = None,
    max_drop: Mapping[str, float] | None = None,
    max_rise: Mapping[str, float] | None = None,
    strict: bool = False,
    gate_dataset: str | None = None,
) -> Comparison:
    """Compares two runs, or without `b`, two `models` or `conditions` of one run.

    `max_drop` and `max_rise` give margins by metric. If a score moves by more, this raises `GateError`.
    """
    if b is None and not (models or conditions):
        raise InputError("give a second run, or two `models` or `conditions` of this one")
    first, second = run_id(a), run_id(a if b is None else b)
    query, arguments = {"a": first, "b": second}, ["compare", "--json"]
    for kind, names in [("model", models), ("condition", conditions)]:
        if names is not None:
            if isinstance(names, str) or len(names) != 2:
                raise InputError(f"`{kind}s` takes two names, one for each side")
            query |= {f"a_{kind}": names[0], f"b_{kind}": names[1]}
            arguments += [f"--{kind}s", *names]
    for name, margins in [("max_drop", max_drop), ("max_rise", max_rise)]:
        if margins is not None:
            if not isinstance(margins, Mapping) or not margins:
                raise InputError(f'`{name}` takes a margin for each metric, as in {{"accuracy": 0.02}}')
            arguments += _process.options(**{name: [f"{metric}={margin}" for metric, margin in margins.items()]})
    arguments += _process.options(strict=strict, gate_dataset=gate_dataset)
    with _process.output(*arguments, "--", first, second, statuses=(0, GATE_FAILED_STATUS)) as (file, _):
        comparison = Comparison(json.load(file), query)
    gate = comparison.report.get("gate")
    if gate and not gate["passed"]:
        error = GateError(
            "\n".join([check["text"] for check in gate["checks"] if not check["passed"]] + gate["problems"])
        )
        error.comparison = comparison
        raise error
    return comparison


class Series:
    """Several runs in order, such as the checkpoints of one fine-tune."""

    def __init__(self, runs: Iterable[Run | str]) -> None:
        self.runs = [run if isinstance(run, Run) else load(run) for run in runs]
        if not self.runs:
            raise InputError("a series needs at least one run")

    @property
    def scores(self) -> pd.DataFrame:
        """Every run's `scores`, with the column `run`."""
        return pd.concat([run.scores.assign(run=run.id) for run in self.runs], ignore_index=True)

    def page(self, **filters: str | int) -> Page:
        """The dashboard's Series page. It takes `metric`, `dataset`, `condition` and `item`."""
        return Page("/series", runs=",".join(run.id for run in self.runs), **filters)

    def chart(self, metric: str = "", **filters: str | int) -> Chart:
        """One metric along the series. By default it is the first score of faithfulness."""
        return self.page(metric=metric, **filters).charts[0]

    def __repr__(self) -> str:
        return f"<Series of {', '.join(run.id for run in self.runs)}>"

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()
