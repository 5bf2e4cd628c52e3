"""Writes an experiment that was given as Python values to TOML. The binary validates it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
import tomli_w

from . import _process
from ._custom import Scorer
from ._errors import InputError
from ._frames import json_lines, to_plain

Source = str | os.PathLike[str] | Mapping[str, Any] | None


class Experiment:
    """An experiment's file, its TOML or its keys, and the Python functions that it names."""

    def __init__(self, source: Source, keys: Mapping[str, Any]) -> None:
        self.tests: list[Scorer] = []
        self.rankers: list[Scorer] = []
        self._path: str | None = None
        if source is None or isinstance(source, Mapping):
            self._toml = self._to_toml({**(source or {}), **keys})
        elif keys:
            raise InputError(f"`{next(iter(keys))}` cannot be added to TOML; put it there, or give a dictionary")
        elif isinstance(source, str) and "\n" in source:
            self._toml = source
        else:
            self._path = os.path.expanduser(source)

    @contextmanager
    def command(self, *options: str) -> Iterator[list[str]]:
        """The arguments that run the experiment and print JSON."""
        if self._path is not None:
            yield ["run", "--json", *options, "--", self._path]
        else:
            with _process.temporary_file("experiment.toml", [self._toml]) as path:
                yield ["notebook", "run", *options, path]

    def _to_toml(self, keys: dict[str, Any]) -> str:
        for name in ("models", "datasets", "tests", "interventions"):
            if isinstance(keys.get(name), str | os.PathLike | Mapping | pd.DataFrame | Scorer):
                keys[name] = [keys[name]]
        if isinstance(tests := keys.get("tests"), list | tuple):
            self.tests = [test for test in tests if isinstance(test, Scorer)]
            keys["tests"] = [test for test in tests if not isinstance(test, Scorer)]
        if isinstance(datasets := keys.get("datasets"), list | tuple):
            names = ["questions"] if len(datasets) == 1 else [f"questions-{n + 1}" for n in range(len(datasets))]
            keys["datasets"] = [
                {"path": each, "name": name} if isinstance(each, pd.DataFrame) else each
                for each, name in zip(datasets, names, strict=True)
            ]
        return tomli_w.dumps(self._convert(keys, ""))

    def _convert(self, value: Any, key: str) -> Any:
        if isinstance(value, Scorer):
            self.rankers.append(value)
            return value.metric
        if isinstance(value, pd.DataFrame):
            # An upload is stored under a hash of its contents, so the same frame resumes the same run.
            with _process.temporary_file("questions.jsonl", json_lines(value, "questions.jsonl")) as path:
                return _process.read_json("notebook", "upload", path)["path"]
        if isinstance(value, Mapping):
            return {str(name): self._convert(inner, name) for name, inner in value.items() if inner is not None}
        if isinstance(value, list | tuple):
            return [self._convert(inner, key) for inner in value]
        if (plain := to_plain(value, f"`{key}`")) is None:
            raise InputError(f"`{key}` has a missing value; remove it")
        return plain
