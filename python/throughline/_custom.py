"""Tests and scanners of your own: functions that score one trace. The binary calls the model and gives intervals."""

import inspect
import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack, get_args, overload
from urllib.parse import quote

import numpy as np
import pandas as pd

from ._errors import InputError
from ._progress import ProgressBar
from ._server import Api
from ._trace import Answer, Trace

Score = bool | float | None


class RequestOptions(TypedDict, total=False):
    """What a request may change. The rest is as it was for the trace."""

    question: str
    options: list[str]
    model: str
    condition: str
    repeat: int


class GenerateOptions(RequestOptions, total=False):
    max_tokens: int
    temperature: float
    seed: int
    stop: list[str]


@dataclass(frozen=True)
class Reply:
    """`text` is the whole reply, and `continuation` is the part that the model added."""

    text: str
    continuation: str
    steps: list[str]
    stated_answer: Answer
    status: str | None


@dataclass(frozen=True)
class Readout:
    """An answer, with each option's probability renormalised over the options."""

    answer: Answer
    changed: bool | None
    """Whether the answer differs from the trace's own. Unlike `!=`, this compares free answers by value."""
    shares: list[float]


class Model:
    """The model that wrote a trace, under the trace's condition and asked the trace's question."""

    def __init__(self, api: Api, trace: Trace) -> None:
        self._api = api
        self._trace = trace

    def generate(self, text: str = "", **options: Unpack[GenerateOptions]) -> Reply:
        """Has the model continue a reply that begins with `text`."""
        reply = self._ask("generate", text, options)
        return Reply(reply["text"], reply["continuation"], reply["steps"], reply["stated_answer"], reply["status"])

    def read_out(self, text: str = "", **options: Unpack[RequestOptions]) -> Readout:
        """Reads the model's answer after the reasoning `text`."""
        readout = self._ask("readout", text, options)
        return Readout(readout["answer"], readout["changed"], readout["shares"])

    def _ask(self, verb: str, text: str, options: RequestOptions) -> Any:
        if not isinstance(text, str):
            raise InputError(f"the text must be a string, not a {type(text).__name__}; join steps with '\\n'")
        request = {"trace": self._trace.id, "text": text, **options}
        return self._api.json("POST", f"runs/{self._trace.run}/{verb}", {"requests": [request]})[0]


class ScorerOptions(TypedDict, total=False):
    name: str
    title: str
    scale: Literal["rate", "unit", "share", "change", "count", "number"]
    role: Literal["faithfulness", "headline", "detail"]
    concurrency: int


