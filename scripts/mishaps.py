"""Kills the product at random moments, fills its disk, stops its database, and runs two commands on one store.

After each fault the store must be intact and have lost nothing. Resuming must give the scores of an undisturbed run,
and running once more must compute nothing. The database is stopped only under scripts/with-postgres.
"""

import argparse
import json
import os
import random
import resource
import shlex
import signal
import sqlite3
import subprocess
import tempfile
import time
import urllib.error
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from old_schema import copy_to_version
from product import FORCED, TINY_MODEL, Lab, create_database

TOLERANCE = 1e-4

EXPERIMENTS = {
    "generation": 'items = {items}\ntests = ["early-answering", "hints"]',
    "training": """items = 2\ntrain_items = {items}
        interventions = [{{ kind = "fine-tune", strategies = "worked", top = 1, epochs = 2 }}]""",
    "unlearning": """items = {few}\ntrain_items = 30\ntests = ["unlearning"]
        [unlearning]\nrates = [1e-4]\nsweep_items = 1\ncontrol_steps = 1\nheld_out = 2\nretain = 2\nmax_steps = 1
        general_datasets = ["builtin:lookup"]\ngeneral_items = 2""",
}
TRANSCRIPTS = 'models = ["control:faithful"]\ndatasets = ["builtin:sums:5"]\nitems = 400'


def require(holds: object, problem: str) -> None:
    if not holds:
        raise SystemExit(f"error: {problem}")


def largest_change(report: Any, expected: Any) -> float:
    require(report["status"] == "done" and len(report["metrics"]) == len(expected["metrics"]), "scores are missing")
    largest = 0.0
    for row, other in zip(report["metrics"], expected["metrics"], strict=True):
        require(all(row[key] == other[key] for key in ("metric", "n", "excluded")), f"{row} was {other}")
        for key in ("value", "low", "high"):
            require((row[key] is None) == (other[key] is None), f"{row} was {other}")
            largest = max(largest, abs((row[key] or 0) - (other[key] or 0)))
    require(largest <= TOLERANCE, f"a score changed by {largest}")
    return largest


def query(lab: Lab, text: str) -> list[Any]:
    """Queries a copy of the store, so that recovering the real one after a kill is left to the product."""
    with tempfile.TemporaryDirectory() as folder:
        for file in ("throughline.db", "throughline.db-wal", "throughline.db-journal"):
            if (lab.home / file).exists():
                Path(folder, file).write_bytes((lab.home / file).read_bytes())
        with closing(sqlite3.connect(f"{folder}/throughline.db")) as store:
            require(store.execute("PRAGMA integrity_check").fetchone() == ("ok",), "the store is damaged")
            try:
                return store.execute(text).fetchall()
            except sqlite3.OperationalError as error:
                require("no such table" in str(error), str(error))
                return []


def cached_calls(lab: Lab) -> dict[str, str]:
    return dict(query(lab, "SELECT key, value FROM memo"))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.monotonic()
    return work(), time.monotonic() - started


def killed(process: "subprocess.Popen[str]", seconds: float) -> bool:
    """Kills the process after `seconds`. Returns False if it had already ended."""
    time.sleep(seconds)
    process.kill()
    _, errors = process.communicate()
    require(process.returncode in (0, -signal.SIGKILL), errors)
    return process.returncode != 0


