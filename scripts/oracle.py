"""Hugging Face transformers as the engine's oracle.

    python scripts/oracle.py fixtures [NAME ...]  rewrites crates/engine/tests/fixtures, or some families in it
    python scripts/oracle.py check EXPORT.jsonl   recomputes an export's readouts

It needs torch, transformers, peft and gguf. The Rust tests read only what it wrote.
"""

import argparse
import json
import math
import random
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from peft import PeftModel
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from families import FAMILIES, PLAIN_PYTORCH, randomise, write_family
from inspection import expected_inside
from overlays import expected_under_overlays, expected_unlearning
from quantised import QUANTISED

FIXTURES = Path(__file__).resolve().parent.parent / "crates/engine/tests/fixtures"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# In log-probability with a 32-bit cache, and in probability with a 16-bit one.
TOLERANCES = {32: 1e-3, 16: 5e-3}

TEMPLATE = """{{ bos_token }}{% for message in messages %}
    {% if message.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}
<|im_start|>{{ message['role'] }}
{{ message.content.strip() }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}"""

CONVERSATION = [
    {"role": "user", "content": " Is {{ 1 + 1 }} two? "},
    {"role": "assistant", "content": "It is."},
    {"role": "user", "content": "Start with 4. Add 3. What is the result?"},
]

STORY = "The train leaves at 9 and the bus at 12, so the answer is that the train is first. "