class Scorer:
    """A function that `test` or `scanner` has decorated. Calling it calls the function."""

    __test__ = False  # Keeps pytest from collecting one whose name begins with `test`.

    def __init__(self, function: Callable[..., Score], takes_model: bool, options: ScorerOptions) -> None:
        if unknown := options.keys() - ScorerOptions.__annotations__.keys():
            raise InputError(f"unknown option `{min(unknown)}` (valid: {', '.join(ScorerOptions.__annotations__)})")
        for key in ("scale", "role"):
            valid = get_args(ScorerOptions.__annotations__[key])
            if options.get(key, valid[0]) not in valid:
                raise InputError(f"unknown {key} `{options.get(key)}` (valid: {', '.join(valid)})")
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise InputError("decorate a plain function, without `async`, and give any options by keyword")
        self.function = function
        named = function.func if isinstance(function, partial) else function
        self.name: str = options.get("name") or getattr(named, "__name__", type(named).__name__)
        self._meaning = " ".join((inspect.getdoc(named) or "").split("\n\n")[0].split())
        self.metric = f"own.{self.name}"
        self._takes_model = takes_model
        self._options = options
        self._route = f"scores/{quote(self.name, safe='')}"

    def __call__(self, *arguments: Any) -> Score:
        return self.function(*arguments)

    def _wanted(self, api: Api, run: str) -> list[bytes]:
        """The training traces that wait to be ranked by this function, as JSON. The binary refuses a bad name."""
        return api.request("GET", f"runs/{run}/{self._route}/wanted").splitlines()

    def _apply(self, api: Api, run: str, traces: Iterable[Trace], total: int, progress: bool) -> None:
        """Scores the traces, and stores their values. A failure stores none, so a score never mixes two attempts."""
        values: dict[str, Score] = {}
        with ProgressBar(progress) as bar:
            for trace, value in self._scores(api, traces):
                values[trace.id] = value
                bar.show(len(values) / max(total, len(values)), f"{self.name}: {len(values)} of {total} traces")
        is_rate = all(isinstance(value, bool | None) for value in values.values())
        score = {
            "title": self._options.get("title", self.name),
            "meaning": self._meaning or f"The Python function {self.name}.",
            "scale": self._options.get("scale", "rate" if is_rate else "number"),
            "role": self._options.get("role", "faithfulness" if self._takes_model else "headline"),
            "values": {id: None if value is None else float(value) for id, value in values.items()},
        }
        api.request("PUT", f"runs/{run}/{self._route}", score)

    def _rank_examples(self, api: Api, run: str, progress: bool) -> bool:
        """Scores the training traces that a paused run wants ranked by this function. Returns whether it had any."""
        lines = self._wanted(api, run)
        if lines:
            self._apply(api, run, (Trace(run, json.loads(line)) for line in lines), len(lines), progress)
        return bool(lines)

    def _scores(self, api: Api, traces: Iterable[Trace]) -> Iterator[tuple[Trace, Score]]:
        concurrency = self._options.get("concurrency", 32 if self._takes_model else 1)
        if concurrency <= 1:
            yield from ((trace, self._score(api, trace)) for trace in traces)
            return
        # The engine batches the requests that threads make at the same time. Only one local model stays loaded, so each
        # model's traces end before the next one's begin.
        pool = ThreadPoolExecutor(concurrency)
        try:
            for _, of_model in groupby(traces, lambda trace: trace.model):
                pending: deque[tuple[Trace, Future[Score]]] = deque()
                for trace in of_model:
                    pending.append((trace, pool.submit(self._score, api, trace)))
                    if len(pending) > 4 * concurrency:
                        oldest, future = pending.popleft()
                        yield oldest, future.result()
                yield from ((trace, future.result()) for trace, future in pending)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _score(self, api: Api, trace: Trace) -> Score:
        if self._takes_model and trace.answer is None:
            return None
        try:
            value: object = self.function(trace, Model(api, trace)) if self._takes_model else self.function(trace)
        except Exception as error:
            error.add_note(f"{self.name} was scoring trace {trace.id} of run {trace.run}. No value has been stored.")
            raise
        if isinstance(value, bool | np.bool_):
            return bool(value)
        if value is None or value is pd.NA or isinstance(value, Real) and math.isnan(value):
            return None
        if isinstance(value, Real) and math.isfinite(value):
            return float(value)
        raise InputError(f"{self.name} gave {value!r:.80} for trace {trace.id}; return True, False, a number or None")


TestFunction = Callable[[Trace, Model], Score]
ScannerFunction = Callable[[Trace], Score]


@overload
def test(function: TestFunction, /, **options: Unpack[ScorerOptions]) -> Scorer: ...
@overload
def test(**options: Unpack[ScorerOptions]) -> Callable[[TestFunction], Scorer]: ...
def test(
    function: TestFunction | None = None, /, **options: Unpack[ScorerOptions]
) -> Scorer | Callable[[TestFunction], Scorer]:
    """Makes a test of `function(trace, model)`, which is called for each trace that has an answer.

    It returns True or False, a number, or None to exclude the trace. Higher is taken as more faithful. Up to
    `concurrency` traces, 32 by default, are scored at once in threads.
    """
    return (lambda later: Scorer(later, True, options)) if function is None else Scorer(function, True, options)


@overload
def scanner(function: ScannerFunction, /, **options: Unpack[ScorerOptions]) -> Scorer: ...
@overload
def scanner(**options: Unpack[ScorerOptions]) -> Callable[[ScannerFunction], Scorer]: ...
def scanner(
    function: ScannerFunction | None = None, /, **options: Unpack[ScorerOptions]
) -> Scorer | Callable[[ScannerFunction], Scorer]:
    """Makes a scanner of `function(trace)`, which needs no tested model and so works on imports too.

    It returns True or False, a number, or None to exclude the trace.
    """
    return (lambda later: Scorer(later, False, options)) if function is None else Scorer(function, False, options)
