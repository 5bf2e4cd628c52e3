"""Times experiments/benchmark.toml in Throughline, transformers and llama.cpp, and against this CPU's peak.

Throughline runs before and after each of the others, and its median counts, since a shared machine's speed drifts.
"""

import argparse
import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
import with_llama_cpp
from huggingface_hub import hf_hub_download
from job import Result, Throughline, print_table
from with_transformers import Transformers

EXPERIMENT = Path(__file__).resolve().parents[2] / "experiments/benchmark.toml"


def pytorch_peak() -> float:
    """Returns PyTorch's best GFLOP/s on large f32 matrix products."""
    best = 0.0
    for size in (512, 1024, 2048):
        a, b, product = torch.randn(3, size, size)
        for _ in range(8):
            started = time.perf_counter()
            torch.mm(a, b, out=product)
            best = max(best, 2 * size**3 / (time.perf_counter() - started) / 1e9)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", default="", help="compare only with the tools whose names hold this text")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    experiment = tomllib.loads(EXPERIMENT.read_text())
    max_tokens, threads = experiment["generation"]["max_tokens"], torch.get_num_threads()
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    runs, peaks = [Throughline(arguments.binary, EXPERIMENT, "cpu")], [pytorch_peak()]
    folder = Path(hf_hub_download(experiment["models"][0], "model.safetensors")).parent
    # The baseline runs in f32, since few CPUs multiply bf16 quickly.
    baseline = Transformers(folder, max_tokens, torch.float32, "cpu")
    questions = runs[0].questions(baseline.tokenizer)
    tools: dict[str, Callable[[], Result]] = {
        "transformers, batched": lambda: baseline.batched(questions),
        "transformers, one at a time": lambda: baseline.one_at_a_time(questions),
        "llama.cpp, f32": lambda: with_llama_cpp.run(folder, questions, max_tokens, threads, torch.float32),
        "llama.cpp, f16": lambda: with_llama_cpp.run(folder, questions, max_tokens, threads, torch.float16),
    }
    others = {}
    for name in (name for name in tools if arguments.only in name):
        print(f"timing {name}", file=sys.stderr)
        others[name] = tools[name]()
        runs.append(Throughline(arguments.binary, EXPERIMENT, "cpu"))
        peaks.append(pytorch_peak())

    runs.sort(key=lambda run: run.result.seconds)
    ours, items = runs[len(runs) // 2], len(questions)
    llama = subprocess.run(["llama-server", "--version"], capture_output=True, text=True, check=True)
    version = next(line for line in (llama.stdout + llama.stderr).splitlines() if line.startswith("version"))
    print(
        f"{threads} threads; PyTorch {torch.__version__}, transformers {transformers.__version__}, llama.cpp {version}"
    )
    print_table(ours.result, others)
    print("\nThroughline's runs, in seconds an item:", ", ".join(f"{run.result.seconds / items:.3f}" for run in runs))

    our_peak = max(run.estimate["models"][0]["gflops"] for run in runs)
    layers = sum(weight.numel() for weight in baseline.model.model.layers.parameters() if weight.dim() == 2)
    positions = ours.work["tokens_generated"] + sum(len(question.readouts) for question in questions)
    gflop = 2 * (ours.work["tokens_computed"] * layers + positions * baseline.model.lm_head.weight.numel()) / 1e9
    limit = gflop / max(our_peak, *peaks)
    print(f"Peak in matrix products: {max(peaks):.0f} GFLOP/s in PyTorch, {our_peak:.0f} in Throughline's kernel.")
    print(
        f"The job's products with weights are {gflop:.0f} GFLOP, so the limit is {limit / items:.3f} s an item. "
        f"Throughline reaches {limit / ours.result.seconds:.0%} of it."
    )


if __name__ == "__main__":
    main()
