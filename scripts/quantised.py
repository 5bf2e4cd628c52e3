"""Tiny checkpoints in FP8, MXFP4 and GGUF, for the oracle.

Each writer takes a plain checkpoint in `source`, and writes a quantised one in `target`. It then replaces the weights
in `source` by what PyTorch, transformers or llama.cpp's own package decodes from it, for the oracle to compute with.
GGUF needs llama.cpp's programs on the PATH.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from families import EXPERTS, LLAMA3, PLAIN_PYTORCH, Family, family

sys.path.append(str(Path(__file__).parent / "benchmarks"))

import to_gguf
import with_llama_cpp

WEIGHTS = "model.safetensors"


def save(source: Path, target: Path, quantised: dict[str, torch.Tensor], settings: dict[str, object]) -> None:
    config = json.loads((source / "config.json").read_text()) | {"quantization_config": settings}
    (target / "config.json").write_text(json.dumps(config) + "\n")
    save_file({name: weight.contiguous() for name, weight in quantised.items()}, target / WEIGHTS)


def fp8(source: Path, target: Path, by_block: bool) -> None:
    """With scales by block, as Qwen publishes FP8; otherwise with scales by row, as llm-compressor writes it."""
    weights = to_gguf.read_weights(source)
    quantised = dict(weights)
    for name, weight in weights.items():
        if name.endswith("_proj.weight"):
            rows, columns = weight.shape
            height, width = (128, 128) if by_block else (1, columns)
            scales = weight.abs().max() / 448 * (1 + torch.rand(-(-rows // height), -(-columns // width)))
            spread = scales.repeat_interleave(height, 0).repeat_interleave(width, 1)[:rows, :columns]
            quantised[name] = (weight / spread).to(torch.float8_e4m3fn)
            quantised[name + ("_scale_inv" if by_block else "_scale")] = scales
            quantised[name.replace("weight", "input_scale")] = torch.tensor(0.5)
            weights[name] = quantised[name].float() * spread
    groups = {"group_0": {"weights": {"type": "float", "num_bits": 8, "strategy": "channel"}}}
    if by_block:
        save(source, target, quantised, {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]})
    else:
        save(source, target, quantised, {"quant_method": "compressed-tensors", "config_groups": groups})
    save_file(weights, source / WEIGHTS)


def mxfp4(source: Path, target: Path) -> None:
    """Replaces the experts by random blocks, since any bytes are valid."""
    weights = to_gguf.read_weights(source)
    quantised = dict(weights)
    for name in [name for name in weights if name.endswith("_proj")]:
        experts, inputs, outputs = quantised.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(122, 125, blocks.shape[:-1], dtype=torch.uint8)
        quantised |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        weights[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save(source, target, quantised, {"quant_method": "mxfp4"})
    save_file(weights, source / WEIGHTS)


def as_gguf(source: Path, target: Path, kind: str, by_tensor: dict[str, str] | None = None) -> None:
    """`kind` is a file type of llama-quantize, and `by_tensor` overrides it for the tensors with these names."""
    plain, file = source / "f32.gguf", target / "model.gguf"
    to_gguf.convert(source, plain, torch.float32)
    check_against_llama_cpp(source, plain)
    overrides = [word for name, each in (by_tensor or {}).items() for word in ("--tensor-type", f"{name}={each}")]
    subprocess.run(["llama-quantize", *overrides, plain, file, kind], check=True, capture_output=True)

    # Rearranging the values' indexes shows where each value of the GGUF file belongs.
    weights = to_gguf.read_weights(source)
    sizes = [weight.numel() for weight in weights.values()]
    values = torch.zeros(sum(sizes))
    indexes = {
        name: part.view(weights[name].shape)
        for name, part in zip(weights, torch.arange(sum(sizes)).split(sizes), strict=True)
    }
    places = to_gguf.rearranged(indexes, AutoConfig.from_pretrained(source))
    for tensor in gguf.GGUFReader(file).tensors:
        if tensor.name in places:
            values[places[tensor.name].flatten()] = torch.tensor(
                gguf.dequantize(tensor.data, tensor.tensor_type)
            ).flatten()
    save_file({name: values[index] for name, index in indexes.items()}, source / WEIGHTS)


def check_against_llama_cpp(source: Path, file: Path) -> None:
    """Fails unless llama.cpp reads the file as the model in `source`, which shows that its layout is llama.cpp's."""
    prompt = torch.randint(3, 301, (1, 90))
    config = AutoConfig.from_pretrained(source)
    # llama.cpp rounds the ends of YaRN's ramp even for gpt-oss, whose published configuration says not to.
    config.rope_parameters.pop("truncate", None)
    model = AutoModelForCausalLM.from_pretrained(source, config=config, dtype=torch.float32, **PLAIN_PYTORCH)
    expected = model(prompt).logits[0, -1].log_softmax(-1)
    with with_llama_cpp.serve(file, {"cache-type-k": "f32", "cache-type-v": "f32", "flash-attn": "off"}) as port:
        # The server fails on a reply that is not UTF-8. The grammar changes no reported probability.
        found = with_llama_cpp.likeliest(port, 0, prompt[0].tolist(), grammar='root ::= "a"')
    if (error := max(abs(expected[token].item() - value) for token, value in found.items())) > 0.02:
        raise SystemExit(f"llama.cpp and transformers differ by {error} on {file}")


