"""Runs the built binary with a separate home folder. The other scripts use this to drive it."""

import json
import os
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TINY_MODEL = ROOT / "crates/engine/tests/fixtures/bf16"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Forces an answer, since random weights never finish a reply and give the options almost no probability.
FORCED = "generation.unfinished = 'force-answer'\ngeneration.min_option_mass = 0\n"


def create_database(postgres: str, name: str) -> str:
    """Creates a database and returns its URL. `postgres` is the THROUGHLINE_TEST_POSTGRES of scripts/with-postgres."""
    subprocess.run(["psql", "-qc", f"CREATE DATABASE {name}", postgres.replace("DATABASE", "postgres")], check=True)
    return postgres.replace("DATABASE", name)


@dataclass
class Server:
    address: str
    pid: int

    def text(self, path: str, body: object = None, method: str | None = None) -> str:
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        request = urllib.request.Request(self.address + path, data, {"content-type": "application/json"}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return str(response.read().decode())

    def json(self, path: str, body: object = None, method: str | None = None) -> Any:
        return json.loads(self.text(path, body, method))


@dataclass
class Lab:
    """A working folder, whose store is in `home` unless the variables say otherwise."""

    binary: Path
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.binary = self.binary.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"

    def start(self, *arguments: str, **options: Any) -> "subprocess.Popen[str]":
        inherited = {name: value for name, value in os.environ.items() if name != "THROUGHLINE_DATABASE_URL"}
        variables = {**inherited, "THROUGHLINE_HOME": str(self.home), **self.variables}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen([self.binary, *arguments], cwd=self.folder, env=variables, text=True, **options)

    def output(self, *arguments: str) -> str:
        process = self.start(*arguments)
        output, errors = process.communicate()
        if process.returncode != 0:
            raise SystemExit(f"`throughline {' '.join(arguments)}` ended with {process.returncode}:\n{errors}")
        return output

    def json(self, *arguments: str) -> Any:
        return json.loads(self.output(*arguments, "--json"))

    def run(self, experiment: str) -> Any:
        (self.folder / "e.toml").write_text(experiment)
        return self.json("run", "e.toml")

    @contextmanager
    def serving(self, *arguments: str) -> Iterator[Server]:
        with self.start(*arguments, "--listen", "127.0.0.1:0", stderr=subprocess.DEVNULL) as process:
            try:
                yield Server(next(iter(process.stdout or [])).split()[-1], process.pid)
            finally:
                process.kill()
