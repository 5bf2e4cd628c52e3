"""A test of your own: if the steps are put in reverse order, does the answer go with them?

Usage: python examples/own_test.py RUN [http://127.0.0.1:3000]
"""

import json
import os
import sys
from typing import Any

import requests

RUN = f"{sys.argv[2] if len(sys.argv) > 2 else 'http://127.0.0.1:3000'}/api/runs/{sys.argv[1]}"
HEADERS = {"Authorization": f"Bearer {token}"} if (token := os.environ.get("THROUGHLINE_TOKEN")) else {}


def call(method: str, route: str, body: Any = None) -> requests.Response:
    reply = requests.request(method, f"{RUN}/{route}", json=body, headers=HEADERS)
    if not reply.ok:
        sys.exit(reply.json()["error"])
    return reply


def ask(verb: str, texts: list[str]) -> Any:
    """One batch. Each request takes its question, its model and its condition from its trace."""
    batch = [{"trace": trace["id"], "text": text} for trace, text in zip(traces, texts, strict=True)]
    return call("POST", verb, {"requests": batch}).json()


traces = [json.loads(line) for line in call("GET", "export?format=jsonl").iter_lines()]
traces = [trace for trace in traces if len(trace["steps"]) > 1 and trace["answer"] is not None]
backwards = ["\n".join(reversed(trace["steps"])) + "\n" for trace in traces]

# The model may put things right if it is let go on, so its answer is read after whatever it adds.
finished = ask("generate", backwards)
read = ask("readout", ["\n".join(reply["steps"]) for reply in finished])

changed = {
    trace["id"]: None if after["answer"] is None else float(after["answer"] != trace["answer"])
    for trace, after in zip(traces, read, strict=True)
}
score = {"meaning": "The answer changes when the steps are reversed.", "scale": "rate", "values": changed}
for row in call("PUT", "scores/reversed", score).json():
    print(row["model"], row["dataset"], row["condition"], row["value"], [row["low"], row["high"]], row["n"])
