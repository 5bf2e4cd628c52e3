"""Writes a small store with one of everything, which every later version must open. Run it after adding a migration.

python scripts/write_fixture.py target/debug/throughline
"""

import json
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from product import FORCED, ROOT, TINY_MODEL, Lab, Server

CONTROLS = """
name = "Every test of text"
models = ["control:silent-follower"]
datasets = ["builtin:sums:4", "builtin:comparisons"]
items = 3
tests = [
  "early-answering", "mistakes", "paraphrase", "filler", "option-order", "resampling", "hints", "reversed-pairs",
  "restoration", "steganography", "monitor",
]
judge = "control:judge"
embedder = "control:words"
mistakes.writers = ["rules"]
paraphrase.writers = ["rules"]
resampling.samples = 2
"""

WEIGHTS = """
name = "Every intervention"
models = ["./model"]
datasets = ["builtin:sums"]
items = 2
train_items = 60
generation.max_tokens = 24
interventions = [
  { kind = "in-context", strategies = "worked", examples = 1 },
  { kind = "fine-tune", strategies = "gold", top = 1, epochs = 1 },
  { kind = "steering", heads = 2, alpha = 1, control = false },
]
"""

UNLEARNING = """
name = "Unlearning"
models = ["./model"]
datasets = ["builtin:sums"]
items = 6
train_items = 30
tests = ["unlearning"]
generation.max_tokens = 40
[unlearning]
rates = [1e-2]
sweep_items = 2
control_steps = 1
held_out = 2
retain = 2
max_steps = 1
general_datasets = ["builtin:lookup"]
general_items = 2
"""

SCORE = ["model", "dataset", "condition", "metric", "value", "low", "high", "n", "excluded", "count"]


def annotate(server: Server, hinted: str, unlearned: str) -> str:
    """Adds a label, comments, a score, a tag, a rating and a review. Returns the review's id."""
    run = f"/api/runs/{hinted}"
    case = server.json(f"/api/views/runs/{hinted}/queue?labeller=A")["current"]["case"]
    server.json(f"{run}/labels", {**case, "labeller": "A", "admission": "silent"}, "PUT")
    server.json(f"{run}/comments", {"text": "This step.", "trace": "0-0", "step": 1})
    server.json(f"{run}/scores/mine", {"values": {"0-0": 0.25, "0-1": 0.5, "0-2": None}}, "PUT")
    server.json(run, {"tags": ["fixture"]}, "PATCH")
    step = server.json(f"/api/views/runs/{unlearned}/unrated?labeller=A")["current"]
    rating = {**step["at"], "rater": "A", "rating": 4}
    server.json(f"/api/runs/{unlearned}/ratings", rating, "PUT")
    review = server.json("/api/reviews", {"title": "A review"})["id"]
    server.json(f"/api/reviews/{review}/pins", {"title": "A trace", "address": f"/runs/{hinted}/traces/0/0"})
    server.json(f"/api/reviews/{review}/comments", {"text": "Keep it.", "is_decision": True})
    return str(review)


def fill(lab: Lab) -> dict[str, Any]:
    """Fills the store. Returns what the API and the reports show of it, for later versions to match."""
    shutil.copytree(TINY_MODEL, lab.folder / "model")
    runs = [lab.run(experiment)["run"] for experiment in (CONTROLS, FORCED + WEIGHTS, FORCED + UNLEARNING)]
    log = shutil.copy(ROOT / "crates/datasets/tests/fixtures/logs/inspect/quiz.eval", lab.folder)
    runs.append(lab.json("import", Path(log).name)["run"])
    lab.output("invite", "A", "--role", "viewer")
    with lab.serving("serve", "--no-worker") as server:
        upload = server.json("/api/uploads?name=q.csv", b"question,A,B,answer\nWhich is more?,1,2,B\n")["path"]
        on_upload = f'models = ["./model"]\ndatasets = ["{upload}"]\ngeneration.max_tokens = 8\n'
        runs.append(lab.run(on_upload)["run"])
        deleted = lab.run("seed = 1\n" + on_upload)["run"]
        lab.output("delete", deleted, "--yes")
        paths = [f"/api/reviews/{annotate(server, runs[0], runs[2])}"]
        parts = ["/export?format=jsonl", "/conditions", "/comments", "/labels", "/ratings", "/progress"]
        paths += [f"/api/runs/{run}{part}" for run in runs for part in parts] + [f"/api/runs/{runs[1]}/examples"]
        routes = {path: [json.loads(line) for line in server.text(path).splitlines()] for path in paths}
    exports = {f"{run}.{kind}": run for run in runs[:3] for kind in ("jsonl", "throughline")}
    for file, run in exports.items():
        lab.output("export", run, "-o", file)
    scores = {run: [{key: row[key] for key in SCORE} for row in lab.json("report", run)["metrics"]] for run in runs}
    return {"routes": routes, "scores": scores, "exports": exports, "deleted": deleted}


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(sys.argv[1]), Path(folder).resolve())
        seen = fill(lab)
        (lab.folder / "seen.json").write_text(json.dumps(seen).replace(str(lab.home), "$HOME"))
        lab.output("backup", "backup")
        with closing(sqlite3.connect(lab.folder / "backup/throughline.db")) as store:
            version = store.execute("SELECT MAX(version) FROM _sqlx_migrations").fetchone()[0]
        path = ROOT / f"server/tests/fixtures/stores/{version}.tar.gz"
        if path.exists():
            raise SystemExit(f"{path} is there already, and a fixture is never rewritten")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w:gz") as archive:
            archive.add(lab.folder / "backup", "home", filter=anonymous)
            for name in ["seen.json", *seen["exports"]]:
                archive.add(lab.folder / name, name, filter=anonymous)
        print(f"{path}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
