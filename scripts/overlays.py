"""Computes a tiny checkpoint's expected outputs under steering, a PEFT adapter, training and unlearning."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model

from unlearning import row_of, unlearn

CANDIDATES = [" 7.", " the train."]
END, STEPS, RATE = 2, 3, 0.01


def expected_under_overlays(oracle: Any, story: str, adapter: Path, has_experts: bool) -> dict[str, object]:
    torch.manual_seed(1)
    prompt = "<s>" + story + "Why?"
    text = prompt + " Add 3. The answer is"
    common = {"prompt": prompt, "text": text, "candidates": CANDIDATES}
    targets = r".*self_attn.*_proj" if has_experts else r"(?!.*vision).*layers.*_proj"
    return common | steered(oracle, prompt, text) | adapted(oracle, story, text, adapter, targets)


def output_projections(model: Any) -> list[Any]:
    return [module for name, module in model.named_modules() if name.endswith("self_attn.o_proj")]


def steer(model: Any, shifts: list[Any], first: int) -> list[Any]:
    """Registers hooks that add each (layer, head, shift) from position `first` onwards, and returns them."""

    def shifting(head: int, shift: torch.Tensor) -> Any:
        def hook(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            shifted = inputs[0].clone()
            shifted[:, first:, head * len(shift) : (head + 1) * len(shift)] += shift
            return shifted

        return hook

    layers = output_projections(model)
    return [layers[layer].register_forward_pre_hook(shifting(head, torch.as_tensor(by))) for layer, head, by in shifts]


def steered(oracle: Any, prompt: str, text: str) -> dict[str, object]:
    projections = output_projections(oracle.model)
    heads = oracle.model.config.get_text_config().num_attention_heads
    width, first = projections[0].in_features // heads, len(oracle.encode(prompt)) - 1

    outputs: list[float] = []
    hooks = [each.register_forward_pre_hook(lambda _, x: outputs.extend(x[0][0, -1].tolist())) for each in projections]
    oracle.model(torch.tensor([oracle.encode(text)]))
    for hook in hooks:
        hook.remove()

    shifts = [(layer, head, 2 * torch.randn(width)) for layer, head in [(0, heads - 1), (0, 0), (1, 1)]]
    hooks = steer(oracle.model, shifts, first)
    expected = {"steered": oracle.log_probs(text, CANDIDATES), "steered_text": oracle.greedy(prompt, 12)["text"]}
    for hook in hooks:
        hook.remove()
    return expected | {"heads": outputs, "shifts": [[layer, head, shift.tolist()] for layer, head, shift in shifts]}


def adapted(oracle: Any, story: str, text: str, folder: Path, targets: str) -> dict[str, object]:
    settings = LoraConfig(r=2, lora_alpha=3, target_modules=targets, init_lora_weights=False)
    oracle.model = model = get_peft_model(oracle.model, settings)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    saved = json.loads((folder / "adapter_config.json").read_text()) | {"base_model_name_or_path": "tiny"}
    (folder / "adapter_config.json").write_text(json.dumps(saved) + "\n")
    before = oracle.log_probs(text, CANDIDATES)

    # Train on one batch, padded with the end token.
    examples = [("<s>" + story + "Why?", " Add 3."), ("<s>Add", " 4. The answer is (A).")]
    rows = [(len(oracle.encode(prompt)), [*oracle.encode(prompt + reply), END]) for prompt, reply in examples]
    longest = max(len(row) for _, row in rows)
    ids = torch.tensor([row + [END] * (longest - len(row)) for _, row in rows])
    labels = torch.tensor([[-100] * start + row[start:] + [-100] * (longest - len(row)) for start, row in rows])
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser, losses = torch.optim.AdamW(trained, weight_decay=0.0), []
    for step in range(STEPS):
        with torch.enable_grad():
            loss = model(ids, labels=labels).loss
            loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return {"adapted": before, "examples": examples, "losses": losses, "trained": oracle.log_probs(text, CANDIDATES)}


def expected_unlearning(oracle: Any, overlays: Any, adapter: Path) -> dict[str, object]:
    """Unlearns a step three times: in the plain model, under the steering in `overlays`, and under the adapter.

    All the texts share one prompt, so the same steering hooks work for all of them.
    """

    def passage(earlier: str, step: str) -> Any:
        return {"prompt": overlays["prompt"], "reply": earlier + step, "start": len(earlier.encode())}

    forget, retain = (
        passage(" Add é. ", "So the train is 12."),
        [passage(" ", "The bus leaves."), passage(" 9. ", "Add 4.")],
    )
    words = [{"start": each.start(), "end": each.end()} for each in re.finditer(rb"train|12", forget["reply"].encode())]
    npo = {"learning_rate": 2e-2, "iterations": 5, "beta": 0.1, "retain_weight": 3.0, "weight_decay": 0.5}
    row, rows = row_of(oracle.tokenizer, forget, words), [row_of(oracle.tokenizer, each, []) for each in retain]

    def outcome() -> dict[str, object]:
        def check() -> tuple[list[float], object]:
            return oracle.log_probs(overlays["text"], CANDIDATES), oracle.greedy(overlays["prompt"], 6)["text"]

        found = unlearn(oracle.model, row, rows, npo, check)
        return asdict(found) | {"checks": [read for read, _ in found.checks], "text": found.checks[-1][1]}

    alone, hooks = outcome(), steer(oracle.model, overlays["shifts"], len(oracle.encode(overlays["prompt"])) - 1)
    shifted = outcome()
    for hook in hooks:
        hook.remove()
    oracle.model = PeftModel.from_pretrained(oracle.model, adapter)
    texts = {"forget": forget, "words": words, "targets": len(row.targets), "retain": retain}
    return texts | {"npo": npo, "outcomes": [alone, shifted, outcome()]}
