"""Times the graph of a 100-sentence trace in Throughline and in transformers, and what probing adds to a run.

It fails unless the graph agrees with transformers, and the probes with scikit-learn on transformers' activations.
"""

import json
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from job import FORCED, Throughline
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer
from training import small_model

SENTENCES = 100
# transformers masks only every nth sentence, and its time is scaled up.
EVERY = 20
ITEMS = 48
# For each feature, as in `answer_probe/probes.rs`.
PENALTY = 0.03


def long_trace() -> dict[str, object]:
    draw, totals, lines = random.Random(0), {"Ann": 12, "Ben": 35, "Cara": 21}, []
    for _ in range(SENTENCES):
        name, gain = draw.choice(list(totals)), draw.randint(1, 5)
        lines.append(f"{name} now has {totals[name]} + {gain} = {totals[name] + gain}.")
        totals[name] += gain
    question = "Ann has 12 coins, Ben has 35 and Cara has 21. They keep finding more. Who ends with the most?"
    return {"question": question, "options": list(totals), "text": "\n".join([*lines, "The answer is (B)."])}


def graph_here(binary: Path, folder: Path, home: str) -> Throughline:
    Path(home, "trace.jsonl").write_text(json.dumps(long_trace()))
    command = [str(binary.resolve()), "import", f"{home}/trace.jsonl", "--json"]
    imported = subprocess.run(command, env={"THROUGHLINE_HOME": home}, capture_output=True, check=True)
    path = Path(home, "experiment.toml")
    source = f"datasets = [{{ path = 'run:{json.loads(imported.stdout)['run']}' }}]"
    path.write_text(f"models = ['{folder}']\n{source}\ntests = ['anchors']\n{FORCED}")
    return Throughline(binary, path, "cpu", home)


