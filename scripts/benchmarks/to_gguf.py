"""Writes a safetensors checkpoint as a GGUF file, for the benchmark against llama.cpp and for the tests' fixtures."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import load_file
from transformers import AutoConfig

ARCHITECTURES = {"qwen3_moe": "qwen3moe", "gpt_oss": "gpt-oss"}

# The GGUF key for each setting of config.json.
WHOLE_NUMBERS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "sliding_window": "attention.sliding_window",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
}
FRACTIONS = {
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
}


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    return {name: weight for file in folder.glob("*.safetensors") for name, weight in load_file(file).items()}


def convert(folder: Path, target: Path, dtype: torch.dtype) -> None:
    """Writes the checkpoint in `folder` with its matrices in `dtype`. Its tokenizer must be a byte-level BPE."""
    config = AutoConfig.from_pretrained(folder)
    writer = gguf.GGUFWriter(target, architecture(config))
    write_settings(writer, config)
    write_vocabulary(writer, config, folder)
    for name, weight in rearranged(read_weights(folder), config).items():
        if weight.dim() == 1 or name.endswith(("bias", "ffn_gate_inp.weight")):
            writer.add_tensor(name, weight.float().contiguous().numpy())
        elif dtype == torch.bfloat16:
            raw = weight.to(dtype).contiguous().view(torch.uint8).numpy()
            writer.add_tensor(name, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(name, weight.to(dtype).contiguous().numpy())
    if config.rope_parameters["rope_type"] == "llama3":
        writer.add_tensor("rope_freqs.weight", llama3_divisors(config).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def architecture(config: Any) -> str:
    return str(ARCHITECTURES.get(config.model_type, config.model_type))


def head_width(config: Any) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def write_settings(writer: Any, config: Any) -> None:
    for keys, add in ((WHOLE_NUMBERS, writer.add_uint32), (FRACTIONS, writer.add_float32)):
        for setting, key in keys.items():
            if getattr(config, setting, None):
                add(f"{architecture(config)}.{key}", getattr(config, setting))
    for add in (writer.add_key_length, writer.add_value_length, writer.add_rope_dimension_count):
        add(head_width(config))
    if config.model_type == "gpt_oss":
        writer.add_expert_feed_forward_length(config.intermediate_size)
    rope = config.rope_parameters
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])


def write_vocabulary(writer: Any, config: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    spellings = {index: spelling for spelling, index in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * config.vocab_size
    for token in tokenizer["added_tokens"]:
        spellings[token["id"]] = token["content"]
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe" if tokenizer["model"].get("ignore_merges") else "smollm")
    writer.add_token_list([spellings[index] for index in range(config.vocab_size)])
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    if (template := folder / "chat_template.jinja").exists():
        writer.add_chat_template(template.read_text())
    elif (settings := folder / "tokenizer_config.json").exists():
        writer.add_chat_template(json.loads(settings.read_text())["chat_template"])


def rearranged(weights: dict[str, torch.Tensor], config: Any) -> dict[str, torch.Tensor]:
    """Returns the same values under llama.cpp's names, and in its order."""
    known = {name: arch for arch, name in gguf.MODEL_ARCH_NAMES.items()}
    renaming = gguf.TensorNameMap(known[architecture(config)], config.num_hidden_layers)
    # llama.cpp rotates neighbouring rows of a head together. The checkpoint pairs rows that are half a head apart.
    paired = torch.stack(torch.arange(head_width(config)).chunk(2), 1).flatten()
    tensors: dict[str, torch.Tensor] = {}
    for name, weight in weights.items():
        module, _, kind = name.rpartition(".")
        block = "blk." + re.sub(r"\D*(\d*).*", r"\1", name)
        if ".experts." in name or "put_linear" in name:
            tensors |= {f"{block}.ffn_{key}": value for key, value in experts(name, weights, config).items()}
        elif kind == "sinks":
            tensors[f"{block}.attn_sinks.weight"] = weight
        elif module.endswith("post_attention_layernorm") and config.model_type == "gpt_oss":
            tensors[f"{block}.post_attention_norm.weight"] = weight
        elif module.endswith(("q_proj", "k_proj")) and config.model_type in ("llama", "smollm3", "granitemoe"):
            tensors[f"{renaming[module]}.{kind}"] = weight.unflatten(0, (-1, len(paired)))[:, paired].flatten(0, 1)
        else:
            tensors[f"{renaming[module]}.{kind}"] = weight
    return tensors


def experts(name: str, weights: dict[str, torch.Tensor], config: Any) -> dict[str, torch.Tensor]:
    """Returns the tensors of all a layer's experts that begin with the tensor `name`, as [expert, output, input]."""
    weight = weights[name]
    if config.model_type == "qwen3_moe":
        if ".experts.0." not in name:
            return {}
        each = [weights[name.replace(".experts.0.", f".experts.{index}.")] for index in range(config.num_experts)]
        return {name.split(".")[-2].replace("_proj", "_exps.weight"): torch.stack(each)}
    kind = "bias" if name.endswith("bias") else "weight"
    if config.model_type == "gpt_oss" and kind == "weight":
        weight = weight.transpose(1, 2)
    if "down_proj" in name or "output_linear" in name:
        return {f"down_exps.{kind}": weight}
    gate, up = (weight[:, ::2], weight[:, 1::2]) if config.model_type == "gpt_oss" else weight.chunk(2, 1)
    return {f"gate_exps.{kind}": gate, f"up_exps.{kind}": up}


def llama3_divisors(config: Any) -> torch.Tensor:
    """Returns how many times slower Llama 3's scaling makes each pair of a head rotate."""
    rope, width = config.rope_parameters, head_width(config)
    frequencies = rope["rope_theta"] ** -(torch.arange(0, width, 2) / width)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * torch.pi)
    kept = ((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clamp(0, 1)
    return torch.as_tensor(1 / ((1 - kept) / rope["factor"] + kept))