BLOCKS_OF_32: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 32, "tie_word_embeddings": True}
GPT_OSS = family("gpt_oss", sliding_window=9, hidden_size=32, intermediate_size=64, num_local_experts=4, **EXPERTS)
# The embedding is in Q6_K.
EVERY_FORMAT = {
    "attn_q": "q4_k",
    "attn_k": "q5_k",
    "attn_v": "q4_1",
    "attn_output": "q8_0",
    "ffn_gate": "q4_0",
    "ffn_up": "q5_0",
    "ffn_down": "q5_1",
}

QUANTISED: dict[str, tuple[Family, Callable[[Path, Path], None]]] = {
    "fp8-blocks": (
        family("qwen3", num_hidden_layers=1, hidden_size=136, intermediate_size=150, tie_word_embeddings=True),
        partial(fp8, by_block=True),
    ),
    "fp8-rows": (
        family("qwen3_moe", num_experts=4, moe_intermediate_size=9, **EXPERTS),
        partial(fp8, by_block=False),
    ),
    "mxfp4": (GPT_OSS, mxfp4),
    "gguf-llama3": (
        family(
            "llama",
            num_hidden_layers=1,
            hidden_size=256,
            intermediate_size=256,
            tie_word_embeddings=True,
            rope_scaling={"rope_type": "llama3", **LLAMA3},
        ),
        partial(as_gguf, kind="Q4_K_S", by_tensor=EVERY_FORMAT),
    ),
    "gguf-smollm3": (family("smollm3", num_hidden_layers=4, **BLOCKS_OF_32), partial(as_gguf, kind="Q8_0")),
    "gguf-qwen2": (family("qwen2", **BLOCKS_OF_32), partial(as_gguf, kind="F16")),
    "gguf-qwen3": (family("qwen3", hidden_size=32, intermediate_size=32), partial(as_gguf, kind="BF16")),
    "gguf-qwen3-moe": (
        family("qwen3_moe", num_experts=4, moe_intermediate_size=32, norm_topk_prob=True, **BLOCKS_OF_32, **EXPERTS),
        partial(as_gguf, kind="Q8_0"),
    ),
    "gguf-granitemoe": (
        family(
            "granitemoe",
            num_local_experts=4,
            embedding_multiplier=3.0,
            attention_multiplier=0.2,
            residual_multiplier=0.4,
            logits_scaling=1.5,
            **BLOCKS_OF_32,
            **EXPERTS,
        ),
        partial(as_gguf, kind="Q8_0"),
    ),
    "gguf-gpt-oss": (GPT_OSS, partial(as_gguf, kind="MXFP4_MOE")),
}
