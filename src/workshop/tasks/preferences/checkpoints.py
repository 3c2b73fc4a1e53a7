"""What happens after each step: check the loss, log it, and save or stop when it is time."""

import hashlib
import json
import os
import shutil
import signal
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import TrainerCallback

from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.stopping import Reasons, reasons_to_save
from workshop.tasks.debugging.guards import require_finite
from workshop.tasks.preferences.trl_recipe import Recipe

Log = Callable[[dict[str, float]], None]
# Written last. The Trainer would resume from a folder that it had only begun to write.
WHOLE = "whole.json"
REWARD = "the reward's code"
_MAY_CHANGE = (
    "micro_batch", "save_minutes", "checkpoints", "data.scored", "trl.gradient_checkpointing",
    "trl.report_to", "dist_env.timeout_minutes", "reward_was_mended",
)  # fmt: skip
_PRINTED = ("loss", "rewards/accuracies", "reward", "kl", "completions/mean_length")


def _what_is_learnt(recipe: Recipe, sources: Mapping[str, Path]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in recipe.items():
        is_section = isinstance(value, dict)
        found |= {f"{name}.{k}": v for k, v in value.items()} if is_section else {name: value}
    for name, path in sources.items():
        with path.open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return {name: value for name, value in found.items() if name not in _MAY_CHANGE}


class Checkpoints(TrainerCallback):
    """`sources` are the files that decide what is learnt, beside the recipe."""

    def __init__(
        self,
        recipe: Recipe,
        sources: Mapping[str, Path],
        out: Path,
        folder: Path,
        log: Log,
        progress: Callable[[], None],
    ) -> None:
        self.out, self.folder, self.log, self.progress = out, folder, log, progress
        self.run, self.save_seconds = _what_is_learnt(recipe, sources), 60 * recipe["save_minutes"]
        self.may_differ = {REWARD} if recipe.get("reward_was_mended") else set()
        self.rows: list[dict[str, float]] = []
        self.is_main, self.saved_at = dist.get_rank() == 0, time.monotonic()
        self.got_signal, self.reasons = False, Reasons()
        self.newest: str | None = None
        whole = [path.parent for path in folder.glob(f"checkpoint-*/{WHOLE}")]
        if whole:
            self._resume(max(whole, key=lambda path: int(path.name.rpartition("-")[2])))

    @property
    def step(self) -> int:
        return len(self.rows)

    def _resume(self, checkpoint: Path) -> None:
        saved = json.loads((checkpoint / WHOLE).read_text())
        names = sorted((saved["run"].keys() | self.run.keys()) - self.may_differ)
        if changed := [name for name in names if saved["run"].get(name) != self.run.get(name)]:
            raise TaskError(
                f"the checkpoints are of another run, which differs in: {', '.join(changed)}.",
                "undo that change to go on, or start afresh in another folder.",
            )
        self.rows, self.newest = saved["rows"], str(checkpoint)
        if self.is_main:
            print(f"{self.step} steps are done.")
            for row in self.rows:
                self.log(row)

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.handler = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "got_signal", True))

    def on_train_end(self, *_: Any, **__: Any) -> None:
        signal.signal(signal.SIGTERM, self.handler)

    def on_step_begin(self, args: Any, *_: Any, **__: Any) -> None:
        """What a step samples follows from its number, so a resumed run samples the same."""
        torch.manual_seed((args.seed << 24) + self.step * args.world_size + args.process_index)

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """The Trainer calls this after a step, and before it saves that step."""
        logs, step = given["logs"], state.global_step
        if "loss" not in logs:  # The totals, at the end.
            return
        require_finite(step, loss=logs["loss"], grad_norm=logs["grad_norm"])
        self.progress()
        self.rows.append(row := {"step": step} | {k: v for k, v in logs.items() if v is not None})
        if self.is_main:
            self.log(row)
            if step % max(1, min(10, state.max_steps // 5)) == 0:
                figures = (f"{name} {row[name]:.4g}" for name in _PRINTED if name in row)
                print(f"step {step} of {state.max_steps}:", ", ".join(figures))

        is_due = time.monotonic() - self.saved_at > self.save_seconds
        self.reasons = reasons_to_save(self.out, is_due, self.got_signal, args.device)
        control.should_training_stop |= self.reasons.to_stop
        control.should_save = self.reasons.is_due or control.should_training_stop

    def on_save(self, *_: Any, **__: Any) -> None:
        """Mark the new checkpoint as whole, and only then delete the others."""
        dist.barrier()
        if self.is_main:
            new = self.folder / f"checkpoint-{self.step}"
            (part := new / "part.json").write_text(json.dumps({"run": self.run, "rows": self.rows}))
            for path in filter(Path.is_file, new.rglob("*")):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            part.replace(new / WHOLE)
            for old in set(self.folder.glob("checkpoint-*")) - {new}:
                shutil.rmtree(old)
        dist.barrier()
        self.saved_at = time.monotonic()
        self.progress()

    def exit_if_stopped(self) -> None:
        if self.reasons.to_stop:
            dist.destroy_process_group()
            self.reasons.exit(self.out, str(self.step))
