"""Each test gets a store and a working folder of its own, and runs the debug build unless THROUGHLINE_BINARY is set."""

import os
from pathlib import Path

import pytest

import throughline

# The libraries of Hugging Face read this when they are imported.
os.environ["HF_HUB_OFFLINE"] = "1"

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "crates/engine/tests/fixtures"
CONTROLS = {"models": ["control:faithful", "control:post-hoc"], "datasets": ["builtin:sums"], "items": 12}

# Random weights never finish a reply, and give the options almost no probability, so their answers are forced.
FORCED = {"max_tokens": 24, "unfinished": "force-answer", "min_option_mass": 0}
TINY = {"models": [str(FIXTURES / "bf16")], "datasets": ["builtin:sums"], "generation": FORCED}


@pytest.fixture(autouse=True)
def lab(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("THROUGHLINE_BINARY", os.environ.get("THROUGHLINE_BINARY", f"{ROOT}/target/debug/throughline"))
    monkeypatch.setenv("THROUGHLINE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("THROUGHLINE_DEVICE", "cpu")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.delenv("THROUGHLINE_DATABASE_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def controls() -> throughline.Run:
    return throughline.run(CONTROLS, tests=["early-answering", "hints"])
