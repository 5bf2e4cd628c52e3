"""Writes the fixture for one step of GRPO: PyTorch's loss and gradient on some of the tiny checkpoints.

The policy is the family's adapter in the `overlays` fixtures. It needs torch, transformers and peft.
"""

import json
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

FIXTURES = Path(__file__).parents[1] / "crates/engine/tests/fixtures"
FAMILIES = ["llama3", "gemma2"]
KL_WEIGHT = 0.3


def groups() -> list[dict[str, Any]]:
    """A group with a repeated reply, one whose rewards are all equal, and one too long for a single pass."""

    def tokens(count: int) -> list[int]:
        return [int(token) for token in torch.randint(3, 300, (count,))]

    repeated = tokens(5)
    return [
        {"prompt": tokens(9), "replies": [repeated, tokens(1), repeated, tokens(12)], "rewards": [1, 0, 0.5, -2]},
        {"prompt": tokens(4), "replies": [tokens(3), tokens(7)], "rewards": [1, 1]},
        {"prompt": tokens(20), "replies": [tokens(60) for _ in range(20)], "rewards": torch.rand(20).tolist()},
    ]


def log_probs(model: Any, prompt: list[int], reply: list[int]) -> torch.Tensor:
    logits = model(torch.tensor([prompt + reply[:-1]])).logits[0, len(prompt) - 1 :]
    chosen: torch.Tensor = logits.log_softmax(-1).gather(1, torch.tensor(reply)[:, None])[:, 0]
    return chosen


def step(family: str, batch: list[dict[str, Any]]) -> dict[str, object]:
    folder = FIXTURES / "families" / family
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    model: Any = PeftModel.from_pretrained(base, FIXTURES / "overlays" / family, is_trainable=True)
    losses = []
    for group in batch:
        mean = sum(group["rewards"]) / len(group["rewards"])
        for reply, reward in zip(group["replies"], group["rewards"], strict=True):
            with torch.no_grad(), model.disable_adapter():
                reference = log_probs(model, group["prompt"], reply)
            policy = log_probs(model, group["prompt"], reply)
            ratio, gap = (policy - policy.detach()).exp(), reference - policy
            losses.append(-ratio * (reward - mean) + KL_WEIGHT * (gap.exp() - gap - 1))
    loss: Any = torch.cat(losses).mean()
    loss.backward()
    trained = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
    gradients = {name.split(".layers.")[1]: weight.grad.flatten().tolist() for name, weight in trained}
    rounded = {name.split(".default")[0]: [float(f"{x:.6g}") for x in values] for name, values in gradients.items()}
    return {"loss": loss.item(), "gradients": rounded}


if __name__ == "__main__":
    torch.manual_seed(0)
    rollouts = groups()
    expected = {family: step(family, rollouts) for family in FAMILIES}
    fixture = {"kl_weight": KL_WEIGHT, "groups": rollouts, "expected": expected}
    (FIXTURES / "grpo.json").write_text(json.dumps(fixture, separators=(",", ":")) + "\n")