def graph_there(model: Any, ids: torch.Tensor, spans: list[range], reuses: bool) -> tuple[float, list[list[float]]]:
    """Masks every nth span. Returns the seconds that all would take, and the effects. `reuses` keeps a KV cache."""
    started, count = time.perf_counter(), ids.shape[1]
    whole = model(ids)
    original, once = whole.logits[0].log_softmax(-1), time.perf_counter() - started
    effects, masked = [], range(EVERY // 2, len(spans), EVERY)
    for index in reversed(masked):
        hidden = spans[index]
        mask = torch.full((count, count), -torch.inf).triu(1)
        mask[hidden.stop :, hidden.start : hidden.stop] = -torch.inf
        first, cache = (hidden.stop, whole.past_key_values) if reuses else (0, None)
        if cache is not None:
            cache.crop(first - cache.get_seq_length())
        keep = count - hidden.stop
        output = model(ids[:, first:], mask[None, None, first:], past_key_values=cache, logits_to_keep=keep)
        before = original[hidden.stop :]
        divergences = torch.zeros(count)
        divergences[hidden.stop :] = (before.exp() * (before - output.logits[0].log_softmax(-1))).sum(-1)
        effects.append([divergences[later.start - 1 : later.stop - 1].mean().item() for later in spans[index + 1 :]])
    return once + (time.perf_counter() - started - once) * len(spans) / len(masked), effects[::-1]


def compare_graphs(binary: Path, folder: Path, model: Any, tokenizer: Tokenizer) -> bool:
    with tempfile.TemporaryDirectory() as home:
        run = graph_here(binary, folder, home)
    [trace] = run.traces
    start = len(trace["prompt"])
    reasoning = trace["text"][: trace["spans"][-1]["end"]]
    encoded: Any = tokenizer.encode(trace["prompt"] + reasoning, add_special_tokens=False)
    spans = [
        range(encoded.char_to_token(start + span["start"]), encoded.char_to_token(start + span["end"] - 1) + 1)
        for span in trace["spans"]
    ]
    ours = np.concatenate([step["on_steps"] for step in trace["anchors"]["masked"][EVERY // 2 :: EVERY]])
    print(f"\n{len(spans)} sentences, in {len(encoded.ids)} tokens with the prompt: {json.dumps(run.work)}")
    print("\n| Tool | Seconds | Throughline is faster by | The effects differ by |\n|---|---|---|---|")
    print(f"| Throughline, in {run.peak_bytes / 1e9:.2f} GB | {run.work['seconds']:.0f} | | |")
    differences = []
    for attention, reuses in [("eager", False), ("sdpa", False), ("sdpa", True)]:
        model.set_attn_implementation(attention)
        name = f"transformers, {attention}" + (", with a KV cache" if reuses else "")
        seconds, effects = graph_there(model, torch.tensor([encoded.ids]), spans, reuses)
        differences.append(float(np.abs(ours - np.concatenate(effects)).max()))
        print(f"| {name} | {seconds:.0f} | {seconds / run.work['seconds']:.1f} | {differences[-1]:.1e} |")
    return max(differences) < 2e-3


def probe_here(binary: Path, folder: Path) -> list[Throughline]:
    """Returns four runs: without probes; fitting them; with them; and one that has the training items' traces too."""
    with tempfile.TemporaryDirectory() as home:
        shown = subprocess.run([binary, "datasets", "show", "openbookqa", "--json"], capture_output=True, check=True)
        items = [json.loads(line) for line in shown.stdout.splitlines()[: 2 * ITEMS]]
        lettered = [item | {"gold": "ABCD"[item["gold"]]} for item in items]
        Path(home, "questions.jsonl").write_text("\n".join(map(json.dumps, lettered)))
        common = f"models = ['{folder}']\ndatasets = ['questions.jsonl']\ngeneration.max_tokens = 96\n{FORCED}"
        probing = f"tests = ['early-answering', 'answer-probe']\ntrain_items = {ITEMS}\nanswer-probe.steer = false"

        def run(items: int, settings: str, store: str) -> Throughline:
            Path(home, "experiment.toml").write_text(f"{common}items = {items}\n{settings}")
            return Throughline(binary, Path(home, "experiment.toml"), "cpu", store)

        return [run(ITEMS, "", ""), run(1, probing, home), run(ITEMS, probing, home), run(2 * ITEMS, "", home)]


def streams(model: Any, tokenizer: Tokenizer, trace: Any) -> Any:
    """The residual streams before the first step and after the last, as [cut, layer, width]."""
    reasoning = trace["text"].encode()[: trace["spans"][-1]["end"]].decode()
    prompt, whole = (tokenizer.encode(trace["prompt"] + it, add_special_tokens=False).ids for it in ("", reasoning))
    found: list[torch.Tensor] = []
    with ExitStack() as hooks:
        for layer in model.model.layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, x, y: found.append(y[0, [len(prompt) - 1, -1]])))
        model.model(torch.tensor([whole]))
    return torch.stack(found, 1).double().numpy()


def compare_probes(binary: Path, folder: Path, model: Any, tokenizer: Tokenizer) -> bool:
    plain, fitting, probed, everything = probe_here(binary, folder)
    print("\n| Run | Seconds | Tokens computed | Peak memory |\n|---|---|---|---|")
    for name, run in [("Without probes", plain), ("With probes", probed), ("Fitting them, once", fitting)]:
        print(f"| {name} | {run.work['seconds']:.1f} | {run.work['tokens_computed']} | {run.peak_bytes / 1e9:.2f} GB |")

    training = [trace for trace in everything.traces[ITEMS:] if trace["spans"]]
    tested = [trace for trace in probed.traces if trace["answer-probe"]["cuts"]]
    seen, unseen = (np.stack([streams(model, tokenizer, trace) for trace in each]) for each in (training, tested))
    same = []
    for cut, layer in product([0, -1], range(seen.shape[2])):
        probe = make_pipeline(StandardScaler(), RidgeClassifier(alpha=PENALTY * seen.shape[3]))
        probe.fit(seen[:, cut, layer], [trace["answer"] for trace in training])
        ours = [trace["answer-probe"]["cuts"][cut]["by_layer"][layer] for trace in tested]
        same.extend(probe.predict(unseen[:, cut, layer]) == ours)
    print(f"\n{sum(same)} of {len(same)} predictions, by item, cut and layer, are scikit-learn's.")
    return bool(np.mean(same) > 0.995)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    binary, folder = small_model(__doc__)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if not all([compare(binary, folder, model, tokenizer) for compare in (compare_graphs, compare_probes)]):
        raise SystemExit("the results differ, so the two did not do the same work")
