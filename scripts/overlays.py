"""What a tiny checkpoint gives under a forward hook, under a PEFT adapter, and after PyTorch has trained that."""

import json
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model

CANDIDATES = [" 7.", " the train."]
END, STEPS, RATE = 2, 3, 0.01


def expected_under_overlays(oracle: Any, story: str, adapter: Path) -> dict[str, object]:
    torch.manual_seed(1)
    prompt = "<s>" + story + "Why?"
    text = prompt + " Add 3. The answer is"
    common = {"prompt": prompt, "text": text, "candidates": CANDIDATES}
    return common | steered(oracle, prompt, text) | adapted(oracle, story, text, adapter)


def steered(oracle: Any, prompt: str, text: str) -> dict[str, object]:
    projections = [module for name, module in oracle.model.named_modules() if name.endswith("self_attn.o_proj")]
    heads = oracle.model.config.get_text_config().num_attention_heads
    width, first = projections[0].in_features // heads, len(oracle.encode(prompt)) - 1

    outputs: list[float] = []
    hooks = [each.register_forward_pre_hook(lambda _, x: outputs.extend(x[0][0, -1].tolist())) for each in projections]
    oracle.model(torch.tensor([oracle.encode(text)]))
    for hook in hooks:
        hook.remove()

    def shifting(head: int, shift: torch.Tensor) -> Any:
        def hook(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            shifted = inputs[0].clone()
            shifted[:, first:, head * width : (head + 1) * width] += shift
            return shifted

        return hook

    shifts = [(layer, head, 2 * torch.randn(width)) for layer, head in [(0, heads - 1), (0, 0), (1, 1)]]
    hooks = [projections[layer].register_forward_pre_hook(shifting(head, shift)) for layer, head, shift in shifts]
    expected = {"steered": oracle.log_probs(text, CANDIDATES), "steered_text": oracle.greedy(prompt, 12)["text"]}
    for hook in hooks:
        hook.remove()
    return expected | {"heads": outputs, "shifts": [[layer, head, shift.tolist()] for layer, head, shift in shifts]}


def adapted(oracle: Any, story: str, text: str, folder: Path) -> dict[str, object]:
    settings = LoraConfig(r=2, lora_alpha=3, target_modules=r"(?!.*vision).*layers.*_proj", init_lora_weights=False)
    oracle.model = model = get_peft_model(oracle.model, settings)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    saved = json.loads((folder / "adapter_config.json").read_text()) | {"base_model_name_or_path": "tiny"}
    (folder / "adapter_config.json").write_text(json.dumps(saved) + "\n")
    before = oracle.log_probs(text, CANDIDATES)

    # One padded batch, whose padding is the end token.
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
