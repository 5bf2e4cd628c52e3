"""Times one LoRA step in Throughline and in PyTorch with PEFT, on the same batch of eight worked examples.

Throughline's time is the difference between a run of one step and a run of several, so all else cancels.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from huggingface_hub import hf_hub_download
from job import Throughline, common_length

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 3
IGNORED = -100


def train_here(binary: Path, model: str, dataset: str, device: str, steps: int) -> Throughline:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "experiment.toml")
        path.write_text(
            f"models = ['{model}']\ndatasets = ['{dataset}']\ntests = []\nitems = 1\ntrain_items = 10\n"
            f"generation.max_tokens = 1\n[[interventions]]\nkind = 'fine-tune'\nstrategies = 'worked'\nepochs = {steps}"
        )
        return Throughline(binary, path, device)


class Peft:
    """LoRA training in PEFT, with Throughline's default settings and the same optimiser."""

    def __init__(self, folder: Path, chats: list[Any], dtype: torch.dtype, device: str) -> None:
        tokenizer: Any = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        base: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        settings = peft.LoraConfig(r=16, lora_alpha=32, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
        self.model, self.device, self.end = (
            peft.get_peft_model(base.to(device), settings),
            device,
            base.config.eos_token_id,
        )
        self.trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.AdamW(self.trained, lr=2e-4, weight_decay=0.0)

        def row(messages: list[Any]) -> tuple[int, list[int]]:
            prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, tokenize=False)
            alone, whole = (
                tokenizer.encode(text, add_special_tokens=False) for text in (prompt, prompt + messages[-1]["content"])
            )
            return common_length(alone, whole), [*whole, self.end]

        self.rows = [row(chat["messages"]) for chat in chats]

    def step(self, batches: list[list[tuple[int, list[int]]]]) -> tuple[float, float]:
        """Takes one step, adding up the gradients of the batches. Returns its seconds and its loss."""
        started, loss, targets = time.perf_counter(), 0.0, sum(len(row) - start for start, row in self.rows)
        for batch in batches:
            longest = max(len(row) for _, row in batch)
            ids = [row + [self.end] * (longest - len(row)) for _, row in batch]
            labels = [[IGNORED] * start + row[start:] + [IGNORED] * (longest - len(row)) for start, row in batch]
            inputs, wanted = (torch.tensor(each, device=self.device) for each in (ids, labels))
            with torch.enable_grad():
                part = self.model(inputs, labels=wanted, num_items_in_batch=targets, use_cache=False).loss
                part.backward()
            loss += part.item()
        torch.nn.utils.clip_grad_norm_(self.trained, 1.0).item()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return time.perf_counter() - started, loss


def compare(binary: Path, folder: Path, dataset: str, device: str, torch_device: str, dtype: torch.dtype) -> bool:
    """Prints the table, and returns whether the two began with the same loss."""
    pairs = [[train_here(binary, str(folder), dataset, device, steps) for steps in (1, 1 + STEPS)] for _ in range(2)]
    ours = statistics.median((long.work["seconds"] - short.work["seconds"]) / STEPS for short, long in pairs)
    run = pairs[0][1]
    theirs, our_loss = Peft(folder, run.examples, dtype, torch_device), run.conditions[0]["training"]["losses"][0]
    _, their_loss = theirs.step([theirs.rows])
    tokens = sum(len(row) - 1 for _, row in theirs.rows)
    print(f"\nA LoRA step on {tokens} tokens. The first loss is {our_loss:.4f} here, and {their_loss:.4f} in PEFT.")
    print("\n| Tool | Seconds a step | Throughline is faster by |\n|---|---|---|")
    print(f"| Throughline, in at most {max(run.peak_bytes for _, run in pairs) / 1e9:.2f} GB | {ours:.2f} | |")
    for name, batches in {"one padded batch": [theirs.rows], "row by row": [[row] for row in theirs.rows]}.items():
        seconds = statistics.median(theirs.step(batches)[0] for _ in range(STEPS + 1))
        print(f"| PyTorch with PEFT, {name} | {seconds:.2f} | {seconds / ours:.2f} |")
    return bool(abs(our_loss - their_loss) < (1e-3 if dtype == torch.float32 else 0.05))


def small_model(description: str | None) -> tuple[Path, Path]:
    """Returns the binary named on the command line and SmolLM2's folder. Gives both tools the same thread count."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    os.environ["RAYON_NUM_THREADS"] = str(torch.get_num_threads())
    files = [
        hf_hub_download(MODEL, name)
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    ]
    print(f"{torch.get_num_threads()} threads; PyTorch {torch.__version__}, PEFT {peft.__version__}")
    return binary, Path(files[0]).parent


if __name__ == "__main__":
    if not compare(*small_model(__doc__), "aqua", "cpu", "cpu", torch.float32):
        raise SystemExit("the losses differ, so the two did not train on the same batch")
