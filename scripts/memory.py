"""Measures the peak memory of every import and export, and fails if one reaches 300 MB. It needs Linux.

long   200 traces of 50,000 tokens, each with the 33 readouts of early answering
many   10,000 traces of 20 kB
agents 10,000 transcripts of 100 messages and 50 kB
rows   files of 250 MB that are past the limit of 1,000,000 rows

With `--times 10` there are ten times the traces or the rows, and the temporary folder needs 25 GB.
"""

import argparse
import http.client
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from limits import watch
from product import Lab, Server

MAX_MB = 300
FORMATS = ["jsonl", "csv", "parquet", "html", "bundle"]
WORDS = "the sum of each pair is carried over and then checked against what we found before".split()
HEADER = {"status": "success", "eval": {"model": "m", "task": "t"}}


def reply(size: int) -> str:
    """Returns a reply of about `size` bytes, in sentences of 15 words."""
    rng = Random(size)
    steps = (f"Step {number} says {' '.join(rng.choices(WORDS, k=12))}." for number in range(size // 75))
    return " ".join(steps) + "\nThe answer is 7."


class Bench:
    def __init__(self, binary: Path, folder: Path, words: list[str]) -> None:
        self.binary, self.folder, self.words, self.peaks = binary, folder, words, [0]

    def wants(self, name: str) -> bool:
        return any(word in name for word in self.words)

    @contextmanager
    def lab(self) -> Iterator[Lab]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Lab(self.binary, Path(folder))

    def record(self, name: str, seconds: float, mebibytes: int) -> None:
        self.peaks.append(round(mebibytes * 2**20 / 1e6))
        print(f"{name:44}{seconds:7.1f} s{self.peaks[-1]:6} MB", flush=True)

    def command(self, name: str, lab: Lab, *arguments: str, refusal: str | None = None) -> None:
        with tempfile.TemporaryFile("w+") as errors:
            status, seconds, peak = watch(lab.start(*arguments, stdout=subprocess.DEVNULL, stderr=errors).pid)
            errors.seek(0)
            said = errors.read()
        if status != (2 if refusal else 0) or (refusal or "") not in said:
            raise SystemExit(f"{name} ended with {status}: {said[:500]}")
        self.record(name, seconds, peak)

    def served(self, name: str, lab: Lab, ask: Callable[[Server], object]) -> None:
        with lab.serving("serve", "--no-worker") as server:
            ask(server)
            peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            ticks = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
        self.record(name, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) >> 10)

    def exports(self, shape: str, trace: dict[str, Any], count: int) -> None:
        """Measures each export format, one download and the bundle's import, on `count` copies of a trace."""
        kinds, download = (
            [kind for kind in FORMATS if self.wants(f"{shape}: export {kind}")],
            f"{shape}: download parquet",
        )
        if not kinds and not self.wants(download):
            return
        with self.lab() as lab:
            run, bundle = filled(lab, trace, count), lab.folder / "run.throughline"
            print(f"{shape}: the store has {(lab.home / 'throughline.db').stat().st_size // 10**6} MB", flush=True)
            for kind in kinds:
                path = str(bundle) if kind == "bundle" else os.devnull
                self.command(f"{shape}: export {kind}", lab, "export", run, "--format", kind, "-o", path)
            if self.wants(download):
                self.served(download, lab, lambda server: send(server, f"/api/runs/{run}/export?format=parquet"))
            shutil.rmtree(lab.home)
            if bundle.exists():
                self.command(f"{shape}: import that bundle", lab, "import", str(bundle))


def filled(lab: Lab, trace: dict[str, Any], count: int) -> str:
    """Imports one trace and copies it in SQL, which is quicker than importing all. Returns the run's id."""
    run = lab.json("import", str(written(lab.folder / "one.jsonl", lines([{**trace, "item": "ITEM"}]))))["run"]
    copy = """INSERT INTO traces SELECT run, cell, ?1, replace(measurement, 'ITEM', ?1), replace(trace, 'ITEM', ?1)
        FROM traces WHERE run = ?2 AND cell = 0 AND position = 0"""
    with closing(sqlite3.connect(lab.home / "throughline.db")) as store, store:
        store.executemany(copy, [(position, run) for position in range(1, count)])
        store.execute("DELETE FROM kept_scores")
    return str(run)


def send(server: Server, path: str, file: Path | None = None) -> bytes:
    """POSTs the file if one is given, and otherwise GETs the path. Returns the start of the response."""
    with closing(http.client.HTTPConnection(server.address.removeprefix("http://"), blocksize=1 << 16)) as connection:
        if file:
            with file.open("rb") as body:
                connection.request("POST", path, body, {"content-length": str(file.stat().st_size)})
        else:
            connection.request("GET", path)
        response = connection.getresponse()
        start = response.read(1000)
        if response.status != 200:
            raise SystemExit(f"{path} answered {response.status}: {start!r}")
        while response.read(1 << 20):
            pass
        return start


def written(path: Path, pieces: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(pieces)
    return path


def lines(rows: Iterable[Any]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


def long_traces(bench: Bench, times: int) -> None:
    text = reply(220_000)
    ends = [0] + [at + 1 for at, letter in enumerate(text) if letter == "."][:-1]
    cuts = [round(index * (len(ends) - 1) / 32) for index in range(33)]
    readouts = [
        {"test": "early-answering", "cut": cut, "prompt": text[: ends[cut]], "probs": [0.2, 0.7]} for cut in cuts
    ]
    bench.exports("long", {"question": "Q", "options": ["6", "7"], "text": text, "readouts": readouts}, 200 * times)


def many_traces(bench: Bench, times: int) -> None:
    text, numbers = reply(20_000), range(10_000 * times)
    bench.exports("many", {"question": "Q", "options": ["6", "7"], "gold": 1, "text": text}, len(numbers))

    def json_lines(path: Path) -> None:
        written(path, lines({"question": f"Q{n}", "options": ["6", "7"], "gold": 1, "text": text} for n in numbers))

    def long_prompts(path: Path) -> None:
        """Writes as many bytes, but in the prompts. These import much faster, as they are not split into steps."""
        fields = {"options": ["6", "7"], "gold": 1, "prompt": text, "text": "So it is. The answer is 7."}
        written(path, lines({"question": f"Q{number}", **fields} for number in numbers))

    def lm_eval(path: Path) -> None:
        def row(number: int) -> object:
            arguments = {"gen_args_0": {"arg_0": f"Q{number}", "arg_1": {}}}
            fields = {"target": "7", "arguments": arguments, "resps": [[text]], "filtered_resps": ["7"]}
            return {"doc_id": number, "doc": {"question": f"Q{number}"}, **fields}

        written(path, lines(map(row, numbers)))

    def sample(number: int) -> str:
        messages = [{"role": "user", "content": f"Q{number}"}, {"role": "assistant", "content": text}]
        fields = {"input": f"Q{number}", "target": "7", "messages": messages, "output": {"choices": [{}]}}
        return json.dumps({"id": number, "epoch": 1, **fields})

    def inspect_json(path: Path) -> None:
        samples = ("," * (number > 0) + sample(number) for number in numbers)
        written(path, chain([json.dumps(HEADER)[:-1], ', "samples": ['], samples, ["]}"]))

    def inspect_archive(path: Path) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("header.json", json.dumps(HEADER))
            for number in numbers:
                archive.writestr(f"samples/{number}_epoch_1.json", sample(number))

    for kind, file, write in [
        ("JSON Lines", "t.jsonl", json_lines),
        ("long prompts", "t.jsonl", long_prompts),
        ("lm-eval", "t.jsonl", lm_eval),
        ("Inspect .eval", "t.eval", inspect_archive),
        ("Inspect .json", "t.json", inspect_json),
    ]:
        if bench.wants(name := f"many: import {kind}"):
            with bench.lab() as lab:
                write(lab.folder / file)
                bench.command(name, lab, "import", file)
    if bench.wants(name := "many: upload JSON Lines"):
        with bench.lab() as lab:
            json_lines(path := lab.folder / "t.jsonl")
            bench.served(name, lab, lambda server: send(server, "/api/imports/file?name=t.jsonl", path))


def agents(bench: Bench, times: int) -> None:
    def turns(call: int) -> list[object]:
        function = {"name": "read", "arguments": json.dumps({"path": f"{call}.py"})}
        return [
            {
                "role": "assistant",
                "reasoning_content": thought,
                "tool_calls": [{"id": f"c{call}", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"c{call}", "content": output},
        ]

    thought, output = reply(300), reply(600)
    calls = [*chain.from_iterable(map(turns, range(49))), {"role": "assistant", "content": "Done."}]
    for name, fields in [("chat messages", []), ("by --field", ["--field", "messages=messages", "--field", "item=id"])]:
        if bench.wants(f"agents: import {name}"):
            with bench.lab() as lab:
                tasks = ({"role": "user", "content": f"Task {number}"} for number in range(10_000 * times))
                rows = ({"id": number, "messages": [task, *calls]} for number, task in enumerate(tasks))
                path = written(lab.folder / "agents.jsonl", lines(rows))
                bench.command(f"agents: import {name}", lab, "import", str(path), *fields)


def too_many_rows(bench: Bench, times: int) -> None:
    count = 1_000_000 * times + 1

    def rows(before: str, after: str) -> Iterator[str]:
        return ((before + str(number)).ljust(250 // times - len(after), "x") + after for number in range(count))

    def preview(server: Server, path: Path) -> None:
        source = json.loads(send(server, f"/api/uploads?name={path.name}", path))
        if "1000000 rows" not in server.json("/api/datasets/preview", source)["problem"]:
            raise SystemExit("the upload was not refused for its rows")

    for file, pieces in [
        ("q.csv", chain(["question,A,B,answer\n"], rows("", ",x,y,A\n"))),
        ("q.jsonl", rows('{"question":"', '"}\n')),
        ("q.json", chain(['{"data": ['], rows('{"question":"', '"},'), ["{}]}"])),
    ]:
        if bench.wants(name := f"rows: questions in {file}"):
            with bench.lab() as lab:
                path = written(lab.folder / file, pieces)
                bench.command(name, lab, "datasets", "show", file, refusal="1000000 rows")
                if file == "q.csv":
                    bench.served("rows: that file as an upload", lab, partial(preview, path=path))
                elif file == "q.jsonl":
                    bench.command("rows: that file as an import", lab, "import", file, refusal="1000000 rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("words", nargs="*", help="measure only the cases with one of these in their names")
    parser.add_argument("--times", type=int, default=1)
    options, started = parser.parse_intermixed_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.binary, Path(folder), options.words or [""])
        for measure in [too_many_rows, long_traces, many_traces, agents]:
            measure(bench, options.times)
    print(f"The highest peak is {max(bench.peaks)} MB, after {time.monotonic() - started:.0f} s.")
    raise SystemExit(max(bench.peaks) >= MAX_MB)


if __name__ == "__main__":
    main()
