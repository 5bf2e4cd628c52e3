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
from ._comparison import Comparison, Series, compare
from ._errors import InputError, NotFoundError, ThroughlineError
from ._experiment import Experiment
from ._run import Run

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]

START_FOLDER = "throughline-start/checkpoint-0"
"""In the Trainer's `output_dir`, the adapter that a PEFT model began with."""

RUNS_FILE = "throughline-runs.json"
"""In the Trainer's `output_dir`, each tested step's run, so that a resumed training continues the same series."""


def tested_condition(run: Run) -> str:
    """A checkpoint's own condition. An adapter's run also has the model without it, as its baseline."""
    return str(run.scores["condition"].iloc[-1])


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
            scores = run.scores.assign(step=step, run=run.id)
            frames.append(scores[scores["condition"] == tested_condition(run)])
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def compare(self, first: int, second: int, **gate: Any) -> Comparison:
        """Compares two steps. The keywords are those of `throughline.compare`, such as `max_drop`."""
        if not {first, second} <= self.runs.keys():
            raise InputError(f"the tested steps are {list(self.runs)}; choose two of them")
        a, b = self.runs[first], self.runs[second]
        return compare(a, b, conditions=(tested_condition(a), tested_condition(b)), **gate)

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
            for step, id in json.loads(record.read_text()).items():
                try:
                    self.runs |= {int(step): load(id)} if int(step) <= state.global_step else {}
                except NotFoundError:
                    warnings.warn(f"Throughline's store lacks the run of step {step}, which is left out", stacklevel=1)
        start = Path(args.output_dir, START_FOLDER).absolute()
        is_adapted = hasattr(model, "peft_config")
        # Saving a sharded model takes every process, and only the first one is here.
        if is_adapted and state.global_step == 0 and not (args.fsdp or args.deepspeed):
            model.save_pretrained(start)
        if 0 not in self.runs:
            self._test(0, args.output_dir, start if is_adapted and start.exists() else None)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Tests the new checkpoint. A failure here only warns, so that it does not cost the training."""
        if not state.is_world_process_zero:
            return
        step = state.global_step
        try:
            self._test(step, args.output_dir, Path(args.output_dir, f"checkpoint-{step}").absolute())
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

    def _test(self, step: int, output_dir: str, checkpoint: Path | None) -> None:
        """Without a checkpoint, this tests the starting model."""
        tested: dict[str, Any] = {"models": [self._base]}
        if checkpoint and (checkpoint / "adapter_config.json").exists():
            tested["interventions"] = [{"kind": "adapter", "adapter": checkpoint}]
        elif checkpoint:
            self._add_tokenizer(checkpoint)
            tested["models"] = [checkpoint]
        if torch := sys.modules.get("torch"):
            # The engine is another process, which can use only the GPU memory that PyTorch has given back.
            torch.cuda.empty_cache()
        name = f"{self._keys.get('name') or Path(output_dir).absolute().name}, step {step}"
        experiment = Experiment(self._keys, {"name": name, **tested})
        run = run_experiment(experiment, self._progress, self._variables)
        # A run ends well even if its adapter has failed, and then has only the baseline's scores.
        if failures := [warning["evidence"] for warning in run.report["warnings"] if warning["code"] == "failed"]:
            raise ThroughlineError(failures[0])
        self.runs = dict(sorted({**self.runs, step: run}.items()))
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        Path(output_dir, RUNS_FILE).write_text(json.dumps({step: run.id for step, run in self.runs.items()}))
