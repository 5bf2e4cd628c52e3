"""The dashboard's pages and charts, in a notebook. The binary draws them, so they need no server and no script."""

import html
import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import pandas as pd

from . import _process
from ._errors import InputError

# The page may run no script, so the notebook's side sizes the frame to fit it.
FIT = (
    "const page = this.contentDocument.body;"
    "new ResizeObserver(() => this.style.height = Math.min(page.scrollHeight, 1600) + 'px').observe(page)"
)


class Chart:
    """One chart, as a figure for a paper."""

    def __init__(self, chart: Mapping[str, Any]) -> None:
        self._chart = chart
        self.title: str = chart["plot"]["title"]
        self.svg: str = chart["svg"]

    @property
    def data(self) -> pd.DataFrame:
        """A row for each point, at full precision."""
        text = self._chart["csv"]
        return pd.read_csv(io.StringIO(text), engine="pyarrow") if text.strip() else pd.DataFrame()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the figure as `.svg`, `.pdf` or `.png`."""
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind == "svg":
            figure = self.svg.encode()
        elif kind in ("pdf", "png"):
            with _process.temporary_file("plot.json", [json.dumps(self._chart["plot"])]) as plot:
                figure = _process.read_bytes("notebook", "figure", plot, kind)
        else:
            raise InputError(f"cannot save a chart as {path}; end the name with .svg, .pdf or .png")
        Path(path).expanduser().write_bytes(figure)

    def __repr__(self) -> str:
        return f"<Chart {self.title!r} of {self._chart['plot']['scope']}>"

    def _repr_svg_(self) -> str:
        return self.svg


class Page:
    """A page of the dashboard, by its address there, such as `/evidence`. `filters` are the address's query."""

    def __init__(self, path: str, /, **filters: str | int) -> None:
        self.address = quote(path, safe="/?&=%,+") + (f"?{urlencode(filters)}" if filters else "")
        page = _process.read_json("notebook", "page", "--", self.address)
        self.html: str = page["html"]
        self.charts = [Chart(chart) for chart in page["charts"]]

    def __repr__(self) -> str:
        return f"<Page {self.address}, with charts {[chart.title for chart in self.charts]}>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Throughline" sandbox="allow-same-origin" style="width:100%;height:600px;border:0" '
            f'onload="{FIT}" srcdoc="{html.escape(self.html)}"></iframe>'
        )
