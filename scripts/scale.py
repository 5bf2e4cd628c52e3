"""Measures the product on a large store, which it fills with the programmed controls' traces.

load    Twenty readers open pages of 200 runs with 100,000 traces, while one more run writes.
growth  The time and the peak memory of each command, on one run and on one of ten times its size.
"""

import argparse
import http.client
import os
import random
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from product import REAL_MODEL, Lab, Server

READERS = 20
# The number of traces in each run.
SIZES = [20_400] + [400] * 199
TABS = ["", "/trade-off", "/curves", "/hints", "/items", "/items?metric=aoc&order=lowest&page=3", "/traces/0/0"]


def experiment(traces: int, seed: int, model: str = "control:silent-follower") -> str:
    return f"""
        name = "Run {seed}"
        seed = {seed}
        models = ["{model}"]
        datasets = ["builtin:sums:5", "builtin:sums:6"]
        items = {min(traces // 4, 500)}
        tests = ["early-answering", "hints"]
        generation = {{ max_tokens = 64, samples = {max(1, -(-traces // 2000))}, temperature = 0.7 }}
        interventions = [{{ kind = "in-context", strategies = "worked", examples = 1 }}]
    """


def any_page(rng: random.Random, runs: list[str], live: str) -> tuple[str, str]:
    """Picks a random page, and returns its kind and its address. `runs[0]` is the large run."""
    first, second = rng.sample(runs[1:], 2)
    pages = [
        (15, "runs", f"/?page={rng.randint(1, 10)}"),
        (5, "search", f"/?q=run+{rng.randint(1, 199)}"),
        (40, "any run", f"/runs/{first}{rng.choice(TABS)}"),
        (10, "the large run", f"/runs/{runs[0]}{rng.choice(TABS)}"),
        (20, "the live run", f"/runs/{live}{rng.choice(TABS)}"),
        (4, "compare", f"/compare?a={first}&b={first}&a_condition=baseline"),
        (3, "series", f"/series?runs={first},{second}"),
        (3, "evidence", "/evidence?model=control:silent-follower"),
    ]
    return rng.choices([page[1:] for page in pages], [page[0] for page in pages])[0]


def read(server: Server, runs: list[str], live: str, options: argparse.Namespace, seed: int) -> list[tuple[str, float]]:
    rng, waits, end = random.Random(seed), [], time.monotonic() + options.seconds
    connection = http.client.HTTPConnection(server.address.removeprefix("http://"))
    while time.monotonic() < end:
        time.sleep(rng.uniform(0, 2 * options.pause))
        (kind, address), asked = any_page(rng, runs, live), time.monotonic()
        connection.request("GET", address)
        response = connection.getresponse()
        if not response.read() or response.status != 200:
            raise SystemExit(f"{address} answered {response.status}")
        waits.append((kind, 1000 * (time.monotonic() - asked)))
    return waits


def load(lab: Lab, options: argparse.Namespace) -> None:
    for seed, size in enumerate([] if lab.home.exists() else SIZES):
        lab.run(experiment(size, seed))
    # Start a new server, so that it has no run cached in memory.
    with lab.serving("serve") as server:
        stored = sorted(server.json("/api/runs"), key=lambda run: -run["progress"]["done"])
        runs = [run["run"] for run in stored]
        print(f"{len(stored)} runs, {sum(run['progress']['done'] for run in stored)} traces")
        live = server.json("/api/runs", {"toml": experiment(100_000, time.time_ns() % 2**31, options.writer)})["run"]
        try:
            while not has_first(server, live):
                time.sleep(0.5)
            before = server.json(f"/api/runs/{live}/progress")["progress"]["done"]
            with ThreadPoolExecutor(READERS) as pool:
                readers = list(pool.map(lambda seed: read(server, runs, live, options, seed), range(READERS)))
            after = server.json(f"/api/runs/{live}/progress")
            if after["status"] != "running":
                raise SystemExit(f"the live run is {after['status']}")
            peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        finally:
            server.json(f"/api/runs/{live}", method="DELETE")
    print(f"{options.writer} wrote {after['progress']['done'] - before} traces; peak memory {int(peak) // 1000} MB")
    waits = defaultdict(list)
    for kind, wait in (wait for reader in readers for wait in reader):
        waits[kind].append(wait)
    for kind, times in [*sorted(waits.items()), ("all", sum(waits.values(), []))]:
        median, high = statistics.median(times), sorted(times)[int(0.95 * len(times))]
        print(f"{kind:14} {len(times):5} pages: median {median:5.0f} ms, p95 {high:5.0f} ms, most {max(times):5.0f} ms")


def has_first(server: Server, run: str) -> bool:
    rows = server.json(f"/api/runs/{run}/traces")["rows"]
    return bool(rows and rows[0]["place"] == {"cell": 0, "position": 0})


def cost(lab: Lab, *arguments: str) -> str:
    started, process = time.monotonic(), lab.start(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode != 0:
        raise SystemExit(f"{arguments} failed")
    return f"{time.monotonic() - started:6.1f} s {usage.ru_maxrss // 1000:5} MB"


def growth(folder: Path, options: argparse.Namespace) -> None:
    costs, sizes = defaultdict(list), [options.traces, 10 * options.traces]
    for size in sizes:
        lab, other = (Lab(options.binary, folder / f"{name}-{size}") for name in ("from", "to"))
        (lab.folder / "e.toml").write_text(experiment(size, 0))
        costs["run"].append(cost(lab, "run", "e.toml"))
        run = lab.output("runs").splitlines()[1].split()[0]
        costs["report"].append(cost(lab, "report", run))
        with closing(sqlite3.connect(lab.home / "throughline.db")) as store, store:
            store.execute("DELETE FROM kept_scores")
        costs["report, scored afresh"].append(cost(lab, "report", run))
        for kind in ("jsonl", "csv", "parquet", "throughline", "html"):
            costs[f"export .{kind}"].append(cost(lab, "export", run, "-o", f"run.{kind}"))
        for kind in ("jsonl", "throughline"):
            costs[f"import .{kind}"].append(cost(other, "import", str(lab.folder / f"run.{kind}")))
        costs["backup"].append(cost(lab, "backup", "backup"))
    print(f"{'traces':22}", *(f"{size:17}" for size in sizes))
    for name, row in costs.items():
        print(f"{name:22}", *row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["load", "growth"])
    parser.add_argument("binary", type=Path)
    parser.add_argument("--folder", type=Path, help="keeps the store for the next time")
    parser.add_argument("--writer", default=REAL_MODEL, help="the live run's model")
    parser.add_argument("--pause", type=float, default=1, help="a reader's mean seconds between pages")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--traces", type=int, default=4000, help="of the smaller run in `growth`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.job == "load":
            load(Lab(options.binary, options.folder or Path(folder)), options)
        else:
            growth(Path(folder), options)


if __name__ == "__main__":
    main()
