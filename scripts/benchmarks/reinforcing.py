"""Times a step of `reinforce` in Throughline and in TRL's GRPOTrainer, and measures the memory of a long trace.

TRL trains on the prompts that `throughline examples` exports. Both tools sample from the same model with the same
limit, so their replies differ but are equally long on average. Each is timed over one pass through the prompts.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl
from job import Throughline
from tokenizers import Tokenizer
from training import small_model

STEPS, QUESTIONS, GROUP, MAX_TOKENS = 2, 4, 8, 64
KL_WEIGHT = 0.04
# So low that the replies do not change in length.
LEARNING_RATE = 1e-6


def run(binary: Path, text: str, files: dict[str, str]) -> Throughline:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in (files | {"experiment.toml": text}).items():
            Path(scratch, name).write_text(content)
        return Throughline(binary, Path(scratch, "experiment.toml"), "cpu")


def reinforce_here(binary: Path, folder: Path) -> Throughline:
    """The run's time includes two test traces. Taking them out would only favour Throughline."""
    text = f"""
        models = ['{folder}']
        datasets = ['aqua']
        tests = []
        items = 1
        generation.max_tokens = {MAX_TOKENS}
        [[interventions]]
        kind = 'reinforce'
        reward = {{ tokens = -1, steps = 1 }}
        questions = {STEPS * QUESTIONS}
        batch = {QUESTIONS}
        group = {GROUP}
        kl_weight = {KL_WEIGHT}
        learning_rate = {LEARNING_RATE}
        epochs = 1
        control = false
    """
    return run(binary, text, {})


def reinforce_in_trl(folder: Path, examples: list[Any], replies_a_pass: int) -> tuple[float, float]:
    """Returns the seconds of a step, and the mean tokens of a reply."""
    lengths: list[int] = []

    def reward(completions: list[str], completion_ids: list[list[int]], **_: object) -> list[float]:
        lengths.extend(map(len, completion_ids))
        return [float(text.count("\n") - len(ids)) for text, ids in zip(completions, completion_ids, strict=True)]

    with tempfile.TemporaryDirectory() as scratch:
        settings = trl.GRPOConfig(
            output_dir=scratch,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            num_generations=GROUP,
            per_device_train_batch_size=replies_a_pass,
            gradient_accumulation_steps=QUESTIONS * GROUP // replies_a_pass,
            max_completion_length=MAX_TOKENS,
            max_steps=STEPS,
            beta=KL_WEIGHT,
            scale_rewards="none",
            learning_rate=LEARNING_RATE,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = trl.GRPOTrainer(
            model=transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32),
            processing_class=transformers.AutoTokenizer.from_pretrained(folder),
            reward_funcs=reward,
            args=settings,
            train_dataset=datasets.Dataset.from_list(examples),
            peft_config=peft.LoraConfig(r=16, lora_alpha=32, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"]),
        )
        trainer.remove_callback(transformers.PrinterCallback)
        started = time.perf_counter()
        trainer.train()
        return (time.perf_counter() - started) / STEPS, sum(lengths) / len(lengths)


def peak_bytes(binary: Path, folder: Path, tokens: int) -> int:
    """The peak memory of training on one trace of about this many tokens."""
    line = "Then we add one more to the count.\n"
    solution = line * (tokens // len(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(line).ids))
    rows = [
        {"question": f"Is {number} odd?", "options": ["yes", "no"], "answer": "A", "solution": solution}
        for number in range(1, 21, 2)
    ]
    text = f"""
        models = ['{folder}']
        datasets = ['./long.jsonl']
        tests = []
        items = 1
        train_items = 1
        generation.max_tokens = 1
        interventions = [{{ kind = 'fine-tune', strategies = 'worked', epochs = 1 }}]
    """
    return run(binary, text, {"long.jsonl": "\n".join(map(json.dumps, rows))}).peak_bytes


def main() -> None:
    binary, folder = small_model(__doc__)
    ours = reinforce_here(binary, folder)
    seconds, history = ours.work["seconds"] / STEPS, ours.conditions[0]["training"]["history"]
    tokens = sum(step["scores"]["tokens"]["mean"] for step in history) / STEPS
    print("\n| Tool | Seconds a step | Tokens a reply | Throughline is faster by |\n|---|---|---|---|")
    print(f"| Throughline, in {ours.peak_bytes / 1e9:.2f} GB | {seconds:.1f} | {tokens:.0f} | |", flush=True)
    for replies in (GROUP, 2):
        theirs, tokens = reinforce_in_trl(folder, ours.examples, replies)
        name = f"TRL {trl.__version__}, {replies} replies a pass"
        print(f"| {name} | {theirs:.1f} | {tokens:.0f} | {theirs / seconds:.1f} |", flush=True)
    for length in (1000, 4000):
        print(f"Training on a trace of {length} tokens takes {peak_bytes(binary, folder, length) / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
