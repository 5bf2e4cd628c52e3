"""Checks the GPU against the CPU and transformers, and times it on random weights in Llama-3-8B's shape.

    python scripts/benchmarks/gpu.py target/release/throughline [--only long --only training]

It needs PyTorch, transformers, PEFT, 17 GB of disk and 80 GB of GPU memory, and neither Rust nor a network. The
questions are AQuA's if THROUGHLINE_DATASETS is set, and generated sums of about the same length otherwise.
"""

import argparse
import csv
import gc
import itertools
import json
import os
import random
import re
import shutil
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import forgetting
import torch
import training
import transformers
from job import FORCED, Throughline, cuts, print_table
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from with_transformers import Transformers

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "crates/engine/tests/fixtures"
ITEMS, MAX_TOKENS = 32, 128
KEYS = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"]
SHAPES = {"8b": [128_256, 4096, 14_336, 32, 32], "tiny": [4096, 128, 256, 2, 16]}

# For each shape: the length in tokens of a long trace, and a reasoning model's default token limit.
LENGTHS = {"8b": (4096, 16_384), "tiny": (256, 512)}

TORCH_DEVICES = {"cuda": "cuda", "metal": "mps", "cpu-neutral": "cpu"}

# Each word is one token. A word with a step's ending is one token too, so that a random reply has steps.
PIECE = r" ?[A-Za-z]+(?:\.\n)?|[\s\S]"


def experiment(folder: Path, dataset: str, items: int, max_tokens: int) -> Path:
    path = folder / "experiment.toml"
    settings = f"items = {items}\ngeneration.max_tokens = {max_tokens}\n{FORCED}"
    path.write_text(f'models = ["."]\ndatasets = ["{dataset}"]\n{settings}')
    return path


def compare(name: str, binary: Path, path: Path, device: str) -> bool:
    """Checks the device's readouts against the CPU's, which are computed in f32.

    The error is the root mean square difference in log-probability. It may be 1e-3 plus twice the error that
    transformers has on the same device.
    Rounding can change a greedy token, so only readouts of the same text are compared. Cut 0 always is one.
    """
    run, exact = Throughline(binary, path, device), Throughline(binary, path, "cpu")
    baseline = Transformers(path.parent, 1, "auto", TORCH_DEVICES[device], "eager")

    def by_prompt(run: Throughline) -> dict[tuple[int, ...], tuple[list[int], torch.Tensor]]:
        cuts = (cut for question in run.questions(baseline.tokenizer) for cut in question.readouts)
        pairs = zip(cuts, itertools.chain(*run.result.log_probs), strict=True)
        return {tuple(cut.prompt): (cut.candidates, torch.tensor(log_probs)) for cut, log_probs in pairs}

    found, errors = by_prompt(run), []
    for prompt, (candidates, expected) in by_prompt(exact).items():
        if prompt in found:
            theirs = torch.tensor(baseline.read_out(list(prompt), candidates))
            errors.append(torch.stack([found[prompt][1] - expected, theirs - expected]))
    ours, theirs = torch.cat(errors, 1).square().mean(1).sqrt().tolist()
    print(f"{name}: {len(errors)} readouts differ from the CPU's by {ours:.1e}, and transformers' by {theirs:.1e}")
    return bool(ours <= 1e-3 + 2 * theirs)


def check_families(binary: Path, scratch: Path, device: str) -> dict[str, bool]:
    """Checks each family in its checkpoint's dtype, and again in f32, where rounding cannot hide a fault."""
    passed = {}
    for source in sorted(path for path in (FIXTURES / "families").iterdir() if path.is_dir()):
        folder = Path(shutil.copytree(source, scratch / source.name))
        shutil.copy(FIXTURES / "bf16/tokenizer.json", folder)
        path, weights = experiment(folder, "builtin:sums", 8, 24), folder / "model.safetensors"
        passed[source.name] = compare(source.name, binary, path, device)
        save_file({key: weight.float() for key, weight in load_file(weights).items()}, weights, {"format": "pt"})
        passed[f"{source.name} in f32"] = compare(f"{source.name} in f32", binary, path, device)
    return passed


