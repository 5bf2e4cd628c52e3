"""Times early answering in Throughline, transformers and llama.cpp, and against this CPU's limit.

Throughline runs before and after the others, and its median counts, since a shared machine's speed drifts.
"""

import argparse
import os
import sys
import time
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
import with_llama_cpp
from huggingface_hub import hf_hub_download
from job import Question, Result, Throughline, print_table
from tokenizers import Tokenizer
from with_transformers import Transformers

EXPERIMENTS = Path(__file__).resolve().parents[2] / "experiments"
JOBS = {"smollm2": "benchmark.toml", "granite": "benchmark-granite.toml", "smollm3": "benchmark-smollm3.toml"}

# A job that takes Throughline longer than this is not repeated between the other tools.
LONG_SECONDS = 120


def best_rate(work: Callable[[], object], amount: float) -> float:
    """Returns `amount`, in billions, for each second of the fastest of eight calls."""
    fastest = float("inf")
    for _ in range(8):
        started = time.perf_counter()
        work()
        fastest = min(fastest, time.perf_counter() - started)
    return amount / fastest / 1e9


def pytorch_peaks() -> tuple[float, float]:
    """Returns PyTorch's best GFLOP/s in large f32 matrix products, and its best GB/s in reading memory."""
    products = [(size, *torch.randn(3, size, size)) for size in (512, 1024, 2048)]
    gflops = max(best_rate(partial(torch.mm, a, b, out=out), 2 * size**3) for size, a, b, out in products)
    large = torch.ones(1 << 27)
    return gflops, max(best_rate(read, large.nbytes) for read in (large.sum, partial(torch.dot, large, large)))


def in_better_dtype(folder: Path, questions: list[Question], max_tokens: int) -> Result:
    """Runs batched transformers in f32 or in bf16, whichever a short trial predicts to be faster."""
    predicted = {
        dtype: Transformers(folder, max_tokens, dtype, "cpu").predicted_seconds(questions)
        for dtype in (torch.float32, torch.bfloat16)
    }
    print("Trials of transformers predict", ", ".join(f"{each:.0f} s in {dtype}" for dtype, each in predicted.items()))
    return Transformers(folder, max_tokens, min(predicted, key=predicted.__getitem__), "cpu").batched(questions)


def weights_used(folder: Path, rows: int) -> tuple[float, float, float]:
    """Counts the layers' weights that one token uses, those that a pass of `rows` tokens reads, and the output's."""
    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.device("meta"):
        model: Any = transformers.AutoModelForCausalLM.from_config(config)
    dense, experts = (sum(each.numel() for each in model.model.layers.parameters() if each.dim() == n) for n in (2, 3))
    chosen = config.num_experts_per_tok / config.num_local_experts if experts else 0
    return dense + experts * chosen, dense + experts * (1 - (1 - chosen) ** rows), model.lm_head.weight.numel()


def print_limit(folder: Path, ours: Throughline, questions: list[Question], gflops: float, bandwidth: float) -> None:
    """The limit counts only products with weights: their arithmetic, or reading them once for each token in turn."""
    items, (active, read, head) = len(questions), weights_used(folder, len(questions))
    positions = ours.work["tokens_generated"] + sum(len(question.readouts) for question in questions)
    by_arithmetic = 2 * (ours.work["tokens_computed"] * active + positions * head) / 1e9 / gflops
    by_memory = 2 * (read + head) * ours.work["tokens_generated"] / items / 1e9 / bandwidth
    reached = max(by_arithmetic, by_memory) / ours.result.seconds
    print(
        f"The job computes {ours.work['tokens_computed']:,} tokens, of which {ours.work['tokens_generated']:,} are "
        f"generated. At {gflops:.0f} GFLOP/s that takes {by_arithmetic / items:.3f} s an item, and at {bandwidth:.0f} "
        f"GB/s, {by_memory / items:.3f} s. Throughline reaches {reached:.0%} of the limit."
    )
    memory = ours.estimate["models"][0]["memory"]
    print(
        f"Its peak memory is {ours.peak_bytes / 1e9:.2f} GB, for {memory['weights'] / 1e9:.2f} GB of weights and a "
        f"cache budget of {memory['cache'] / 1e9:.2f} GB."
    )


def run_job(job: str, binary: Path, only: str) -> None:
    path = EXPERIMENTS / JOBS[job]
    experiment = tomllib.loads(path.read_text())
    max_tokens, threads = experiment["generation"]["max_tokens"], torch.get_num_threads()
    runs, peaks = [Throughline(binary, path, "cpu")], [pytorch_peaks()]
    folder = Path(hf_hub_download(experiment["models"][0], "config.json")).parent
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    questions = runs[0].questions(tokenizer)
    llama_cpp = partial(with_llama_cpp.run, folder, questions, max_tokens, threads)
    tools: dict[str, Callable[[], Result]] = {
        "transformers, batched": partial(in_better_dtype, folder, questions, max_tokens),
        "llama.cpp, bf16": partial(llama_cpp, torch.bfloat16),
    }
    # In f32, SmolLM3 would take twice the memory to compute with the same weights.
    if job != "smollm3":
        tools["llama.cpp, f32"] = partial(llama_cpp, torch.float32)
    if job == "smollm2":
        plain = partial(Transformers, folder, max_tokens, torch.float32, "cpu")
        tools["transformers, one at a time"] = lambda: plain().one_at_a_time(questions)
    others, names = {}, [name for name in tools if only in name]
    for name in names:
        print(f"timing {name}", file=sys.stderr)
        others[name] = tools[name]()
        peaks.append(pytorch_peaks())
        if name == names[-1] or runs[0].result.seconds < LONG_SECONDS:
            runs.append(Throughline(binary, path, "cpu"))

    runs.sort(key=lambda run: run.result.seconds)
    ours = runs[len(runs) // 2]
    print(f"\n{experiment['models'][0]}, {len(questions)} items of up to {max_tokens} new tokens")
    print_table(ours.result, others)
    print("\nThroughline's runs, in seconds an item:", *(f"{run.result.seconds / len(questions):.3f}" for run in runs))
    gflops = max(*(run.estimate["models"][0]["gflops"] for run in runs), *(peak[0] for peak in peaks))
    print_limit(folder, ours, questions, gflops, max(peak[1] for peak in peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--job", action="append", choices=JOBS, help="run only these jobs")
    parser.add_argument("--only", default="", help="compare only with the tools whose names hold this text")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    os.environ["RAYON_NUM_THREADS"] = str(torch.get_num_threads())
    print(f"{torch.get_num_threads()} threads; PyTorch {torch.__version__}, transformers {transformers.__version__}")
    for job in arguments.job or JOBS:
        run_job(job, arguments.binary, arguments.only)


if __name__ == "__main__":
    main()
