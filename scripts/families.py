"""Tiny random checkpoints of every family, with awkward settings, for the oracle.

Each `config.json` is written out here, so that both of its spellings are tried. transformers reads the same file.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

SIZES = {
    "vocab_size": 301,
    "hidden_size": 20,
    "intermediate_size": 27,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 0.01,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": None,
}

# Only eager attention applies Gemma 2's cap on scores, and only eager experts take these awkward widths.
PLAIN_PYTORCH = {"attn_implementation": "eager", "experts_implementation": "eager", "use_kernels": False}


@dataclass
class Family:
    config: dict[str, Any]
    dtype: torch.dtype = torch.bfloat16

    def has_experts(self) -> bool:
        return "num_experts_per_tok" in self.config


def family(model_type: str, dtype: torch.dtype = torch.bfloat16, **settings: Any) -> Family:
    return Family({"model_type": model_type, **SIZES, **settings}, dtype)


def with_vision_tower(text: Family) -> Family:
    vision = {
        "model_type": "siglip_vision_model",
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 4,
        "patch_size": 2,
        "vision_use_head": False,
    }
    images = {"mm_tokens_per_image": 1, "image_token_index": 400, "boi_token_index": 401, "eoi_token_index": 402}
    return Family({"model_type": "gemma3", "text_config": text.config, "vision_config": vision, **images})


LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 128}
EXPERTS: dict[str, Any] = {"num_experts_per_tok": 2}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}

FAMILIES = {
    "llama2": family(
        "llama", torch.float16, num_key_value_heads=4, attention_bias=True, mlp_bias=True, rope_scaling=None
    ),
    "llama3": family("llama", rope_theta=5000.0, rope_scaling={"rope_type": "llama3", **LLAMA3}),
    "mistral": family("mistral", sliding_window=4, rope_theta=300.0, hidden_act="silu"),
    "gemma": family("gemma", num_key_value_heads=1, hidden_act="gelu"),
    "gemma2": family(
        "gemma2",
        sliding_window=9,
        query_pre_attn_scalar=3,
        attn_logit_softcapping=2.0,
        final_logit_softcapping=3.0,
        hidden_activation="gelu_pytorch_tanh",
    ),
    "gemma3": family(
        "gemma3_text",
        num_hidden_layers=3,
        sliding_window=5,
        sliding_window_pattern=3,
        query_pre_attn_scalar=11,
        rope_theta=9000.0,
        rope_local_base_freq=50.0,
        rope_scaling={"rope_type": "linear", "factor": 4.0},
    ),
    "gemma3-vision": with_vision_tower(
        family("gemma3_text", num_hidden_layers=6, intermediate_size=9, sliding_window=7, query_pre_attn_scalar=8)
    ),
    "qwen2": family("qwen2", use_sliding_window=True, sliding_window=6, max_window_layers=1, rope_theta=1e6),
    "qwen2.5": family(
        "qwen2",
        tie_word_embeddings=True,
        use_sliding_window=False,
        sliding_window=6,
        max_window_layers=0,
        rope_scaling={"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256},
    ),
    "qwen3": family("qwen3", num_attention_heads=6, attention_bias=False, sliding_window=None),
    "phi3": family("phi3", hidden_size=32, sliding_window=11, attention_bias=False),
    # One of the oracle's generations begins within the original context and ends past it.
    "phi4": family(
        "phi3",
        hidden_size=32,
        tie_word_embeddings=True,
        partial_rotary_factor=0.75,
        original_max_position_embeddings=70,
        rope_scaling={"type": "longrope", "short_factor": [1.0, 1.3, 2.0], "long_factor": [1.5, 4.0, 9.0]},
    ),
    "deepseek-r1-qwen3": family("qwen3", rope_scaling={**YARN, "attn_factor": 0.8782488562869419}),
    "smollm3": family("smollm3", num_hidden_layers=3, no_rope_layer_interval=2, rope_theta=500.0),
    "olmo3": family("olmo3", num_hidden_layers=4, sliding_window=6, rope_scaling={**YARN, "attention_factor": 1.2}),
    "granitemoe": family(
        "granitemoe",
        intermediate_size=9,
        num_local_experts=5,
        tie_word_embeddings=True,
        embedding_multiplier=3.0,
        attention_multiplier=0.2,
        residual_multiplier=0.4,
        logits_scaling=1.5,
        **EXPERTS,
    ),
    # The middle layer is dense.
    "qwen3-moe": family(
        "qwen3_moe", num_hidden_layers=3, mlp_only_layers=[1], num_experts=5, moe_intermediate_size=9, **EXPERTS
    ),
    # The limit is so low that the gate is often clamped.
    "gpt-oss": family(
        "gpt_oss", intermediate_size=9, sliding_window=5, num_local_experts=5, swiglu_limit=2.0, **EXPERTS
    ),
}


def randomise(model: Any) -> None:
    for key, weight in model.named_parameters():
        # A wide matrix gets smaller weights, so that its outputs stay as large as a narrow one's.
        size = 0.35 if weight.shape[-1] < 128 else 2 * weight.shape[-1] ** -0.5
        weight.copy_(weight + 0.3 * torch.randn_like(weight) if "norm" in key else size * torch.randn_like(weight))


def write_family(folder: Path, spec: Family) -> None:
    """Writes a checkpoint. config.json is as given here, and config.new.json is as transformers saves it."""
    folder.mkdir(parents=True)
    given = json.dumps(spec.config) + "\n"
    (folder / "config.json").write_text(given)
    torch.manual_seed(0)
    model: Any = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    randomise(model)
    model.to(spec.dtype).save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    (folder / "config.new.json").write_text(json.dumps(json.loads((folder / "config.json").read_text())) + "\n")
    (folder / "config.json").write_text(given)