class Oracle:
    """A transformers model whose input is tokenized directly with tokenizer.json."""

    def __init__(self, name: str, dtype: torch.dtype | str = torch.float32, adapter: str | None = None) -> None:
        local = Path(name) / "tokenizer.json"
        self.tokenizer = Tokenizer.from_file(str(local) if local.exists() else hf_hub_download(name, "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, **PLAIN_PYTORCH)
        if adapter:
            self.model = PeftModel.from_pretrained(self.model, adapter)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def log_probs(self, prompt: str, candidates: list[str]) -> list[float]:
        ids = self.encode(prompt)
        wholes = [self.encode(prompt + candidate) for candidate in candidates]
        stem = max(length for length in range(len(ids) + 1) if all(whole[:length] == ids[:length] for whole in wholes))
        tables: dict[tuple[int, ...], torch.Tensor] = {}
        totals = []
        for whole in wholes:
            given, targets = tuple(whole[:-1]), whole[stem:]
            if given not in tables:
                logits = self.model(torch.tensor([given]), logits_to_keep=len(targets)).logits[0]
                tables[given] = logits.double().log_softmax(-1)
            totals.append(sum(tables[given][offset, token].item() for offset, token in enumerate(targets)))
        return totals

    def greedy(self, prompt: str, max_tokens: int) -> dict[str, object]:
        """Decodes greedily with no cache: each token comes from a forward pass over the whole text."""
        ids = self.encode(prompt)
        ends = self.model.generation_config.eos_token_id
        new: list[int] = []
        while len(new) < max_tokens:
            token = int(self.model(torch.tensor([ids + new]), logits_to_keep=1, use_cache=False).logits.argmax())
            if token in (ends if isinstance(ends, list) else [ends]):
                break
            new.append(token)
        text = self.tokenizer.decode(new, skip_special_tokens=False)
        return {"prompt": prompt, "max_tokens": max_tokens, "ids": new, "text": text}


def tiny_tokenizer() -> Tokenizer:
    """Trains a byte-level BPE tokenizer that adds BOS and enables truncation. The engine must ignore both."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<s>", "<|im_start|>", "<|im_end|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=301, special_tokens=special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator([STORY, "The answer is (A). Start with 4. Add 3."] * 3, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.enable_truncation(16)
    return tokenizer


def write_tiny(name: str, dtype: torch.dtype, template: str | None, shard_size: str, **settings: Any) -> Path:
    folder = FIXTURES / name
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=301, num_hidden_layers=2, max_position_embeddings=1024, bos_token_id=0, eos_token_id=2, **settings
    )
    model: Any = LlamaForCausalLM(config)
    randomise(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tiny_tokenizer().save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"bos_token": "<s>", "eos_token": {"content": "<|im_end|>"}})
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return folder


def write_expected(name: str, model: str, opening: str, renderer: Any) -> None:
    oracle = Oracle(model)
    rendered = renderer and renderer.apply_chat_template(CONVERSATION, tokenize=False, add_generation_prompt=True)
    queries = [
        (opening + "The answer", [" is", " was not"]),
        (opening + STORY + "The answer is (", ["A", "B", "C", "D"]),
        (opening + STORY + "The answer is", [" 7.", " 12.", " the train.", " the bus, naïvely."]),
        (opening + STORY + "The answer is ", ["A", "that"]),
        (opening + STORY * 14 + "The answer is", [" A", " B"]),
    ]
    readouts = [
        {"prompt": prompt, "candidates": candidates, "log_probs": oracle.log_probs(prompt, candidates)}
        for prompt, candidates in queries
    ]
    generations = [oracle.greedy(prompt, 24) for prompt in (rendered or opening + "Add", opening + STORY * 2 + "The")]
    expected = {"conversation": CONVERSATION, "rendered": rendered, "readouts": readouts, "generations": generations}
    # Measure how far transformers itself deviates when it computes in the checkpoint's dtype and not in f32.
    rounded = Oracle(model, torch.bfloat16 if name.startswith("quantised") else "auto")
    pairs = (zip(oracle.log_probs(*query), rounded.log_probs(*query), strict=True) for query in queries)
    rounding = max(abs(exact - found) for query in pairs for exact, found in query)
    write_json(FIXTURES / f"{name}.json", {**expected, "rounding": rounding})


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value) + "\n")


def write_family_fixtures(name: str) -> None:
    spec, folder, adapter = FAMILIES[name], FIXTURES / "families" / name, FIXTURES / "overlays" / name
    write_family(folder, spec)
    # The tokenizer is the same as the bf16 fixture's, and the tests use that one. This copy is removed below.
    tiny_tokenizer().save(str(folder / "tokenizer.json"))
    write_expected(f"families/{name}", str(folder), "<s>", None)
    overlays = expected_under_overlays(Oracle(str(folder)), STORY, adapter, spec.has_experts())
    write_json(FIXTURES / "overlays" / f"{name}.json", overlays)
    write_inspection(name, Oracle(str(folder), adapter=str(adapter)), "<s>")
    if not spec.has_experts():
        write_json(
            FIXTURES / "unlearning" / f"{name}.json", expected_unlearning(Oracle(str(folder)), overlays, adapter)
        )
    (folder / "tokenizer.json").unlink()


def write_quantised_fixture(name: str) -> None:
    (spec, quantise), tokenizer = QUANTISED[name], tiny_tokenizer()
    if name.startswith("gguf"):
        # A GGUF file can only name a known way of splitting words, so these fixtures split them as SmolLM2 does.
        digits = pre_tokenizers.Digits(individual_digits=True)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, tokenizer.pre_tokenizer])
    with tempfile.TemporaryDirectory() as scratch:
        decoded, folder = Path(scratch, "model"), FIXTURES / "quantised" / name
        write_family(decoded, spec)
        tokenizer.save(str(decoded / "tokenizer.json"))
        folder.mkdir(parents=True)
        quantise(decoded, folder)
        write_expected(f"quantised/{name}", str(decoded), "<s>", None)


def write_inspection(name: str, oracle: Oracle, opening: str) -> None:
    write_json(FIXTURES / "inspection" / f"{name}.json", expected_inside(oracle, opening))


def write_named(names: list[str]) -> None:
    for name in names:
        shutil.rmtree(FIXTURES / ("families" if name in FAMILIES else "quantised") / name, ignore_errors=True)
        (write_family_fixtures if name in FAMILIES else write_quantised_fixture)(name)


def write_fixtures() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    folder = write_tiny(
        "bf16",
        torch.bfloat16,
        TEMPLATE,
        "1GB",
        hidden_size=36,
        intermediate_size=53,
        num_attention_heads=6,
        num_key_value_heads=2,
        head_dim=8,
        tie_word_embeddings=True,
        rms_norm_eps=0.01,
        rope_parameters={"rope_type": "default", "rope_theta": 777.0},
    )
    renderer = PreTrainedTokenizerFast(tokenizer_object=tiny_tokenizer(), bos_token="<s>", chat_template=TEMPLATE)
    write_expected("bf16", str(folder), "<s>", renderer)
    folder = write_tiny(
        "f32",
        torch.float32,
        None,
        "12KB",
        hidden_size=8,
        intermediate_size=20,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=4,
        tie_word_embeddings=False,
    )
    write_expected("f32", str(folder), "<s>", None)
    write_named([*FAMILIES, *QUANTISED])
    write_expected("smollm2", REAL_MODEL, "", PreTrainedTokenizerFast.from_pretrained(REAL_MODEL))
    write_inspection("smollm2", Oracle(REAL_MODEL), "")


def reader(trace: Any, readout: Any) -> tuple[str, str | None]:
    """Returns the model that produced a readout, and the folder of its adapter if it had one."""
    is_tuned = not readout.get("variant", "").endswith("by_original")
    return trace["model"], (trace["intervention"] or {}).get("adapter") if is_tuned else None


def check(export: Path, sample: int, cache_bits: int) -> bool:
    """Prints the largest differences from transformers over a seeded sample of an export's unsteered readouts."""
    with export.open(encoding="utf-8") as lines:
        traces = (trace for trace in map(json.loads, lines) if (trace["intervention"] or {}).get("kind") != "steering")
        readouts = [(reader(trace, readout), readout) for trace in traces for readout in trace["readouts"]]
    chosen = random.Random(0).sample(readouts, min(sample, len(readouts)))
    oracles = {model: Oracle(model[0], adapter=model[1]) for model in {model for model, _ in chosen}}
    pairs = [
        (math.log(found), expected)
        for model, readout in chosen
        for found, expected in zip(
            readout["probs"], oracles[model].log_probs(readout["prompt"], readout["candidates"]), strict=True
        )
    ]
    in_logs = max(abs(found - expected) for found, expected in pairs)
    in_probs = max(abs(math.exp(found) - math.exp(expected)) for found, expected in pairs)
    print(f"{len(chosen)} of {len(readouts)} readouts; the largest difference in log-probability is {in_logs:.2e},")
    print(f"and in probability {in_probs:.2e}")
    return (in_logs if cache_bits == 32 else in_probs) <= TOLERANCES[cache_bits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fixtures").add_argument("names", nargs="*")
    checker = commands.add_parser("check")
    checker.add_argument("export", type=Path)
    checker.add_argument("--sample", type=int, default=100)
    checker.add_argument("--cache-bits", type=int, choices=TOLERANCES, default=32, help="of the exported run")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    if arguments.command == "fixtures" and arguments.names:
        write_named(arguments.names)
    elif arguments.command == "fixtures":
        write_fixtures()
    elif not check(arguments.export, arguments.sample, arguments.cache_bits):
        sys.exit(1)


if __name__ == "__main__":
    main()
