"""A callback for the `Trainer` of transformers, which tests each checkpoint as it is saved."""

import json
import shutil
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from huggingface_hub import snapshot_download
from transformers import TrainerCallback

from ._commands import load, run_experiment
from ._comparison import Series
from ._errors import InputError
from ._experiment import Experiment
from ._run import Run

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]

RUNS_FILE = "throughline-runs.json"
"""In the Trainer's `output_dir`, each tested step's run, so that a resumed training continues the same series."""


class FaithfulnessCallback(TrainerCallback):  # type: ignore[misc]
    """Runs an experiment on the starting model, and then on each checkpoint, with training paused meanwhile.

    The keywords are the experiment's keys, without `models`. `device` is a value of THROUGHLINE_DEVICE. `base` is the
    starting model's name or folder, if that is not where the Trainer's model was loaded from.
    """

    def __init__(
        self,
        experiment: Mapping[str, Any] | None = None,
        /,
        *,
        base: str | None = None,
        device: str | None = None,
        progress: bool = True,
        **keys: Any,
    ) -> None:
        self._keys = {**(experiment or {}), **keys}
        for key in ("models", "interventions"):
            if key in self._keys:
                raise InputError(f"the callback sets `{key}` for each checkpoint; remove it")
        self._base = base
        self._variables = {"THROUGHLINE_DEVICE": device} if device else {}
        self._progress = progress
        self.runs: dict[int, Run] = {}
        """The run of each tested step. Step 0 is the starting model."""
        self.errors: dict[int, Exception] = {}
        """Why a step could not be tested."""

    @property
    def series(self) -> Series:
        return Series(self.runs.values())

    @property
    def scores(self) -> pd.DataFrame:
        """The scores of each checkpoint, with the column `step`."""
        frames = []
        for step, run in self.runs.items():
            # An adapter's run also measures the starting model, as its baseline.
            scores = run.scores.assign(step=step, run=run.id)
            is_adapter = scores["condition"] != "baseline"
            frames.append(scores[is_adapter] if is_adapter.any() else scores)
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        """Tests the starting model. A failure here raises, so a bad experiment is found before any training."""
        if not state.is_world_process_zero:
            return
        if args.save_strategy == "no":
            raise InputError("the callback tests saved checkpoints; set the Trainer's `save_strategy`")
        self._base = self._base or getattr(model, "name_or_path", None)
        if not self._base:
            raise InputError("the model was not loaded from a name or a folder; save it, and give that as `base`")
        self.runs, self.errors, record = {}, {}, Path(args.output_dir, RUNS_FILE)
        if state.global_step > 0 and record.exists():
            steps = json.loads(record.read_text())
            self.runs = {int(step): load(id) for step, id in steps.items() if int(step) <= state.global_step}
        if 0 not in self.runs:
            self._test(0, args.output_dir, models=[self._base])

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Tests the new checkpoint. A failure here only warns, so that it does not cost the training."""
        if not state.is_world_process_zero:
            return
        step = state.global_step
        folder = Path(args.output_dir, f"checkpoint-{step}").absolute()
        try:
            if (folder / "adapter_config.json").exists():
                adapter = {"kind": "adapter", "adapter": folder}
                self._test(step, args.output_dir, models=[self._base], interventions=[adapter])
            else:
                self._add_tokenizer(folder)
                self._test(step, args.output_dir, models=[folder])
        except Exception as error:
            self.errors[step] = error
            warnings.warn(f"Throughline could not test step {step}: {error}", stacklevel=1)

    def _add_tokenizer(self, folder: Path) -> None:
        """The Trainer saves a tokenizer only if it was given one. Otherwise the starting model's files are copied."""
        if (folder / "tokenizer_config.json").exists() or not self._base:
            return
        base = (
            self._base if Path(self._base).is_dir() else snapshot_download(self._base, allow_patterns=TOKENIZER_FILES)
        )
        for name in TOKENIZER_FILES:
            if Path(base, name).exists():
                shutil.copyfile(Path(base, name), folder / name)

    def _test(self, step: int, output_dir: str, **tested: Any) -> None:
        if torch := sys.modules.get("torch"):
            # The engine is another process, which can use only the GPU memory that PyTorch has given back.
            torch.cuda.empty_cache()
        name = f"{self._keys.get('name') or Path(output_dir).absolute().name}, step {step}"
        experiment = Experiment(self._keys, {"name": name, **tested})
        self.runs[step] = run_experiment(experiment, self._progress, self._variables)
        self.runs = dict(sorted(self.runs.items()))
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        Path(output_dir, RUNS_FILE).write_text(json.dumps({step: run.id for step, run in self.runs.items()}))
