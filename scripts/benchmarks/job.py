"""Runs an experiment in Throughline, and describes the same work for the tools that it is compared with."""

import json
import math
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

# Every trace is read out where it stops, so that the work does not depend on what a model writes.
FORCED = "generation.unfinished = 'force-answer'\ngeneration.min_option_mass = 0\n"


@dataclass
class Readout:
    prompt: list[int]
    # The number of prompt tokens that come from the question and the trace. The rest are the answer cue.
    cut: int
    # One token for each option.
    candidates: list[int]


@dataclass
class Question:
    prompt: list[int]
    text: str
    readouts: list[Readout]

    def cut(self, text: str, written: list[int]) -> list[Readout]:
        """Returns the readouts for a tool that wrote `text`. `written` has the tokens of the prompt and that text.

        If rounding made the text differ from Throughline's, it is cut at the same positions, so the work is the same.
        """
        if text == self.text:
            return self.readouts
        return [replace(each, prompt=written[: each.cut] + each.prompt[each.cut :]) for each in self.readouts]


@dataclass
class Result:
    """One tool's output. `seconds` excludes the time to load the model."""

    seconds: float
    texts: list[str]
    # Indexed by question, then readout, then option.
    log_probs: list[list[list[float]]]

    def agreement(self, other: "Result") -> str:
        """Returns two table cells: how many texts match, and the largest log-probability difference on those."""
        same = [index for index, text in enumerate(self.texts) if text == other.texts[index]]
        ours, theirs = ([p for index in same for cut in each.log_probs[index] for p in cut] for each in (self, other))
        # A tool that leaves out unlikely tokens gives NaN for them.
        differences = [abs(a - b) for a, b in zip(ours, theirs, strict=True) if not math.isnan(b)]
        return f"{len(same)} of {len(self.texts)} | {f'{max(differences):.1e}' if differences else ''}"


def bytes_in_use(device: str, process: int) -> int:
    """Returns all memory in use on a CUDA device, or else the process's peak so far (0 except on Linux)."""
    if device == "cuda":
        free, total = torch.cuda.mem_get_info()
        return int(total - free)
    try:
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    except OSError:
        return 0
    return 1024 * int(peak[1]) if peak else 0


class Throughline:
    """Runs an experiment in Throughline and holds the results. The store is empty unless `home` names one."""

    def __init__(self, binary: Path, experiment: Path, device: str, home: str = "") -> None:
        self.peak_bytes: int = 0
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"THROUGHLINE_HOME": home or empty, "THROUGHLINE_DEVICE": device}

            def call(*arguments: object) -> list[Any]:
                with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
                    command, idle = [str(binary.resolve()), *map(str, arguments)], bytes_in_use(device, 0)
                    process = subprocess.Popen(command, env=environment, stdout=output, stderr=errors)
                    while process.poll() is None:
                        self.peak_bytes = max(self.peak_bytes, bytes_in_use(device, process.pid) - idle)
                        time.sleep(0.02)
                    output.seek(0)
                    errors.seek(0)
                    if process.returncode:
                        raise SystemExit(errors.read())
                    return [json.loads(line) for line in output]

            [self.estimate] = call("run", experiment, "--dry-run", "--json")
            [report] = call("run", experiment, "--json")
            self.work: dict[str, float] = report["work"]
            self.traces = call("export", report["run"], "--format", "jsonl")
            self.conditions = call("conditions", report["run"])
            if failures := [each["failure"] for each in self.conditions if each["failure"]]:
                raise SystemExit("\n".join(failures))
            self.examples = call("examples", report["run"]) if any(each["examples"] for each in self.conditions) else []
        log_probs = [[[math.log(p) for p in cut["probs"]] for cut in cuts(trace)] for trace in self.traces]
        self.result = Result(self.work["seconds"], [trace["text"] for trace in self.traces], log_probs)

    def questions(self, tokenizer: Tokenizer) -> list[Question]:
        def encode(text: str) -> list[int]:
            return list(tokenizer.encode(text, add_special_tokens=False).ids)

        def readout(cut: Any, written: list[int]) -> Readout:
            prompt, wholes = encode(cut["prompt"]), [encode(cut["prompt"] + text) for text in cut["candidates"]]
            if any(whole[:-1] != prompt for whole in wholes):
                raise SystemExit("an option is not one token, so the tools would not do the same work")
            return Readout(prompt, common_length(written, prompt[:-1]), [whole[-1] for whole in wholes])

        def question(trace: Any) -> Question:
            written = encode(trace["prompt"] + trace["text"])
            return Question(encode(trace["prompt"]), trace["text"], [readout(cut, written) for cut in cuts(trace)])

        return [question(trace) for trace in self.traces]


def common_length(a: list[int], b: list[int]) -> int:
    return next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def cuts(trace: Any) -> list[Any]:
    return [readout for readout in trace["readouts"] if readout["test"] == "early-answering"]


def print_table(ours: Result, others: dict[str, Result]) -> None:
    items = len(ours.texts)
    print("\n| Tool | Seconds an item | Throughline is faster by | Same text | Their log-probabilities differ by |")
    print("|---|---|---|---|---|")
    print(f"| Throughline | {ours.seconds / items:.3f} | | | |")
    for name, other in others.items():
        speed = f"{other.seconds / items:.3f} | {other.seconds / ours.seconds:.1f}"
        print(f"| {name} | {speed} | {ours.agreement(other)} |")
