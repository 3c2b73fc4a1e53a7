"""Running one of NeMo Automodel's own recipes, with live metrics and its silent exits made loud."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from workshop.tasks.automodel import (
    cleanup,
    imports,
    live_metrics,
    lora,
    megatron_fsdp,
    precision,
    startup,
    whole_steps,
)
from workshop.tasks.automodel.trainer import load_config
from workshop.tasks.common import devices
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.harness import Task
from workshop.tasks.debugging.guards import Watchdog, require_finite
from workshop.tasks.train import silent_failures


def model_config(recipe: dict[str, Any]) -> Any:
    """The model's settings, as in a config.json."""
    if folder := recipe["model"].get("pretrained_model_name_or_path"):
        return json.loads((Path(folder) / "config.json").read_text())
    return recipe["model"]["config"]


class Training:
    def __init__(
        self,
        task: Task,
        recipe: Path,
        *,
        labels: dict[str, str] | None = None,
        step_ended: Callable[[], None] = lambda: None,
    ) -> None:
        """`labels` go into each row of metrics."""
        self.task, self._labels, self._step_ended = task, labels or {}, step_ended
        self.device = devices.claim(task)
        startup.prepare(self.device)
        imports.import_recipe()
        self.config = load_config(recipe)
        self.watchdog = Watchdog(minutes=self.config.get("dist_env.timeout_minutes", 30))
        self.losses: list[float] = []
        self.grad_norms: list[float] = []
        self.held_out_losses: list[float] = []
        self.tokens = 0
        self.peak_gib = 0.0
        self._restore_torch_settings = cleanup.remember_torch_settings()

    @property
    def model(self) -> Any:
        return self.recipe.model_parts[0]

    @property
    def settings(self) -> dict[str, Any]:
        """The recipe as plain values."""
        return dict(self.config.to_yaml_dict(use_orig_values=True))

    @property
    def matmul_dtype(self) -> torch.dtype:
        return precision.matmul_dtype(self.config)

    def set_up(self, before: Callable[[Any], None] = lambda recipe: None) -> None:
        """`before` gets Automodel's recipe object before that has built anything."""
        if self.config.get("fp8.enabled", False):
            devices.require_fp8(self.device)
        self.recipe = recipe = startup.make_recipe(self.config)
        before(recipe)
        with self.watchdog, megatron_fsdp.starting_at_step_zero():
            recipe.setup()
            devices.confirm_world(self.task)
        self.steps = recipe.step_scheduler
        if self.config.get("dataloader.drop_last", False):
            whole_steps.drop_short_step(self.steps)
        silent_failures.require_steps_left(self.steps)
        silent_failures.require_sound_layers(recipe, self.config)
        precision.follow_recipe(recipe, self.config, self.device)
        if self.config.get("fused_blocks", False):
            self.fuse_blocks()
        # A loss or an optimizer that needs more than Automodel gives it has a `connect` method.
        for part in (recipe.loss_fn, recipe.optimizer[0]):
            if hasattr(part, "connect"):
                part.connect(recipe)
        lora.share_layer_class(self.model)
        self.trained_parameters = sum(w.numel() for w in self.model.parameters() if w.requires_grad)
        live_metrics.hide_progress_bar(recipe)
        live_metrics.after_step(recipe, self._note_step)
        live_metrics.after_validation(recipe, lambda s: self._note_validation(s, s.step + 1))

    def fuse_blocks(self) -> None:
        raise TaskError(
            "`fused_blocks` is for the jobs that measure speed, and this job lacks its kernels.",
            "remove it from the recipe, and set `distributed.enable_compile`.",
        )

    def _note_step(self, sample: Any) -> None:
        metrics, step = sample.metrics, sample.step + 1
        self.tokens += int(metrics["num_tokens_per_step"])
        self.peak_gib = max(self.peak_gib, float(metrics["mem"]))
        self.losses.append(loss := float(metrics["loss"]))
        self.grad_norms.append(float(metrics["grad_norm"]))
        self.task.metric(
            **self._labels,
            step=step,
            tokens=self.tokens,
            loss=loss,
            lr=float(metrics["lr"]),
            grad_norm=self.grad_norms[-1],
            tokens_per_s=float(metrics["tps"]),
        )
        require_finite(step, loss=loss, grad_norm=self.grad_norms[-1])
        self.watchdog.progress()
        self._step_ended()

    def _note_validation(self, sample: Any, step: int) -> None:
        self.held_out_losses.append(float(sample.metrics["val_loss"]))
        self.task.metric(step=step, tokens=self.tokens, held_out_loss=self.held_out_losses[-1])

    def train(self) -> None:
        before = torch.are_deterministic_algorithms_enabled()
        torch.use_deterministic_algorithms(before or self.config.get("deterministic", False))
        with self.watchdog:
            self.recipe.run_train_validation_loop()
            devices.clock(self.device)  # The last update may still be running in the background.
        torch.use_deterministic_algorithms(before)
        silent_failures.require_all_steps(self.steps)

    def release(self) -> None:
        """Free the device for other work in this process."""
        cleanup.free_device(self.recipe)
        self._restore_torch_settings()

    def finish(self) -> None:
        """Free the device, and let the ranks part: the export needs only the main one."""
        self.release()
        dist.barrier()
        dist.destroy_process_group()

    def consolidated(self) -> Path:
        return silent_failures.last_weights(self.config, self.steps)