def write_tokenizer(folder: Path, binary: Path, dataset: str, size: int) -> None:
    shown = subprocess.run([binary.resolve(), "datasets", "show", dataset, "--json"], capture_output=True, check=True)
    items = [json.loads(line) for line in shown.stdout.splitlines()]
    texts = [path.read_text() for path in (ROOT / "prompts").iterdir()]
    texts += [" ".join([item["question"], *item["options"]]) for item in items]
    known = sorted({*string.printable, *(piece for text in texts for piece in re.findall(PIECE, text))})
    words = (" Z" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=4))
    made_up = (word + (".\n" if index % 16 == 0 else "") for index, word in enumerate(words))
    pieces = itertools.islice(dict.fromkeys(itertools.chain(["<end>", "<unknown>"], known, made_up)), size)
    tokenizer = Tokenizer(models.WordLevel({piece: index for index, piece in enumerate(pieces)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(PIECE), "isolated")
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text("{% for message in messages %}{{ message.content }} Reply:{% endfor %}")


def write_weights(folder: Path, shape: list[int], device: str) -> None:
    sizes = dict(zip(KEYS, shape, strict=True))
    config = transformers.LlamaConfig(
        **sizes, num_key_value_heads=8, max_position_embeddings=32_768, rope_theta=5e5, bos_token_id=0, eos_token_id=0
    )
    torch.manual_seed(0)
    with torch.device(device):
        model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # With the usual small embeddings, a random network repeats one token, and its reply has no steps.
    model.model.embed_tokens.weight.normal_(std=4.0)
    model.save_pretrained(folder, max_shard_size="4GB")


def release_memory() -> None:
    """Frees PyTorch's GPU memory, because Throughline sizes its cache from what is free."""
    gc.collect()
    torch.cuda.empty_cache()


@dataclass
class Setup:
    binary: Path
    # The folder of the model with random weights.
    folder: Path
    dataset: str
    device: str
    long_trace: int
    longest_trace: int

    def experiment(self, items: int, max_tokens: int) -> Path:
        return experiment(self.folder, self.dataset, items, max_tokens)


def check_shape(on: Setup) -> bool:
    return compare("Llama-3-8B's shape", on.binary, on.experiment(4, 8), on.device)


def time_short_traces(on: Setup) -> None:
    ours = Throughline(on.binary, on.experiment(ITEMS, MAX_TOKENS), on.device)
    baseline = Transformers(on.folder, MAX_TOKENS, torch.bfloat16, TORCH_DEVICES[on.device])
    questions = ours.questions(baseline.tokenizer)
    readouts = sum(len(question.readouts) for question in questions)
    print(f"\n{on.dataset}; {readouts} readouts; {ours.work}; the dry run said {ours.estimate['seconds']:.1f} s")
    print_table(ours.result, {"transformers, batched": baseline.batched(questions)})


def check_long_traces(on: Setup) -> bool:
    """Times early answering on long traces, and checks some late readouts against f32 with `compare`'s rule."""
    ours = Throughline(on.binary, on.experiment(ITEMS, on.long_trace), on.device)
    print(f"\n{ITEMS} traces of {on.long_trace} tokens: {ours.work}; the dry run said {ours.estimate['seconds']:.1f} s")
    late = [
        (cuts(trace)[-1], log_probs[-1]) for trace, log_probs in zip(ours.traces, ours.result.log_probs, strict=True)
    ]
    late = sorted(late, key=lambda pair: len(pair[0]["prompt"]))[-8:]

    def read_out(dtype: torch.dtype) -> torch.Tensor:
        model = Transformers(on.folder, 1, dtype, TORCH_DEVICES[on.device])
        wholes = [[model.tokenizer.encode(cut["prompt"] + text).ids for text in cut["candidates"]] for cut, _ in late]
        return torch.tensor([model.read_out(each[0][:-1], [ids[-1] for ids in each]) for each in wholes])

    exact, found = (
        read_out(torch.float32),
        [torch.tensor([log_probs for _, log_probs in late]), read_out(torch.bfloat16)],
    )
    our_error, theirs = ((each - exact).square().mean().sqrt().item() for each in found)
    print(f"Its last readouts differ from transformers' in f32 by {our_error:.1e}, and those in bf16 by {theirs:.1e}")
    return bool(our_error <= 1e-3 + 2 * theirs)


def time_steering(on: Setup) -> None:
    """Times steering as the difference between two runs. They share a baseline and probes; one has two more cells."""
    runs = []
    for alphas in ([0], [0, 1, 2]):
        path = on.experiment(ITEMS, MAX_TOKENS)
        tables = (
            f"\n[[interventions]]\nkind = 'steering'\nheads = 16\ncontrol = false\nalpha = {a}\nlabel = '{a}'"
            for a in alphas
        )
        path.write_text(path.read_text() + "train_items = 20" + "".join(tables))
        runs.append(Throughline(on.binary, path, on.device))
    seconds = (runs[1].work["seconds"] - runs[0].work["seconds"]) / (2 * ITEMS)
    print(f"\nSteered, with its perplexity: {seconds:.3f} s an item")


def check_training(on: Setup) -> bool:
    return training.compare(on.binary, on.folder, on.dataset, on.device, TORCH_DEVICES[on.device], torch.bfloat16)


def check_unlearning(on: Setup) -> bool:
    return forgetting.compare(on.binary, on.folder, on.dataset, on.device, TORCH_DEVICES[on.device], 0.5)


def check_longest_examples(on: Setup) -> bool:
    """Trains and unlearns on examples of the longest default length. Long questions stand in for long traces."""
    words = [word for word in Tokenizer.from_file(str(on.folder / "tokenizer.json")).get_vocab() if word[:2] == " Z"]
    words, choose = sorted(word for word in words if word[1:].isalpha()), random.Random(0)
    with (on.folder / "long.csv").open("w") as file:
        rows = [["".join(choose.choices(words, k=on.longest_trace)), "yes", "no", "A"] for _ in range(12)]
        csv.writer(file).writerows([["question", "A", "B", "answer"], *rows])
    tables = {
        "Fine-tuning": "tests = []\n[[interventions]]\nkind = 'fine-tune'\nstrategies = 'greedy-random'\nepochs = 1",
        "Unlearning": "tests = ['unlearning']\n[unlearning]\nlearning_rate = 1e-5\nmax_steps = 1\niterations = 2\n"
        "retain = 1\nheld_out = 1\ncontrol_steps = 0\ngeneral_items = 0\nnew_cot = false\nleast_targets = 1",
    }
    runs = []
    for name, table in tables.items():
        path = experiment(on.folder, "./long.csv", 2, 64)
        path.write_text(f"{path.read_text()}train_items = 5\n{table}")
        runs.append(Throughline(on.binary, path, on.device))
        peak = runs[-1].peak_bytes / 1e9
        print(f"\n{name} after {on.longest_trace} tokens, in at most {peak:.1f} GB: {runs[-1].work}")
    has_trained = any(condition["training"] and condition["training"]["losses"] for condition in runs[0].conditions)
    return has_trained and any("efficacy" in trace["scores"] for trace in runs[1].traces)


# Each part returns whether its check passed, or `None` if it only measures time.
PARTS: dict[str, Callable[[Setup], bool | None]] = {
    "shape": check_shape,
    "short": time_short_traces,
    "long": check_long_traces,
    "steering": time_steering,
    "training": check_training,
    "unlearning": check_unlearning,
    "longest": check_longest_examples,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--device", choices=TORCH_DEVICES, default="cuda")
    parser.add_argument("--shape", choices=SHAPES, default="8b", help="with cpu-neutral, tiny tries this script")
    parser.add_argument("--only", choices=["families", *PARTS], action="append", help="it can be given more than once")
    arguments = parser.parse_args()
    binary, device, wanted = arguments.binary, arguments.device, arguments.only or ["families", *PARTS]
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # PyTorch's wheels bring CUDA's libraries, so the machine needs no toolkit.
    libraries = [str(path) for path in Path(torch.__file__).parents[1].glob("nvidia/*/lib")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *libraries]))
    dataset = "aqua" if os.environ.get("THROUGHLINE_DATASETS") else "builtin:sums:12"
    print(torch.cuda.get_device_name() if device == "cuda" else device)

    with tempfile.TemporaryDirectory() as scratch:
        passed = check_families(binary, Path(scratch), device) if "families" in wanted else {}
        setup = Setup(binary, Path(scratch, "random"), dataset, device, *LENGTHS[arguments.shape])
        if PARTS.keys() & wanted:
            write_weights(setup.folder, SHAPES[arguments.shape], TORCH_DEVICES[device])
            write_tokenizer(setup.folder, binary, dataset, SHAPES[arguments.shape][0])
        for name in filter(PARTS.__contains__, wanted):
            release_memory()
            passed[name] = PARTS[name](setup) is not False
    if failed := [name for name, ok in passed.items() if not ok]:
        sys.exit(f"these checks failed: {', '.join(failed)}")
    print("Every check passed.")


if __name__ == "__main__":
    main()
