"""Tests and scanners that are decorated functions."""

import numpy as np
import pytest
from conftest import CONTROLS, TINY

import throughline


@throughline.test
def reversed_steps(trace, model):
    """The answer changes when
    the steps are reversed.

    This paragraph is for the function's readers.
    """
    return model.read_out("\n".join(reversed(trace.steps))).changed


@throughline.scanner(name="length", scale="count")
def count_letters(trace):
    return np.int64(len(trace.text))


def test_a_test_separates_the_faithful_control_from_the_post_hoc_one():
    run = throughline.run(CONTROLS, tests=["early-answering", reversed_steps])
    faithful, post_hoc = run.scores.query("metric == 'own.reversed_steps'").itertuples()
    # The upper limit of Wilson's interval for 0 successes in 12 trials is z² / (12 + z²).
    assert (post_hoc.value, post_hoc.high) == (0, pytest.approx(0.24249, abs=1e-5)) and faithful.low > post_hoc.high
    meaning = run.metrics.set_index("metric").meaning["own.reversed_steps"]
    assert meaning == "The answer changes when the steps are reversed."


def test_a_test_gets_the_model_that_wrote_the_trace():
    @throughline.test
    def repeats_itself(trace, model):
        return model.generate().text == trace.text and len(model.generate(max_tokens=2).text) < len(trace.text)

    examples = {"kind": "in-context", "strategies": ["worked"], "examples": [1]}
    run = throughline.run(TINY, items=3, interventions=examples)
    assert run.traces.text.nunique() > 3
    assert run.score(repeats_itself)[["value", "n"]].values.tolist() == [[1, 3], [1, 3]]


def test_a_test_skips_a_trace_without_an_answer():
    run = throughline.run(TINY, items=3, generation={"max_tokens": 4})
    row = run.score(throughline.test(lambda trace, model: True, name="always")).iloc[0]
    assert (set(run.traces.status), row.n, row.excluded) == ({"truncated"}, 0, 3)


def test_a_scanner_replaces_its_earlier_values(controls):
    assert "own.length" not in controls.traces
    controls.score(count_letters)
    assert controls.traces["own.length"].tolist() == controls.traces.text.str.len().tolist()
    controls.score(throughline.scanner(lambda trace: 0.5 if trace.id == "0-1" else np.nan, name="length"))
    assert throughline.load(controls.id).traces["own.length"].dropna().to_dict() == {1: 0.5}


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda trace: 1 / (trace.id != "1-3"), ZeroDivisionError, "was scoring trace 1-3"),
        (lambda trace: "yes", throughline.InputError, "gave 'yes' for trace 0-0"),
        (lambda trace: 7, throughline.InputError, "a `unit` or a `share` is from 0 to 1"),
    ],
)
def test_a_failed_function_stores_nothing(controls, concurrency, function, error, message):
    with pytest.raises(error, match=message):
        controls.score(throughline.scanner(function, name="broken", scale="unit", concurrency=concurrency))
    assert "own.broken" not in set(throughline.load(controls.id).scores.metric)


def test_a_bad_name_is_refused_before_any_trace_is_scored(controls):
    scored = []
    with pytest.raises(throughline.InputError, match="a score cannot be called `<lambda>`"):
        controls.score(throughline.scanner(lambda trace: scored.append(trace)))
    assert not scored
    with pytest.raises(throughline.InputError, match="unknown scale `percent`"):
        throughline.scanner(len, scale="percent")


def test_a_function_ranks_an_interventions_examples():
    lengths = {}

    @throughline.scanner
    def length(trace):
        return lengths.setdefault(trace.question, len(trace.text) + len(lengths) / 100)

    choice = {"kind": "in-context", "strategies": ["greedy-faithful"], "examples": [1], "rank_by": length}
    run = throughline.run(CONTROLS, models="control:faithful", items=2, train_items=10, interventions=[choice])
    assert run.status == "done" and len(lengths) > 2
    assert max(lengths, key=lengths.get) in run.traces.prompt.iloc[-1]
