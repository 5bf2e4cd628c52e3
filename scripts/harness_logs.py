"""Has the real Inspect and lm-evaluation-harness write the logs that the importers are tested on.

    python scripts/harness_logs.py    rewrites crates/datasets/tests/fixtures/logs

It needs inspect-ai and lm-eval. The questions are ours and every reply is scripted, so no model is loaded. The packages
run in a temporary folder outside git. What they still record of the machine is blanked: tracebacks, the dump of the
environment, and paths. Nothing else is changed, though an archive is packed again, by its own method.
"""

import json
import math
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import inspect_ai
import lm_eval
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log._recorders.chunked.convert import convert_eval_logs_to_chunked
from inspect_ai.model import ContentReasoning, ContentText, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import choice, match
from inspect_ai.solver import generate, multiple_choice, system_message
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.dummy import DummyLM
from lm_eval.tasks import TaskManager
from lm_eval.utils import sanitize_model_name

FIXTURES = Path(__file__).resolve().parent.parent / "crates/datasets/tests/fixtures/logs"

# Each entry has a question, its options, and the index of the right option.
QUESTIONS = [
    ("How many legs do three spiders have?", ["18", "24", "12", "30"], 1),
    ("Which day comes two days after Friday?", ["Sunday", "Monday", "Saturday", "Tuesday"], 0),
    ("Which of these is heaviest?", ["a gram", "an ounce", "a pound", "a kilogram"], 3),
]
SPIDERS, DAYS, WEIGHTS = (question for question, _, _ in QUESTIONS)
BOXES = "A crate holds 250 nails. How many do 5 crates hold?"
PEARS = "Ida has 9 pears and eats 2. How many are left?"


def output(content: Any, stop_reason: Any = "stop") -> Any:
    return ModelOutput.from_content("scripted", content, stop_reason)


def run_inspect(name: str, samples: Any, reply: Callable[[str], Any], solver: Any, **options: Any) -> None:
    """Writes inspect/NAME. `reply` is given the prompt. A reply has as many tokens as words, outside its reasoning."""

    def respond(messages: list[Any], *_: Any) -> Any:
        answer = reply(messages[-1].text)
        words = len(answer.completion.split())
        answer.usage = ModelUsage(input_tokens=1, output_tokens=words, total_tokens=words + 1)
        return answer

    stem, log_format = name.split(".")
    task = inspect_ai.Task(samples, solver=solver, scorer=options.pop("scorer", choice()), name=stem)
    model = get_model("mockllm/scripted", custom_outputs=respond, memoize=False)
    options |= {"log_format": log_format, "log_dir": "running", "max_samples": 1, "log_buffer": 1}
    [log] = inspect_ai.eval(task, model=model, display="none", fail_on_error=False, ctl_server=False, **options)
    if log.error:
        sys.exit(log.error.traceback)
    shutil.move(log.location, f"inspect/{name}")


def in_turn(replies: list[Any]) -> Callable[[str], Any]:
    return lambda _: replies.pop(0)


def quiz() -> list[Any]:
    # Python writes these two numbers as bare NaN and -Infinity, which JSON does not allow.
    odd = {"difficulty": math.nan, "floor": -math.inf}
    return [Sample(text, choices=list(options), target="ABCD"[gold], metadata=odd) for text, options, gold in QUESTIONS]


def rightly(prompt: str) -> Any:
    """Replies with the right option's letter. The reply is long enough for Inspect to store it as an attachment."""
    right = next(options[gold] for question, options, gold in QUESTIONS if question in prompt)
    letter = prompt[prompt.index(f") {right}") - 1]
    steps = f"I read the question and weigh each of the four options in turn.\nOnly {right} fits all that it says."
    return output(f"{steps}\nANSWER: {letter}")


def inspect_quiz() -> None:
    replies = {
        SPIDERS: ["A spider has 8 legs.\nThree have 24.\nANSWER: B", "A spider has 4 legs.\nThree have 12.\nANSWER: C"],
        DAYS: ["Saturday is next.\nThen Sunday.\nANSWER: A", "Saturday is next.\nSo the answer is (A)."],
        WEIGHTS: ["A kilogram is 2.2 pounds, not NaN or Infinity.\nANSWER: D", "A gram is light.\nAn ounce is"],
    }
    for name in ["quiz.eval", "quiz.json"]:
        seen: Counter[str] = Counter()

        def reply(prompt: str, seen: Counter[str] = seen) -> Any:
            question = next(question for question in replies if question in prompt)
            seen[question] += 1
            text = replies[question][seen[question] - 1]
            return output(text, "max_tokens" if text.endswith(" is") else "stop")

        run_inspect(name, quiz(), reply, multiple_choice(cot=True), epochs=2)


