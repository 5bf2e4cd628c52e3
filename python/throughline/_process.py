"""Runs the binary as a child process that cannot outlive this one.

Each command is started as `throughline attached COMMAND`. It reports progress and errors as lines of JSON, and it stops
when its standard input closes, which the operating system ensures however this process ends.
"""

import json
import os
import subprocess
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import IO, Any

from ._errors import DatabaseError, InputError, NotFoundError, PausedError, ThroughlineError
from ._progress import ProgressBar

ERRORS: dict[str, type[ThroughlineError]] = {
    "input": InputError,
    "not-found": NotFoundError,
    "paused": PausedError,
    "outage": DatabaseError,
}
BAD_INPUT_STATUS = 2

# The binary exits by itself within 5 seconds of losing its standard input, unless it is frozen.
SECONDS_TO_STOP = 10

_children: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def _close_inherited_pipes() -> None:
    """A forked worker, such as a DataLoader's, must not keep the children alive after this process has died."""
    for child in _children:
        if child.stdin:
            child.stdin.close()


os.register_at_fork(after_in_child=_close_inherited_pipes)


def find_binary() -> str:
    if chosen := os.environ.get("THROUGHLINE_BINARY"):
        return chosen
    for distribution in metadata.distributions(name="throughline"):
        for file in distribution.files or []:
            if file.name == "throughline":
                return str(file.locate())
    raise ThroughlineError("the throughline binary is missing; install the wheel again, or set THROUGHLINE_BINARY")


def start(
    arguments: Sequence[str],
    stdout: int | IO[bytes],
    stderr: int | IO[bytes],
    variables: Mapping[str, str] | None = None,
) -> "subprocess.Popen[bytes]":
    command, environment = [find_binary(), "attached", *arguments], {**os.environ, **(variables or {})}
    try:
        # In a session of its own, the child gets no Ctrl-C, and so stops only when it is told to.
        child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
        )
    except OSError as error:
        raise ThroughlineError(f"cannot start {command[0]}: {error.strerror}") from None
    _children.add(child)
    return child


def stop(child: "subprocess.Popen[bytes]") -> None:
    """Stops a child as Ctrl-C would, which keeps all of its finished work."""
    for pipe in (child.stdin, child.stdout):
        if pipe:
            pipe.close()
    try:
        child.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def events(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Parses a child's standard error. Any other text, such as a message about its arguments, is a `text` event."""
    for line in lines:
        yield json.loads(line) if line.startswith(b'{"event"') else {"event": "text", "text": line.decode()}


@dataclass
class Outcome:
    """What a command has reported so far."""

    notes: list[str] = field(default_factory=list)
    run: str | None = None
    error: dict[str, Any] | None = None
    other_text: str = ""

    def add(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "note":
                self.notes.append(event["text"])
            case "run":
                self.run = event["id"]
            case "error":
                self.error = event
            case "text":
                self.other_text += event["text"]

    def exception(self, status: int) -> ThroughlineError:
        if self.error:
            exception = ERRORS.get(self.error["kind"], ThroughlineError)(self.error["text"])
            if isinstance(exception, InputError):
                exception.key = self.error["key"]
        elif status == BAD_INPUT_STATUS:
            exception = InputError(self.other_text.split("\n\n")[0].removeprefix("error: "))
        else:
            cause = f"signal {-status}, perhaps for lack of memory" if status < 0 else f"status {status}"
            advice = "All finished work is kept; repeat the call to resume."
            exception = ThroughlineError(f"throughline ended with {cause}. {advice}\n{self.other_text}".strip())
        exception.run = self.run
        return exception


@contextmanager
def output(
    *arguments: str,
    progress: bool = False,
    variables: Mapping[str, str] | None = None,
    statuses: Sequence[int] = (0,),
) -> Iterator[tuple[IO[bytes], list[str]]]:
    """Runs a command to its end, and yields its standard output with its notes. Any other exit status raises."""
    outcome = Outcome()
    with tempfile.TemporaryFile() as file:
        child = start(arguments, file, subprocess.PIPE, variables)
        assert child.stderr
        with child.stderr, ProgressBar(progress) as bar:
            try:
                for event in events(child.stderr):
                    outcome.add(event)
                    if event["event"] == "progress":
                        bar.show(event["share"], event["text"])
                child.wait()
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("All finished work is kept. Repeat the call to resume.")
                raise
            finally:
                stop(child)
        if child.returncode not in statuses:
            raise outcome.exception(child.returncode)
        file.seek(0)
        yield file, outcome.notes


def read_bytes(*arguments: str) -> bytes:
    with output(*arguments) as (file, _):
        return file.read()


def read_json(*arguments: str) -> Any:
    return json.loads(read_bytes(*arguments))


def stream_json(*arguments: str) -> Generator[Any, None, None]:
    """Yields each line of a command's output as it is written, so that a large run is never in memory at once."""
    with tempfile.TemporaryFile() as errors:
        child = start(arguments, subprocess.PIPE, errors)
        assert child.stdout
        try:
            # A command that fails leaves its last line unfinished.
            yield from (json.loads(line) for line in child.stdout if line.endswith(b"\n"))
            child.wait()
        finally:
            stop(child)
        if child.returncode != 0:
            outcome = Outcome()
            errors.seek(0)
            for event in events(errors):
                outcome.add(event)
            raise outcome.exception(child.returncode)


@contextmanager
def temporary_file(name: str, lines: Iterable[str]) -> Iterator[str]:
    """Writes a file for the binary to read, and yields its path. Errors name the file without its folder."""
    with tempfile.TemporaryDirectory(prefix="throughline-") as folder:
        with Path(folder, name).open("w", encoding="utf-8") as file:
            file.writelines(lines)
        try:
            yield file.name
        except ThroughlineError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise


def options(**values: object) -> list[str]:
    """Writes keyword arguments as `--name=value`, which no value can make into another option. A list repeats it."""
    words = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            if each is not None and each is not False:
                words.append(flag if each is True else f"{flag}={each}")
    return words
