"""Times a wheel as a notebook meets it: from `pip install` to a first finding, and loading a large run's frames.

The packages and the model are downloaded before the clock starts. The store is empty, so no model call is cached.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from pages import stored_run, trace

from product import REAL_MODEL, ROOT, Lab
from scale import experiment

LOAD = """
import sys, time, throughline
started = time.perf_counter()
frame = getattr(throughline.load(sys.argv[1]), sys.argv[2])
print(f"{sys.argv[2]}: {len(frame):,} rows of {frame.shape[1]} columns in {time.perf_counter() - started:.1f} s")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="keeps the large runs for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variables = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "THROUGHLINE_BINARY")}

        def python(*arguments: str | Path, home: Path = folder / "first") -> None:
            command = [folder / "venv/bin/python", *arguments]
            subprocess.run(command, cwd=folder, env={**variables, "THROUGHLINE_HOME": str(home)}, check=True)

        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        python("-m", "pip", "download", "--quiet", "--dest=wheels", options.wheel.resolve())
        started = time.perf_counter()
        python("-m", "pip", "install", "--quiet", "--no-index", "--find-links=wheels", "throughline")
        installing = time.perf_counter() - started

        binary = folder / "venv/bin/throughline"
        Lab(binary, folder / "download").run(f'models = ["{REAL_MODEL}"]\ndatasets = ["builtin:sums"]\nitems = 1')
        cells = json.loads((ROOT / "examples/quickstart.ipynb").read_text())["cells"]
        first_cell = "".join(next(cell["source"] for cell in cells if cell["cell_type"] == "code"))
        started = time.perf_counter()
        python("-c", f"{first_cell}\nprint(run.findings[0].headline)")
        print(f"pip install: {installing:.0f} s; the notebook's first cell: {time.perf_counter() - started:.0f} s")

        lab = Lab(binary, options.folder or folder / "large")
        runs = {
            "imported": stored_run(lab, "many.jsonl", (trace(item, 5, 12) for item in range(options.traces))),
            "of a control, with hints": lab.run(experiment(options.traces, 0))["run"],
        }
        for kind, run in runs.items():
            print(f"A run {kind}:", flush=True)
            for frame in ("traces", "traces", "traces", "hints", "readouts"):
                python("-c", LOAD, run, frame, home=lab.home)


if __name__ == "__main__":
    main()
