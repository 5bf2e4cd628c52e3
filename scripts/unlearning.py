"""Unlearns a step in PyTorch with autograd. The engine is checked and benchmarked against this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from tokenizers import Tokenizer


@dataclass
class Row:
    ids: list[int]
    # The indexes of the step's tokens, and of those that overlap a content word.
    step: list[int]
    targets: list[int]


@dataclass
class Outcome:
    losses: list[float]
    # The mean log-probability of the step's tokens, before the first update and after each one.
    log_probs: list[float]
    checks: list[Any]


def row_of(tokenizer: Tokenizer, passage: Any, words: list[Any]) -> Row:
    text, before = passage["prompt"] + passage["reply"], len(passage["prompt"].encode())
    encoding = tokenizer.encode(text, add_special_tokens=False)
    spans = [
        (len(text[:start].encode()) - before, len(text[:end].encode()) - before) for start, end in encoding.offsets
    ]
    step = [index for index, (_, end) in enumerate(spans) if end > passage["start"]]
    targets = [i for i in step if any(spans[i][0] < word["end"] and spans[i][1] > word["start"] for word in words)]
    return Row(list(encoding.ids), step, targets)


def log_probs_at(model: Any, rows: list[list[int]], positions: list[list[int]]) -> list[torch.Tensor]:
    """Runs the rows as one padded batch, and returns log-probabilities only at each row's positions."""
    longest = max(map(len, rows))
    ids = torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=model.device)
    chosen = torch.tensor([index * longest + position for index, wanted in enumerate(positions) for position in wanted])
    # Select the positions in a hook, so that the model still applies its own cap to the logits.
    hook = model.get_output_embeddings().register_forward_pre_hook(lambda _, x: x[0].flatten(0, 1)[chosen][None])
    logits = model(ids, use_cache=False).logits[0]
    hook.remove()
    return list(logits.float().log_softmax(-1).split([len(wanted) for wanted in positions]))


def unlearn(model: Any, forget: Row, retain: list[Row], settings: Any, check: Callable[[], Any]) -> Outcome:
    """Unlearns `forget`, calling `check` after each iteration. Restores the weights at the end."""
    for name, weight in model.named_parameters():
        weight.requires_grad_("down_proj" in name and name.endswith("weight") and "lora_" not in name)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    kept, iterations, beta = [weight.detach().clone() for weight in trained], settings["iterations"], settings["beta"]
    optimiser = torch.optim.AdamW(trained, weight_decay=settings["weight_decay"], fused=True)

    def evaluate(rows: list[Row]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        positions = [[index - 1 for index in row.step] for row in rows]
        forgotten, *others = log_probs_at(model, [row.ids[:-1] for row in rows], positions)
        return forgotten[range(len(forgotten)), [forget.ids[index] for index in forget.step]], others

    outcome, is_target = Outcome([], [], []), [index in forget.targets for index in forget.step]
    for iteration in range(iterations):
        with torch.enable_grad():
            step, others = evaluate([forget, *retain])
            total, now = step[is_target].sum(), torch.cat(others)
            if iteration == 0:
                original_total, original = total.detach(), now.detach()
            divergence = torch.nn.functional.kl_div(now, original, reduction="batchmean", log_target=True)
            forgetting = 2 / beta * torch.nn.functional.softplus(beta * (total - original_total))
            loss = forgetting + settings["retain_weight"] * divergence
            loss.backward()
        optimiser.param_groups[0]["lr"] = settings["learning_rate"] * (1 - iteration / iterations)
        optimiser.step()
        optimiser.zero_grad()
        outcome.losses.append(loss.item())
        outcome.log_probs.append(step.mean().item())
        outcome.checks.append(check())
    outcome.log_probs.append(evaluate([forget])[0].mean().item())
    for weight, before in zip(trained, kept, strict=True):
        weight.copy_(before)
    return outcome
