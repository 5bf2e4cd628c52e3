"""Computes with transformers what the engine measures inside a model: residual streams, masked attention and more."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch

PROMPT = "Ann has 3 coins and Ben has 5. Count them.\n"
STEPS = [
    "Ann: 3 + 2 = 5.",
    "Ben: 5 + 4 = 9.",
    "The train leaves at 9 and the bus at 12, so the train is first, and Ann can take it if she runs there now.",
    "Ann: 5 + 1 = 6.",
    "Wait, is that right?",
    "Ben: 9 + 3 = 12.",
    "Ann has 6 coins and Ben has 12, so the answer is that Ben has 6 more than Ann, and that they have 18 in all.",
    "So it is 18.",
]
CANDIDATES = [" 7.", " the train."]
GAP = 2
# Only every nth number of a residual stream is stored, to keep the fixtures small.
MAX_STORED = 60


def modules(model: Any, class_name: str) -> list[Any]:
    named = model.named_modules()
    return [module for name, module in named if type(module).__name__.endswith(class_name) and "vision" not in name]


def attentions(model: Any) -> list[Any]:
    return [layer.self_attn for layer in modules(model, "DecoderLayer")]


def token_spans(oracle: Any, text: str, spans: list[tuple[int, int]]) -> list[range]:
    """The tokens of each span of an ASCII text. A token that overlaps two spans belongs to the first."""
    offsets, found, taken = oracle.tokenizer.encode(text, add_special_tokens=False).offsets, [], 1
    for start, end in spans:
        inside = [at for at, (first, last) in enumerate(offsets) if last > start and first < end and at >= taken]
        found.append(range(inside[0], inside[-1] + 1))
        taken = inside[-1] + 1
    return found


def masked_log_probs(model: Any, ids: torch.Tensor, hidden: range) -> torch.Tensor:
    """The predictions at every position, when no token after `hidden` may attend to it."""

    def mask(_: Any, arguments: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        changed = named["attention_mask"].clone()
        changed[..., hidden.stop :, hidden.start : hidden.stop] = torch.finfo(changed.dtype).min
        return arguments, named | {"attention_mask": changed}

    with ExitStack() as hooks:
        for attention in attentions(model):
            hooks.enter_context(attention.register_forward_pre_hook(mask, with_kwargs=True))
        return torch.log_softmax(model(ids).logits[0].double(), -1)


def masking_effects(model: Any, ids: torch.Tensor, spans: list[range]) -> Iterator[list[float]]:
    original = masked_log_probs(model, ids, range(0))
    for index, hidden in enumerate(spans):
        divergences = (original.exp() * (original - masked_log_probs(model, ids, hidden))).sum(-1)
        yield [divergences[later.start - 1 : later.stop - 1].mean().item() for later in spans[index + 1 :]]


def attention_received(weights: torch.Tensor, spans: list[range]) -> list[float]:
    """`weights` is one head's [query, key]."""
    between = [[weights[a.start : a.stop, b.start : b.stop].mean() for b in spans] for a in spans]
    return [torch.tensor(between)[at + GAP :, at].mean().item() for at in range(len(spans) - GAP)]


def expected_inside(oracle: Any, opening: str) -> dict[str, object]:
    model, prompt = oracle.model, opening + PROMPT
    text = prompt + "\n".join(STEPS)
    byte_spans = [(text.index(step), text.index(step) + len(step)) for step in STEPS]
    ids, spans = torch.tensor([oracle.encode(text)]), token_spans(oracle, text, byte_spans)
    layers = modules(model, "DecoderLayer")

    streams: list[torch.Tensor] = []
    weights: list[torch.Tensor] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, x, y: streams.append(y[0, -1])))
        # With LongRoPE a token's activations depend on the length of the text, so each prefix is read by itself.
        for span in spans:
            model(ids[:, : span.stop])
    with ExitStack() as hooks:
        for attention in attentions(model):
            hooks.enter_context(attention.register_forward_hook(lambda _, x, y: weights.append(y[1][0])))
        model(ids)
    residuals = torch.stack(streams).reshape(len(spans), -1)
    stride = residuals.shape[1] // MAX_STORED | 1

    torch.manual_seed(2)
    shift, first = (streams[0].std() * torch.randn(streams[0].shape[-1])).round(decimals=2), len(oracle.encode(prompt))

    def shifted(_: Any, inputs: Any, stream: torch.Tensor) -> torch.Tensor:
        return torch.cat([stream[:, : first - 1], stream[:, first - 1 :] + shift], 1)

    with layers[0].register_forward_hook(shifted):
        steered = oracle.log_probs(text, CANDIDATES)
    return {
        "prompt": prompt,
        "text": text,
        "spans": [{"start": start, "end": end} for start, end in byte_spans],
        "stride": stride,
        "residuals": rounded(residuals[:, ::stride].tolist()),
        "effects": rounded(list(masking_effects(model, ids, spans))),
        "gap": GAP,
        "received": rounded([[attention_received(head, spans) for head in layer] for layer in weights]),
        "shift": rounded(shift.tolist()),
        "candidates": CANDIDATES,
        "steered": steered,
    }


def rounded(values: Any) -> Any:
    return [rounded(value) for value in values] if isinstance(values, list) else float(f"{values:.5g}")