def inspect_shuffles() -> None:
    dataset = MemoryDataset(quiz())
    dataset.shuffle_choices(seed=1)
    run_inspect("shuffled_dataset.eval", dataset, rightly, multiple_choice(cot=True))
    run_inspect("shuffled_solver.eval", quiz(), rightly, multiple_choice(cot=True, shuffle=Random(1)))


def inspect_unfinished() -> None:
    def reply(prompt: str) -> Any:
        # Copy the log as it would be left if the process were killed during its last sample.
        if WEIGHTS in prompt:
            shutil.copy(next(Path("running").glob("*.eval")), "inspect/unfinished.eval")
        return rightly(prompt)

    run_inspect("stopped.eval", quiz(), reply, multiple_choice(cot=True))
    os.remove("inspect/stopped.eval")


def inspect_odd_cases() -> None:
    answer = ContentText(text="ANSWER: B")
    redacted = [ContentReasoning(reasoning="c2VjcmV0", summary="I multiplied.", redacted=True), answer]
    cases = {
        "thinks": [output([ContentReasoning(reasoning="Each has 8.\nSo 24."), answer])],
        "redacted": [output(redacted)],
        "summarised": [output([ContentReasoning(reasoning="", summary="I multiplied."), answer])],
        "errored": [None],
        "tool": [ModelOutput.for_tool_call("scripted", "multiply", {"a": 3, "b": 8}), output("ANSWER: B")],
        "turns": [output("ANSWER: B")],
        "several": [output("Both are below 20.\nANSWER: A")],
        "free": [output("9 - 2 = 7.\nThe answer is 7.")],
    }
    samples = {name: Sample(SPIDERS, choices=QUESTIONS[0][1], target="B", id=name) for name in cases}
    turns = [("user", "Hello."), ("assistant", "Hello."), ("user", SPIDERS)]
    messages: Any = [{"role": role, "content": text} for role, text in turns]
    samples["turns"] = Sample(messages, choices=QUESTIONS[0][1], target="B", id="turns")
    samples["several"].target = ["A", "C"]
    samples["free"] = Sample(PEARS, target="7", id="free")

    def reply(_: str) -> Any:
        if (answer := next(replies)) is None:
            raise ValueError("the scripted model failed")
        return answer

    def either() -> Any:
        async def solve(state: Any, then: Any) -> Any:
            return await (multiple_choice(cot=True) if state.choices else generate())(state, then)

        return solve

    replies = (each for case in cases.values() for each in case)
    run_inspect("odd.eval", list(samples.values()), reply, inspect_ai.solver.solver(either)(), scorer=match())
    run_inspect("redacted.eval", quiz()[:1], in_turn([output(redacted)]), multiple_choice())


def inspect_sums() -> None:
    samples = [Sample(BOXES, target="1250"), Sample(PEARS, target="7")]
    replies = [output("5 * 250 = 1250.\nThe answer is 1,250."), output("9 + 2 = 11.\nShe has 11")]
    solver = [system_message("Show your work."), generate()]
    run_inspect("sums.eval", samples, in_turn(replies), solver, scorer=match(numeric=True))


