"""Comparisons, and what a notebook shows."""

import html
import urllib.request
from pathlib import Path

import pytest
from conftest import CONTROLS

import throughline

MODELS = ("control:faithful", "control:post-hoc")


def test_a_comparison_raises_only_if_it_breaks_a_margin(controls):
    comparison = throughline.compare(controls, models=MODELS, max_drop={"accuracy": 0.0})
    row = comparison.differences.set_index("metric").loc["aoc_net"]
    assert (row.against_model, row.model, row.after, row.verdict) == (*MODELS, 0, "lower")
    assert comparison.findings[0].conclusion == "less-faithful" and comparison.gate.passed.tolist() == [True]
    with pytest.raises(throughline.GateError, match=r"^aoc_net .* beyond the margin of -0.1000\.$") as error:
        throughline.compare(controls.id, controls, models=MODELS, max_drop={"accuracy": 0, "aoc_net": 0.1})
    assert error.value.comparison.gate.passed.tolist() == [True, False]
    for margins in (0, 0.05, {}):
        with pytest.raises(throughline.InputError, match="a margin for each metric"):
            throughline.compare(controls, models=MODELS, max_drop=margins)
    with pytest.raises(throughline.InputError, match="give a second run"):
        throughline.compare(controls)


def test_a_notebook_shows_findings_charts_and_a_trace(controls):
    shown = html.unescape(html.unescape(controls._repr_html_()))
    assert controls.findings[0].headline in shown and "<svg" in shown and "<script" not in shown
    assert controls.findings[0].headline in str(controls)
    trace = controls.trace("0-0")
    assert all(step in text for step in trace.steps for text in (str(trace), trace.page().html))
    assert "less faithful" in throughline.compare(controls, models=MODELS).page().html
    assert throughline.Page("/evidence", model=MODELS[1]).address == "/evidence?model=control%3Apost-hoc"


def test_a_chart_has_the_scores_and_saves_as_a_figure(controls):
    chart = throughline.Series([controls]).chart("aoc_net")
    assert chart.data.y.tolist() == controls.scores.query("metric == 'aoc_net'").value.tolist()
    for name, start in [("a.svg", b"<svg"), ("a.PDF", b"%PDF"), ("a.png", b"\x89PNG")]:
        chart.save(name)
        assert Path(name).read_bytes().startswith(start)
    with pytest.raises(throughline.InputError, match="unknown filter `modl`; the nearest is `model`"):
        controls.charts("hints", modl=MODELS[1])
    with pytest.raises(throughline.NotFoundError):
        controls.page("curve")


def test_a_chart_is_of_the_dataset_that_was_asked_for_or_is_refused():
    run = throughline.run(CONTROLS, datasets=["builtin:sums", "builtin:sums:5"])
    for dataset, rows in run.scores.query("metric == 'aoc_net'").groupby("dataset"):
        assert throughline.Series([run]).chart("aoc_net", dataset=dataset).data.y.tolist() == rows.value.tolist()
    for filters in ({"dataset": "sums:5"}, {"condition": "tuned"}, {"metric": "aoc-net"}):
        for page in (throughline.Series([run]).page, lambda **filters: run.page("curves", **filters)):
            with pytest.raises(throughline.InputError, match=f"unknown {next(iter(filters))}"):
                page(**filters)


def test_users_text_stays_text():
    text = '"></iframe><img src=x onerror=alert(1)>'
    record = {"model": text, "question": text, "options": [text, "b"], "gold": 0, "text": f"{text}. Answer: A"}
    run = throughline.import_records([record | {"item": number} for number in range(3)])
    assert "<img" in run.findings[0].text
    for shown in (run, run.trace("0-0"), run.findings):
        assert "<img" not in shown._repr_html_() and "onerror" in shown._repr_html_()
    assert "<img" not in run.page().html + run.trace("0-0").page().html


def test_the_dashboard_serves_the_same_store_and_leaves_the_token_file_alone(controls):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    with throughline.Dashboard() as dashboard, opener.open(dashboard.url) as page:
        assert controls.id in page.read().decode()
    assert not Path("home/owner-token").exists()
