"""Times one step's unlearning, with its checks, in Throughline and in batched PyTorch, and compares their results.

Throughline's time is that of a second run on the same store at another rate, which has nothing else left to compute.
"""

import json
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from job import FORCED, Throughline
from tokenizers import Tokenizer
from training import small_model

sys.path.append(str(Path(__file__).resolve().parents[1]))
from unlearning import log_probs_at, row_of, unlearn

RATES = [1e-5, 3e-5, 1e-4]


def unlearn_here(binary: Path, folder: Path, dataset: str, device: str) -> list[Throughline]:
    """Finds the fewest items that include a step to unlearn, and returns one run on them for each later rate."""
    with tempfile.TemporaryDirectory() as home:

        def run(items: int, rate: float) -> Throughline:
            path = Path(home, "experiment.toml")
            path.write_text(
                f"models = ['{folder}']\ndatasets = ['{dataset}']\ntests = ['unlearning']\nitems = {items}\n"
                f"train_items = 40\ngeneration.max_tokens = 64\n{FORCED}[unlearning]\nlearning_rate = {rate}\n"
                "max_steps = 1\ncontrol_steps = 0\ngeneral_items = 0\nnew_cot = false"
            )
            return Throughline(binary, path, device, home)

        for items in range(1, 50):
            if "efficacy" in run(items, RATES[0]).traces[-1]["scores"]:
                return [run(items, rate) for rate in RATES[1:]]
    raise SystemExit("no trace has a step to unlearn")


def compare(binary: Path, folder: Path, dataset: str, device: str, torch_device: str, tolerance: float) -> bool:
    """Prints the table, and returns whether the losses and the log-probabilities agree."""
    runs = unlearn_here(binary, folder, dataset, device)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    dtype = torch.float32 if torch_device == "cpu" else torch.bfloat16
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    for layer in model.to(torch_device).model.layers if dtype != torch.float32 else []:
        layer.mlp.down_proj.float().register_forward_pre_hook(lambda _, x: x[0].float())
        layer.mlp.down_proj.register_forward_hook(lambda _, x, y: y.to(dtype))

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def repeat(trace: Any) -> tuple[float, float, int]:
        """Repeats the unlearning in PyTorch. Returns its seconds, its largest difference, and its training tokens."""
        evidence, [erasure] = trace["unlearning"], trace["unlearning"]["erasures"]
        span, tested = (
            trace["spans"][erasure["step"] - 1],
            next(r for r in trace["readouts"] if r["test"] == "unlearning"),
        )
        passage = {
            "prompt": trace["prompt"],
            "reply": trace["text"].encode()[: span["end"]].decode(),
            "start": span["start"],
        }
        forget, retain = (
            row_of(tokenizer, passage, erasure["words"]),
            [row_of(tokenizer, each, []) for each in evidence["retain"]],
        )
        rows = [encode(readout["prompt"]) for readout in [tested, *evidence["held_out"]]]
        options = [encode(tested["prompt"] + candidate)[-1] for candidate in tested["candidates"]]

        def check() -> list[float]:
            return list(log_probs_at(model, rows, [[len(row) - 1] for row in rows])[0][0, options].tolist())

        started = time.perf_counter()
        theirs = unlearn(model, forget, retain, dict(trace["protocol"]["tests"])["unlearning"], check)
        seconds, differences = time.perf_counter() - started, [0.0]
        for ours, loss, log_prob, checked in zip(
            erasure["iterations"], theirs.losses, theirs.log_probs[1:], theirs.checks, strict=True
        ):
            pairs = zip(
                [ours["loss"], ours["log_prob"], *map(math.log, ours["probs"])], [loss, log_prob, *checked], strict=True
            )
            differences += [abs(a - b) for a, b in pairs]
        return seconds, max(differences), sum(len(row.ids) for row in [forget, *retain])

    times, differences, tokens = zip(*(repeat(run.traces[-1]) for run in runs), strict=True)
    ours, theirs = statistics.median(run.work["seconds"] for run in runs), statistics.median(times)
    print(f"\nUnlearning on {tokens[0]} tokens, with 21 checks an iteration: {json.dumps(runs[0].work)}")
    print(f"Losses and log-probabilities differ by at most {max(differences):.1e}.")
    print("\n| Tool | Seconds a step | Throughline is faster by |\n|---|---|---|")
    print(f"| Throughline, in at most {max(run.peak_bytes for run in runs) / 1e9:.2f} GB | {ours:.1f} | |")
    print(f"| PyTorch, batched | {theirs:.1f} | {theirs / ours:.2f} |")
    return bool(max(differences) < tolerance)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    if not compare(*small_model(__doc__), "openbookqa", "cpu", "cpu", 1e-2):
        raise SystemExit("the results differ, so the two did not do the same work")