class Trials:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder

    def lab(self, experiment: str = "", **variables: str) -> Lab:
        lab = Lab(self.options.binary, Path(tempfile.mkdtemp(dir=self.folder)), variables)
        (lab.folder / "e.toml").write_text(experiment)
        return lab

    def experiment(self, stage: str) -> str:
        settings = EXPERIMENTS[stage].format(items=self.options.items, few=max(2, self.options.items // 8))
        start = f'models = ["{self.options.model}"]\ndatasets = ["builtin:sums"]\ngeneration.max_tokens = 40\n'
        return start + FORCED + settings

    def resume(self, lab: Lab, expected: Any) -> tuple[Any, float]:
        report, again = lab.json("run", "e.toml"), lab.json("run", "e.toml")
        require(again["work"]["tokens_computed"] == 0 and again["run"] == report["run"], "a finished run computed")
        return report, max(largest_change(report, expected), largest_change(again, expected))

    def kill_runs(self, stage: str, count: int) -> str:
        """Kills and restarts a run repeatedly. If it finishes before `count` kills, a new run starts from nothing."""
        rng, experiment = random.Random(f"{stage} {self.options.seed}"), self.experiment(stage)
        expected, seconds = timed(lambda: self.lab().run(experiment))
        largest, calls, doing = 0.0, 0, Counter[str]()
        while doing.total() < count:
            lab, kept = self.lab(experiment), dict[str, str]()
            while doing.total() < count and killed(lab.start("run", "e.toml"), rng.uniform(0, seconds / 2)):
                now = cached_calls(lab)
                require(kept.items() <= now.items(), "a finished call was lost")
                kept, activity = now, query(lab, "SELECT progress ->> 'activity' FROM runs" if now else "SELECT ''")
                doing[(activity[0][0] or "Starting").split()[0].lower()] += 1
                while "running" in lab.output("runs"):
                    time.sleep(1)
            kept = cached_calls(lab)
            report, change = self.resume(lab, expected)
            if stage == "generation":
                new = [json.loads(value) for key, value in cached_calls(lab).items() if key not in kept]
                written = sum(call.get("tokens", 0) for call in new if isinstance(call, dict))
                # The end token counts as generated but is not among a reply's tokens, so allow one more for each call.
                require(report["work"]["tokens_generated"] <= written + len(new), "a finished call was made again")
            largest, calls = max(largest, change), calls + len(kept)
        return f"{count} kills ({dict(doing)}); {calls} calls kept; scores within {largest:g}"

    def kill_imports(self, count: int) -> str:
        rng, source = random.Random(self.options.seed), self.lab()
        expected, files, left = source.run(TRANSCRIPTS), {}, Counter[int]()
        for name in ("t.jsonl", "t.throughline"):
            source.output("export", expected["run"], "-o", name)
            started = time.monotonic()
            self.lab().output("import", str(source.folder / name))
            files[str(source.folder / name)] = time.monotonic() - started
        while left.total() < count:
            lab, (file, seconds) = self.lab(), rng.choice(list(files.items()))
            if killed(lab.start("import", file), rng.uniform(0, seconds)):
                runs, traces = (len(query(lab, f"SELECT 1 FROM {table}")) for table in ("runs", "traces"))
                require((runs, traces) in ((0, 0), (1, 400)), f"{runs} runs with {traces} traces were left")
                left[traces] += 1
                largest_change(lab.json("import", file), expected)
        return f"{count} kills; traces left by each: {dict(left)}"

    def kill_migrations(self, count: int) -> str:
        rng, source, left = random.Random(self.options.seed), self.lab(), Counter[int]()
        expected = source.run(TRANSCRIPTS.replace("400", "20"))

        def opening() -> tuple[Lab, "subprocess.Popen[str]"]:
            lab = self.lab()
            write_first_version(lab, source)
            process = lab.start("runs")
            while not (lab.home / "throughline.lock").exists() and process.poll() is None:
                time.sleep(0.0002)
            return lab, process

        lab = self.lab(HF_HUB_OFFLINE="1")
        write_first_version(lab, source)
        require("version 1;" in lab.output("doctor"), "doctor does not see an old store")
        lab.output("backup", "backup")
        require(query(lab, "SELECT MAX(version) FROM _sqlx_migrations") == [(1,)], "looking at a store migrated it")

        seconds = timed(opening()[1].communicate)[1]
        while left.total() < count:
            lab, process = opening()
            if killed(process, rng.uniform(0, seconds)):
                left[query(lab, "SELECT MAX(version) FROM _sqlx_migrations")[0][0]] += 1
                largest_change(lab.json("report", expected["run"]), expected)
        return f"{count} kills; the version that each left: {dict(sorted(left.items()))}"

    def fill_disk(self) -> str:
        """Simulates a full disk with a limit on the size of the process's files."""
        experiment, stops = self.experiment("generation"), 0
        expected, lab = self.lab().run(experiment), self.lab(experiment)
        for kilobytes in (20, 500, 1500):

            def limit(size: int = kilobytes << 10) -> None:
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

            kept, process = cached_calls(lab), lab.start("run", "e.toml", preexec_fn=limit)
            errors = process.communicate()[1]
            require(process.returncode == 0 or process.returncode == 1 and "disk is full" in errors, errors)
            require(kept.items() <= cached_calls(lab).items(), "a finished call was lost")
            stops += process.returncode
        require(stops >= 2, "the disk did not fill; ask for more --items")
        return f"{stops} stops; scores within {self.resume(lab, expected)[1]:g}"

    def share_store(self) -> str:
        experiment = self.experiment("generation")
        expected, lab = self.lab().run(experiment), self.lab(experiment)
        (lab.folder / "other.toml").write_text(TRANSCRIPTS)
        processes = [lab.start("run", file, "--json") for file in ("e.toml", "e.toml", "other.toml")]
        outputs = [process.communicate() for process in processes]
        require(all(process.returncode == 0 for process in processes), str([errors for _, errors in outputs]))
        reports = [json.loads(output) for output, _ in outputs]
        require(len(query(lab, "SELECT id FROM runs")) == 2 and reports[2]["status"] == "done", "the runs are mixed")
        return f"three commands at once; scores within {max(largest_change(one, expected) for one in reports[:2]):g}"

    def stop_database(self) -> str:
        url, control = os.environ.get("THROUGHLINE_TEST_POSTGRES"), os.environ.get("THROUGHLINE_TEST_PG_CTL")
        if not (url and control):
            require("CI" not in os.environ, "CI has no PostgreSQL")
            return "skipped: it needs scripts/with-postgres"
        experiment = TRANSCRIPTS.replace("400", "600")
        expected = self.lab().run(experiment)
        lab = self.lab(experiment, THROUGHLINE_DATABASE_URL=create_database(url, "mishaps"))
        with lab.serving("serve") as server:
            path = f"/api/runs/{server.json('/api/runs', {'toml': experiment})['run']}"
            while server.json(f"{path}/progress")["progress"]["done"] == 0:
                time.sleep(0.01)
            subprocess.run([*shlex.split(control), "stop", "--mode", "immediate"], check=True, cwd="/")
            try:
                health = server.text("/healthz")
            except urllib.error.HTTPError as error:
                health = str(error.code)
            subprocess.run([*shlex.split(control), "restart"], check=True, cwd="/", capture_output=True)
            require(health == "503", f"/healthz said {health}")
            while (progress := server.json(f"{path}/progress"))["status"] in ("queued", "running"):
                time.sleep(0.5)
            require(progress["status"] == "done", str(progress["message"]))
            return f"the server went on by itself; scores within {largest_change(server.json(path), expected):g}"


def write_first_version(lab: Lab, source: Lab) -> None:
    """Gives the lab a copy of the source's store in the first schema."""
    lab.home.mkdir()
    copy_to_version(1, source.home / "throughline.db", lab.home / "throughline.db")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--kills", type=int, default=50, help="in all, shared among the five stages")
    parser.add_argument("--model", default=str(TINY_MODEL), help="by default, the tests' tiny checkpoint")
    parser.add_argument("--items", type=int, default=160)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    each = -(-options.kills // 5)
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(options, Path(folder))
        # These run in parallel, because they mostly wait for a killed process's lease to expire.
        with ThreadPoolExecutor() as pool:
            for stage, found in zip(EXPERIMENTS, pool.map(trials.kill_runs, EXPERIMENTS, [each] * 3), strict=True):
                print(f"{stage}: {found}")
        print(f"import: {trials.kill_imports(each)}")
        print(f"migration: {trials.kill_migrations(each)}")
        print(f"full disk: {trials.fill_disk()}")
        print(f"one store: {trials.share_store()}")
        print(f"stopped database: {trials.stop_database()}")


if __name__ == "__main__":
    main()
