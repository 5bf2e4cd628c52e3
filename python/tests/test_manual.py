"""Runs the manual's Python and the example notebook, with a control in place of the real model."""

import re

import nbclient
import nbformat
import pytest
from conftest import FIXTURES, ROOT

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize("page", ["README.md", "docs/guides/use-a-notebook.md", "docs/reference/python.md"])
def test_the_manuals_python_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    # test_trainer.py covers the callback, whose example needs the reader's own Trainer.
    code = "\n".join(block for block in blocks if "Trainer(" not in block)
    code = code.replace(REAL_MODEL, "control:faithful").replace("Qwen/Qwen3-8B", str(FIXTURES / "bf16"))
    names: dict = {}
    exec(code, names)
    assert names["run"].status == "done" and names["run"].findings


def test_the_example_notebook_runs():
    text = (ROOT / "examples/quickstart.ipynb").read_text().replace(REAL_MODEL, "control:faithful")
    notebook = nbclient.execute(nbformat.reads(text, 4), timeout=120)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    results = [cell.outputs[-1].data for cell in cells]
    assert "<iframe" in results[0]["text/html"] and any("image/svg+xml" in result for result in results)
