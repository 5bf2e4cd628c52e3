"""Runs the benchmark in llama.cpp's server, with one slot for each question and the prompt cache on."""

import json
import math
import socket
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gguf
import torch
from job import Question, Result
from safetensors.torch import load_file

# Readouts ask for this many of the likeliest tokens: the server cannot score a chosen one.
LIKELIEST = 40


def run(folder: Path, questions: list[Question], max_tokens: int, threads: int, dtype: torch.dtype) -> Result:
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as finder:
        model, log = Path(scratch, "model.gguf"), Path(scratch, "log")
        convert(folder, model, dtype)
        finder.bind(("127.0.0.1", 0))
        port = finder.getsockname()[1]
        finder.close()
        context = len(questions) * 256 * math.ceil((max(len(q.prompt) for q in questions) + max_tokens + 32) / 256)
        settings = {"model": model, "host": "127.0.0.1", "port": port, "threads": threads, "ctx-size": context}
        settings |= {"parallel": len(questions), "threads-http": len(questions) + 2, "log-file": log}
        command = ["llama-server", *(text for key, value in settings.items() for text in (f"--{key}", str(value)))]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                while not is_ready(port):
                    if server.poll() is not None:
                        raise SystemExit(f"llama-server stopped:\n{log.read_text()[-2000:]}")
                    time.sleep(0.2)
                started = time.perf_counter()
                with ThreadPoolExecutor(len(questions)) as pool:
                    done = list(
                        pool.map(lambda slot: ask(port, slot, questions[slot], max_tokens), range(len(questions)))
                    )
                return Result(time.perf_counter() - started, [text for text, _ in done], [cuts for _, cuts in done])
            finally:
                server.terminate()


def ask(port: int, slot: int, question: Question, max_tokens: int) -> tuple[str, list[list[float]]]:
    def complete(prompt: list[int], **settings: int) -> Any:
        greedy = {"temperature": 0, "top_k": 1, "samplers": ["top_k"]}
        return call(port, "completion", {"prompt": prompt, "id_slot": slot, "cache_prompt": True, **greedy, **settings})

    reply, log_probs = complete(question.prompt, n_predict=max_tokens, return_tokens=True), []
    # Go from the last cut to the first, so that each finds its whole prefix still cached in the slot.
    for cut in reversed(question.cut(reply["content"], question.prompt + reply["tokens"])):
        [position] = complete(cut.prompt, n_predict=1, n_probs=LIKELIEST)["completion_probabilities"]
        found = {token["id"]: token["logprob"] for token in position["top_logprobs"]}
        log_probs.append([found.get(candidate, math.nan) for candidate in cut.candidates])
    return reply["content"], log_probs[::-1]


def is_ready(port: int) -> bool:
    try:
        return bool(call(port, "health", None)["status"] == "ok")
    except OSError:
        return False


def call(port: int, route: str, body: object) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/{route}", data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def convert(folder: Path, target: Path, dtype: torch.dtype) -> None:
    """Writes a SmolLM2 checkpoint as GGUF, with its matrices in `dtype`."""
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    width = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    for key, setting in {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
    }.items():
        writer.add_uint32(f"llama.{key}", config[setting])
    writer.add_float32("llama.rope.freq_base", config["rope_theta"])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])

    spellings = [spelling for spelling, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda entry: entry[1])]
    kinds = [gguf.TokenType.NORMAL] * len(spellings)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType.CONTROL
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    for key, text in (("model", "gpt2"), ("pre", "smollm")):
        writer.add_string(f"tokenizer.ggml.{key}", text)
    for key, values in (("tokens", spellings), ("token_type", kinds), ("merges", merges)):
        writer.add_array(f"tokenizer.ggml.{key}", values)
    for key in ("bos_token_id", "eos_token_id"):
        writer.add_uint32(f"tokenizer.ggml.{key}", config[key])

    renaming = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # llama.cpp rotates neighbouring rows of a head together. The checkpoint pairs rows that are half a head apart.
    paired = torch.stack(torch.arange(width).chunk(2), 1).flatten()
    for key, weight in load_file(folder / "model.safetensors").items():
        module = key.removesuffix(".weight")
        is_rotated = module.endswith(("q_proj", "k_proj"))
        rows = weight.unflatten(0, (-1, width))[:, paired].flatten(0, 1) if is_rotated else weight
        writer.add_tensor(f"{renaming[module]}.weight", rows.to(dtype if rows.dim() == 2 else torch.float32).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
