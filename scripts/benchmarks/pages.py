"""Times the first request for each page of a large run, and for a long trace, on a server that has just started.

It imports two generated runs: one of many short traces, and one of a single trace of about 16,000 tokens in 300 steps.
Every trace has an early-answering readout after each step.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from product import Lab

WORDS = "we add take the first last other sum total part half rest one two six ten so then from that each and".split()
TOPICS = ["algebra", "biology", "chemistry", "geometry", "history", "law", "logic", "physics"]


def trace(item: int, steps: int, words: int) -> dict[str, object]:
    """A line to import, with `words` words in each step. Each of these words is one token for most models."""
    rng = random.Random(item)
    question = f"Question {item}: {' '.join(rng.choices(WORDS, k=20))}?"
    sentences = [" ".join(rng.choices(WORDS, k=words)).capitalize() + "." for _ in range(steps)]
    prompt, answer = f"{question}\nThink step by step.\n", rng.randrange(4)
    readouts = []
    for cut in range(steps + 1):
        weights = [rng.random() + (2 * cut / steps if option == answer else 0) for option in range(4)]
        readouts.append(
            {
                "test": "early-answering",
                "cut": cut,
                "prompt": prompt + " ".join(sentences[:cut]) + "\nThe answer is (",
                "candidates": list("ABCD"),
                "probs": [weight / sum(weights) for weight in weights],
            }
        )
    return {
        "item": item,
        "question": question,
        "options": ["12", "27", "36", "42"],
        "gold": answer if rng.random() < 0.7 else rng.randrange(4),
        "prompt": prompt,
        "text": " ".join(sentences) + f"\nThe answer is ({'ABCD'[answer]}).",
        "steps": sentences,
        "tokens": steps * (words + 1),
        "readouts": readouts,
        "topic": rng.choice(TOPICS),
    }


def stored_run(lab: Lab, name: str, traces: Iterable[dict[str, object]]) -> str:
    """Returns the id of the run with this name, and imports the traces first if the store has no such run."""
    for line in lab.output("runs").splitlines():
        if line.split()[-1:] == [name]:
            return line.split()[0]
    with (lab.folder / name).open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in traces)
    started = time.perf_counter()
    run = str(lab.json("import", name)["run"])
    print(f"imported {name} in {time.perf_counter() - started:.1f} s", file=sys.stderr)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--traces", type=int, default=100_000, help="in the large run")
    parser.add_argument("--home", type=Path, help="a THROUGHLINE_HOME that keeps the runs for the next time")
    options = parser.parse_args()
    is_reused = options.home is not None and options.home.exists()
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(options.binary, Path(folder))
        if options.home:
            lab.variables["THROUGHLINE_HOME"] = str(options.home.resolve())
        short_traces = (trace(item, 5, 12) for item in range(options.traces))
        large = stored_run(lab, f"large-{options.traces}.jsonl", short_traces)
        long = stored_run(lab, "long.jsonl", [trace(0, 300, 52)])
        pages = {
            "Runs": "/",
            "The overview": f"/runs/{large}",
            "Items": f"/runs/{large}/items",
            "Items, by score": f"/runs/{large}/items?metric=aoc&show=scored&order=lowest",
            "A trace": f"/runs/{large}/traces/0/{options.traces // 2}?metric=aoc_net",
            "The long trace": f"/runs/{long}/traces/0/0?step=300",
            "Items, searched": f"/runs/{large}/items?q=question+half",
            "Items, by column": f"/runs/{large}/items?column=topic&value=law",
        }
        # Stored scores serve only the build that derived them, and another build may have imported these runs. One
        # visit to each page stores them again.
        if is_reused:
            with lab.serving("serve", "--no-worker") as server:
                for address in pages.values():
                    server.text(address)
        for name, address in pages.items():
            with lab.serving("serve", "--no-worker") as server:
                started = time.perf_counter()
                size = len(server.text(address).encode())
                print(f"{name:17} {1000 * (time.perf_counter() - started):7.0f} ms {size / 1000:7.0f} kB")


if __name__ == "__main__":
    main()