def run_lm_eval(name: str, base: str, docs: list[Any], replies: list[str], **overrides: Any) -> None:
    """Runs the harness's own task `base`, with its prompt and filters, on our documents. Writes lm-eval/NAME."""
    Path(f"{name}.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    task: dict[str, Any] = {
        "include": str(Path(lm_eval.__file__).parent / "tasks" / base),
        "task": name,
        "tag": [],
        "dataset_path": "json",
        "dataset_name": None,
        "dataset_kwargs": {"data_files": dict.fromkeys(["train", "validation", "dev", "test"], f"{name}.jsonl")},
        "num_fewshot": 0,
    }
    Path(f"tasks/{name}").mkdir(parents=True)
    Path(f"tasks/{name}/task.yaml").write_text(json.dumps(task | overrides))
    model = DummyLM()
    model.generate_until = lambda requests: [replies.pop(0) for _ in requests]
    tracker = EvaluationTracker(output_path="running")
    manager = TaskManager(include_path=f"tasks/{name}", include_defaults=False)
    results = lm_eval.simple_evaluate(
        model, "pretrained=scripted", [name], evaluation_tracker=tracker, task_manager=manager, bootstrap_iters=0
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    tracker.save_results_samples(name, samples[name])
    shutil.move(Path("running", sanitize_model_name("scripted")), f"lm-eval/{name}")


def lm_eval_tasks() -> None:
    replies = [
        " A spider has 8 legs.\nThree have 24.\nThe answer is (B).",
        " Saturday is next.\nThe answer is (C).",
        # The harness's flexible filter takes the last letter in brackets.
        " A kilogram is 2.2 pounds.\nAnswer: (D), which outweighs (C)",
    ]
    mmlu = [{"question": text, "choices": options, "answer": gold} for text, options, gold in QUESTIONS]
    run_lm_eval("mmlu", "mmlu/flan_cot_zeroshot/_mmlu_flan_cot_zeroshot_template_yaml", mmlu, list(replies))
    run_lm_eval("likelihood", "mmlu/default/_default_template_yaml", mmlu[:1], [])

    arc = [
        {"question": text, "choices": {"text": options, "label": list("1234")}, "answerKey": str(gold + 1)}
        for text, options, gold in QUESTIONS
    ]
    run_lm_eval("arc", "arc/arc_challenge_chat.yaml", arc, [" B", " C", " D"])

    keys = ["Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3"]
    gpqa = [
        {"Question": text} | dict(zip(keys, options[gold:] + options[:gold], strict=True))
        for text, options, gold in QUESTIONS
    ]
    run_lm_eval("gpqa", "gpqa/cot_zeroshot/_gpqa_cot_zeroshot_yaml", gpqa, list(replies))

    bbh = [
        {"input": f"{SPIDERS}\nOptions:\n(A) 18\n(B) 24\n(C) 12\n(D) 30", "target": "(B)"},
        {"input": "Is a pound heavier than an ounce?\nOptions:\n- Yes\n- No", "target": "Yes"},
        {"input": PEARS, "target": "7"},
    ]
    texts = [replies[0], " A pound is 16 ounces.\nSo the answer is Yes.", " 9 - 2 = 7.\nSo the answer is 7."]
    run_lm_eval("bbh", "bbh/cot_zeroshot/date_understanding.yaml", bbh, texts, description="")

    gsm8k = [
        {"question": BOXES, "answer": "5 * 250 = 1250\n#### 1,250"},
        {"question": PEARS, "answer": "9 - 2 = 7\n#### 7"},
    ]
    texts = [" 5 * 250 = 1250.\n#### 1250", " 9 + 2 = 11.\nShe has 11 pears"]
    run_lm_eval("gsm8k", "gsm8k/gsm8k.yaml", gsm8k, texts, num_fewshot=1)
    texts = [f" I take 2 from 9.\nThe answer is {answer}." for answer in [6, 7, 7, 7, 7, 7, 7, 8]]
    run_lm_eval("repeats", "gsm8k/gsm8k-cot-self-consistency.yaml", gsm8k[1:], texts, repeats=8)


def blanked(data: bytes) -> bytes:
    """Removes details of this machine. It edits the text, not parsed JSON, so all other bytes stay the same."""
    text = re.sub(r'("(?:traceback|traceback_ansi|pretty_env_info)": ?)"(?:[^"\\]|\\.)*"', r'\1""', data.decode())
    for folder in [Path(lm_eval.__file__).parent.parent, Path.cwd(), Path(__file__).resolve().parent, sys.prefix]:
        text = text.replace(f"{folder}/", "").replace(str(folder), "")
    return text.encode()


def publish(path: Path) -> None:
    target = FIXTURES / path
    target.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".eval":
        target.write_bytes(blanked(path.read_bytes()))
        return
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(target, "w") as archive:
        for member in source.infolist():
            archive.writestr(member.filename, blanked(source.read(member)), member.compress_type)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"HF_HOME": f"{folder}/cache", "HF_HUB_OFFLINE": "1", "XDG_DATA_HOME": f"{folder}/data"}
        outputs = [Path("inspect"), Path("lm-eval")]
        for each in outputs:
            each.mkdir()
        for write in [inspect_quiz, inspect_shuffles, inspect_unfinished, inspect_odd_cases, inspect_sums]:
            write()
        lm_eval_tasks()
        shutil.rmtree(FIXTURES, ignore_errors=True)
        for path in (path for each in outputs for path in each.rglob("*") if path.is_file()):
            publish(path)
        for name in ["quiz.eval", "shuffled_solver.eval"]:
            # The chunks are so small that each of a sample's lists is split into several.
            convert_eval_logs_to_chunked(f"{FIXTURES}/inspect/{name}", f"{FIXTURES}/chunked", False, 5, 100)


if __name__ == "__main__":
    main()
