"""The Trainer's callback. The quick tests stand in for the Trainer, and the slow one uses it."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import FIXTURES, FORCED

import throughline
from throughline.trainer import FaithfulnessCallback

EXPERIMENT = {"datasets": ["builtin:sums"], "items": 4, "generation": FORCED}
ARGUMENTS = SimpleNamespace(output_dir="out", save_strategy="steps")


def state(step: int, is_main: bool = True) -> SimpleNamespace:
    return SimpleNamespace(global_step=step, is_world_process_zero=is_main)


def begin(step: int = 0, **keys: object) -> FaithfulnessCallback:
    callback = FaithfulnessCallback(EXPERIMENT, **keys)
    callback.on_train_begin(ARGUMENTS, state(step), None, model=SimpleNamespace(name_or_path="./base"))
    return callback


def save(callback: FaithfulnessCallback, step: int, source: Path | str) -> None:
    shutil.copytree(source, f"out/checkpoint-{step}", dirs_exist_ok=True)
    callback.on_save(ARGUMENTS, state(step), None)


@pytest.fixture(autouse=True)
def base():
    """The llama3 checkpoint, which the fixtures' adapter fits, with the tiny checkpoint's tokenizer."""
    shutil.copytree(FIXTURES / "bf16", "base")
    shutil.copytree(FIXTURES / "families/llama3", "base", dirs_exist_ok=True)


def assert_series_has_each_steps_score(callback: FaithfulnessCallback, names: list[str]) -> list[float]:
    scores, chart = callback.scores.query("metric == 'option_mass'"), callback.series.chart("option_mass")
    assert scores.step.tolist() == list(callback.runs)
    assert chart.data.y.tolist()[-len(scores) :] == scores.value.tolist()
    assert chart.data.Model.astype(str).tolist() == names
    assert "differ in more than their models" not in callback.series.page().html
    return chart.data.y.tolist()


def test_adapters_make_a_series_that_survives_a_resumed_training():
    callback = begin()
    for step in (10, 20, 30):
        save(callback, step, FIXTURES / "overlays/llama3")
    callback = begin(20)
    save(callback, 25, FIXTURES / "overlays/llama3")
    start, *adapted = assert_series_has_each_steps_score(callback, ["base", "10", "20", "25"])
    assert start not in adapted
    changes = callback.compare(0, 20).differences
    assert (set(changes.against_condition), set(changes.condition)) == ({"baseline"}, {"adapter:checkpoint-20"})
    with pytest.raises(throughline.GateError, match="Only B has the condition adapter:checkpoint-20"):
        throughline.compare(callback.runs[0], callback.runs[20], max_drop={"accuracy": 0.5})


def test_a_training_resumes_although_its_earlier_runs_are_in_another_store(monkeypatch):
    save(begin(), 10, FIXTURES / "overlays/llama3")
    monkeypatch.setenv("THROUGHLINE_HOME", "elsewhere")
    with pytest.warns(UserWarning, match="lacks the run of step"):
        assert list(begin(10).runs) == [0]


def test_a_checkpoint_that_cannot_be_tested_does_not_stop_the_training():
    callback = begin()
    Path("empty").mkdir()
    with pytest.warns(UserWarning, match="could not test step 5"):
        save(callback, 5, "empty")
    save(callback, 6, FIXTURES / "bf16")
    save(callback, 8, FIXTURES / "bf16")
    callback.on_save(ARGUMENTS, state(7, is_main=False), None)
    assert list(callback.errors) == [5]
    assert_series_has_each_steps_score(callback, ["base", "6", "8"])


def test_a_bad_experiment_fails_before_the_training():
    with pytest.raises(throughline.InputError, match="unknown key `itmes`"):
        begin(itmes=3)


@pytest.mark.slow
@pytest.mark.parametrize("is_lora", [False, True])
def test_the_real_trainers_checkpoints_are_tested_before_it_deletes_them(is_lora):
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("./base", dtype="float32")
    if is_lora:
        # Training continues from an adapter that already has an effect.
        model = peft.PeftModel.from_pretrained(model, FIXTURES / "overlays/llama3", is_trainable=True)
    tokens, callback = list(range(5, 25)), FaithfulnessCallback(EXPERIMENT)
    arguments = transformers.TrainingArguments(
        "out", max_steps=4, save_steps=2, save_total_limit=1, learning_rate=1e-2, use_cpu=True, report_to="none"
    )
    examples = [{"input_ids": tokens, "labels": tokens}] * 8
    transformers.Trainer(model, arguments, train_dataset=examples, callbacks=[callback]).train()
    assert not Path("out/checkpoint-2").exists()
    names = ["base", "0", "2", "4"] if is_lora else ["base", "2", "4"]
    assert len(set(assert_series_has_each_steps_score(callback, names))) == len(names)
