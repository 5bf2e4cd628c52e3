"""Interrupts and crashes, in a Python process of the test's own."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable

import psutil
import pytest
from conftest import TINY

import throughline

LONG = {**TINY, "items": 400}


def wait_until(is_true: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_long_run(before: str = "") -> subprocess.Popen:
    """Returns once the run has stored a trace."""
    throughline.runs()
    # A shell ignores Ctrl-C in a background job, and Python would inherit that.
    code = "import os, signal, time, throughline\nsignal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{code}\n{before}\nthroughline.run({LONG!r})"]
    python = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: python.poll() is not None or throughline.runs().done.any())
    assert python.poll() is None, python.stderr.read()
    return python


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_ctrl_c_loses_nothing(monkeypatch):
    python = start_long_run()
    python.send_signal(signal.SIGINT)
    errors = python.communicate()[1]
    assert "KeyboardInterrupt\nAll finished work is kept" in errors and "% |" in errors
    stopped = throughline.runs().iloc[0]
    assert stopped.status == "interrupted" and 0 < stopped.done < stopped.total
    resumed = throughline.run(LONG)
    scores, traces = resumed.scores, resumed.traces
    monkeypatch.setenv("THROUGHLINE_HOME", "undisturbed")
    whole = throughline.run(LONG)
    assert scores.equals(whole.scores) and traces.text.equals(whole.traces.text)
    assert resumed.report["work"]["tokens_generated"] < whole.report["work"]["tokens_generated"]


def test_a_killed_python_leaves_no_process_even_if_a_fork_of_it_lives_on():
    python = start_long_run("dashboard = throughline.Dashboard()\nif os.fork() == 0: time.sleep(100); os._exit(0)")
    children = psutil.Process(python.pid).children(recursive=True)
    ours = [child for child in children if child.name() == "throughline"]
    try:
        assert len(ours) >= 3, "the run, the dashboard and its worker"
        python.kill()
        wait_until(lambda: not any(map(is_alive, ours)))
        assert any(map(is_alive, children))
        assert throughline.runs().status.tolist() == ["interrupted"]
    finally:
        for child in filter(is_alive, children):
            child.kill()
        python.communicate()


def test_a_killed_binary_is_an_error_that_says_how_to_go_on():
    python = start_long_run()
    psutil.Process(python.pid).children()[0].kill()
    assert "ThroughlineError: throughline ended with signal 9" in python.communicate()[1]


def test_a_finished_call_leaves_no_process(controls):
    controls.score(throughline.test(lambda trace, model: model.read_out().changed, name="no-reasoning"))
    with pytest.raises(ZeroDivisionError) as kept:
        controls.score(throughline.scanner(lambda trace: 1 / 0, name="broken"))
    assert kept.traceback and not psutil.Process().children()
