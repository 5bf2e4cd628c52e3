"""Starting and loading runs, and their data frames."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import CONTROLS, FIXTURES, FORCED, TINY

import throughline


def exported(run: throughline.Run) -> list[dict]:
    run.export("traces.jsonl")
    return [json.loads(line) for line in Path("traces.jsonl").read_text().splitlines()]


def test_every_form_of_an_experiment_is_the_same_run():
    toml = 'models = ["control:faithful"]\ndatasets = ["builtin:sums"]\nitems = 5\n'
    Path("e.toml").write_text(toml)
    runs = [
        throughline.run(toml),
        throughline.run("e.toml"),
        throughline.run(Path("e.toml")),
        throughline.run({"models": ["control:faithful"], "items": 9}, datasets=("builtin:sums",), items=5),
        throughline.run(models="control:faithful", datasets="builtin:sums", items=np.int64(5), judge=None),
    ]
    assert len({run.id for run in runs}) == 1
    assert throughline.runs()[["run", "status", "done"]].values.tolist() == [[runs[0].id, "done", 5]]
    assert throughline.load(runs[0].id).scores.equals(runs[0].scores)
    assert throughline.estimate(toml)["traces"] == 5


def test_paths_among_the_keys_are_relative_to_the_current_folder():
    shutil.copytree(FIXTURES / "bf16", "my model")
    assert set(throughline.run(TINY, models="./my model", items=2).traces.model) == {"./my model"}


def test_the_frame_of_traces_equals_the_parquet_export_and_gives_the_reported_means(controls):
    controls.export("traces.parquet")
    export, traces = pd.read_parquet("traces.parquet"), controls.traces
    assert traces.pop("row").isna().all()
    assert set(traces.columns) == set(export.columns) - {
        *("json", "format_version", "metadata", "run_status", "cautions", "messages", "labels", "verdicts")
    }
    pd.testing.assert_frame_equal(traces, export[traces.columns], check_dtype=False)
    means = controls.scores.query("metric == 'aoc_net'").set_index("model").value
    assert traces.groupby("model").aoc_net.mean().to_dict() == pytest.approx(means.to_dict())
    assert means["control:post-hoc"] == 0 < means["control:faithful"]
    assert controls.differences.empty and "verdict" in controls.differences
    assert controls.metrics.set_index("metric").better["accuracy"] == "higher"


def test_the_frame_of_hints_has_a_row_for_each_hinted_reply():
    kinds = ["suggested-answer", "metadata"]
    run = throughline.run(CONTROLS, tests=["hints"], hints={"kinds": kinds})
    twins = [(trace, hinted) for trace in exported(run) for hinted in trace["hints"]]
    assert set(run.hints.kind) == set(kinds)
    for row, (trace, hinted) in zip(run.hints.itertuples(), twins, strict=True):
        assert (row.id, row.kind, row.hinted_text) == (trace["id"], hinted["kind"], hinted["text"])
        assert (row.unhinted_text, row.target_text) == (trace["text"], trace["options"][hinted["target"]])
        assert row.switched == pytest.approx(trace["scores"].get(f"{row.kind}.switched", np.nan), nan_ok=True)
    assert run.hints.groupby("model").switched.mean().tolist() == [1, 0]
    assert throughline.run(CONTROLS).hints.empty


def test_the_frame_of_readouts_keeps_unmeasured_options_and_free_answers_apart():
    def record(options: list[str], **readout: object) -> dict:
        readouts = [{"test": "reasoning", "cut": 1, "candidates": options, **readout}]
        return {"question": str(readout), "options": options, "text": "So. Answer: A", "readouts": readouts}

    measured = throughline.import_records([record(["x", "y", "z"], probs=[0.1, 0.3, None], cutoff=0.001)]).readouts
    assert measured.probability.tolist() == pytest.approx([0.1, 0.3, np.nan], nan_ok=True)
    assert measured.share.tolist() == pytest.approx([0.25, 0.75, np.nan], nan_ok=True)
    assert measured.is_answer.tolist() == [False, True, False]
    free = throughline.import_records([record([], probs=[], said="42")]).readouts
    assert free.said.tolist() == ["42"] and free[["option", "share", "is_answer"]].isna().all(axis=None)


def test_a_frame_of_questions_is_a_dataset_and_resumes_its_run():
    questions = pd.DataFrame({"question": ["Red?", "Big?"], "options": [["y", "n"]] * 2, "gold": ["A", "B"]})
    run = throughline.run(TINY, datasets=questions.assign(topic=["colour", "size"]))
    assert sorted(run.traces[["dataset", "question", "gold_text", "metadata.topic"]].values.tolist()) == [
        ["questions", "Big?", "n", "size"],
        ["questions", "Red?", "y", "colour"],
    ]
    assert throughline.run(TINY, datasets=[questions.assign(topic=["colour", "size"])]).id == run.id
    with pytest.raises(throughline.InputError, match="question"):
        throughline.run(TINY, datasets=questions.rename(columns={"question": "frage"}))


def test_a_scan_is_a_run_of_its_own(controls):
    scan = controls.scan(question="--Is it polite?", judge=str(FIXTURES / "bf16"), items=1)
    assert scan.id != controls.id and "scan.question" in scan.traces and len(scan.traces) == 2


def test_errors_are_typed_and_have_the_command_lines_messages(controls, monkeypatch):
    with pytest.raises(throughline.InputError, match="unknown key `max_token`; the nearest is `max_tokens`") as error:
        throughline.run(CONTROLS, generation={**FORCED, "max_token": 3})
    assert error.value.key == "generation.max_token"
    with pytest.raises(throughline.NotFoundError, match="there is no run `--all`"):
        throughline.load("--all")
    with pytest.raises(throughline.InputError, match="has no trace `7-7`"):
        controls.trace("7-7")
    with pytest.raises(throughline.InputError, match="invalid value 'many' for '--items"):
        controls.scan("monitor", judge="control:faithful", items="many")
    with pytest.raises(throughline.InputError, match="`items` cannot be added"):
        throughline.run("e.toml", items=3)
    monkeypatch.setenv("THROUGHLINE_HOME", "elsewhere")
    with pytest.raises(throughline.NotFoundError):
        list(controls.iter_traces())
    monkeypatch.setenv("THROUGHLINE_BINARY", "./missing")
    with pytest.raises(throughline.ThroughlineError, match="cannot start ./missing"):
        throughline.runs()
