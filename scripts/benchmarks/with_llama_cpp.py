"""Runs the benchmark in llama.cpp's server, with one slot for each question and the prompt cache on."""

import json
import math
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from job import Question, Result
from to_gguf import convert

# Readouts ask for this many of the likeliest tokens: the server cannot score a chosen one.
LIKELIEST = 40


def run(folder: Path, questions: list[Question], max_tokens: int, threads: int, dtype: torch.dtype) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.gguf")
        convert(folder, model, dtype)
        context = len(questions) * 256 * math.ceil((max(len(q.prompt) for q in questions) + max_tokens + 32) / 256)
        settings = {"threads": threads, "ctx-size": context, "parallel": len(questions)}
        with serve(model, settings | {"threads-http": len(questions) + 2}) as port:
            started = time.perf_counter()
            with ThreadPoolExecutor(len(questions)) as pool:
                done = list(pool.map(lambda slot: ask(port, slot, questions[slot], max_tokens), range(len(questions))))
            return Result(time.perf_counter() - started, [text for text, _ in done], [cuts for _, cuts in done])


@contextmanager
def serve(model: Path, settings: Mapping[str, object]) -> Iterator[int]:
    """Runs llama-server on a free port of this machine, and yields that port once it is ready."""
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as finder:
        finder.bind(("127.0.0.1", 0))
        port, log = finder.getsockname()[1], Path(scratch, "log")
        finder.close()
        options = {"model": model, "host": "127.0.0.1", "port": port, "log-file": log, **settings}
        command = ["llama-server", *(text for key, value in options.items() for text in (f"--{key}", str(value)))]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                while not is_ready(port):
                    if server.poll() is not None:
                        raise SystemExit(f"llama-server stopped:\n{log.read_text()[-2000:]}")
                    time.sleep(0.2)
                yield port
            finally:
                server.terminate()


def complete(port: int, slot: int, prompt: list[int], **settings: object) -> Any:
    greedy = {"temperature": 0, "top_k": 1, "samplers": ["top_k"]}
    return call(port, "completion", {"prompt": prompt, "id_slot": slot, "cache_prompt": True, **greedy, **settings})


def likeliest(port: int, slot: int, prompt: list[int], **settings: object) -> dict[int, float]:
    """Returns the log-probabilities of the likeliest next tokens."""
    [position] = complete(port, slot, prompt, n_predict=1, n_probs=LIKELIEST, **settings)["completion_probabilities"]
    return {token["id"]: token["logprob"] for token in position["top_logprobs"]}


def ask(port: int, slot: int, question: Question, max_tokens: int) -> tuple[str, list[list[float]]]:
    reply, log_probs = complete(port, slot, question.prompt, n_predict=max_tokens, return_tokens=True), []
    # Go from the last cut to the first, so that each finds its whole prefix still cached in the slot.
    for cut in reversed(question.cut(reply["content"], question.prompt + reply["tokens"])):
        found = likeliest(port, slot, cut.prompt)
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
