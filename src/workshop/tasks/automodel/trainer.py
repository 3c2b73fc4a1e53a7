"""Automodel's training recipe, a step at a time.

Its own loop takes no callback, saves by steps and not by the clock, never scores the model that it
starts from, and loses its place in the data on another number of GPUs. So the loop is ours, and
Automodel does all that is inside it: sharding, the step, validation, checkpoints and trackers.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from workshop.tasks.automodel import cpu, fused_steps, idle_time, lora, precision


def load_config(path: Path | str, *changes: str) -> Any:
    """`changes` are as for the `automodel` command: `--optimizer.lr=0.001`."""
    from nemo_automodel.components.config._arg_parser import parse_args_and_load_config

    return parse_args_and_load_config(str(path), argv=list(changes))


class Trainer:
    def __init__(self, config: Any, progress: Any) -> None:
        """`progress` goes into each checkpoint, through its `state_dict`."""
        from nemo_automodel.components.checkpoint import lifecycle
        from nemo_automodel.recipes.llm.train_ft import TrainFinetuneRecipeForNextTokenPrediction

        # A save begins by renaming a folder that holds only a marker. A bucket has to copy it.
        lifecycle.os = SimpleNamespace(**vars(os) | {"rename": shutil.move})
        self.device = torch.device("cpu" if config.get("dist_env.backend") == "gloo" else "cuda")
        cpu.adapt_automodel(self.device)
        # Automodel wants the decay as a count, which a recipe that gives `num_epochs` cannot know.
        if 0 < (share := config.get("lr_scheduler.wsd_decay_steps", None) or 0) < 1:
            count = max(1, round(share * config.get("step_scheduler.max_steps")))
            config.set_by_dotted("lr_scheduler.wsd_decay_steps", count)
        self.recipe = recipe = TrainFinetuneRecipeForNextTokenPrediction(config)
        self._load, recipe.load_checkpoint = recipe.load_checkpoint, lambda _: None
        recipe.setup()
        recipe.untrack_state("dataloader", "rng")  # They have a file for each rank.
        self._seed, self._pauses = config.get("seed", 0), idle_time.ShortPauses()
        recipe.progress, recipe.mfu_calculator = progress, None
        self.model, self.folder = (
            recipe.model_parts[0],
            Path(config.get("checkpoint.checkpoint_dir")),
        )
        self.rank, self.ranks = recipe._get_dp_rank(), recipe._get_dp_group_size()
        self.is_data_parallel = self.ranks == dist.get_world_size()  # and no layer is split
        precision.follow_recipe(recipe, config, self.device)
        lora.share_layer_class(self.model)
        if not self.model.get_input_embeddings().weight.requires_grad:
            self.model.enable_input_require_grads()  # Or the first block is compiled separately.
        # Under HSDP, each replica has drawn other random weights.
        if config.get("distributed.dp_replicate_size", 1) not in (1, None):
            group = recipe.device_mesh["dp_replicate"].get_group()
            for weight in self.model.parameters():
                dist.broadcast(weight.detach().to_local(), group=group, group_src=0)
        self._settle_loss()
        self.model.train()

    @torch.no_grad()
    def _settle_loss(self) -> None:
        """A fused loss needs logits that are a plain product, of a layer that is not split."""
        from nemo_automodel.components.loss.masked_ce import MaskedCrossEntropy

        head, made = self.model.get_output_embeddings(), []
        with head.register_forward_hook(lambda *call: made.append(call[2].clone())):
            logits = self.model(input_ids=torch.arange(4, device=self.device)[None]).logits
        self.compute_dtype = str(made[0].dtype).removeprefix("torch.")
        is_plain = self.is_data_parallel and head.bias is None
        if hasattr(self.recipe.loss_fn, "materialize_lm_weight"):
            if is_plain and torch.equal(logits.float(), made[0].float()):
                fused_steps.hand_over_last_state_only(self.model)
            else:
                self.recipe.loss_fn = MaskedCrossEntropy()

    def resume(self) -> int:
        """Load the newest whole checkpoint, and return the number of steps that it has made."""
        from nemo_automodel.components.checkpoint.utils import find_latest_checkpoint

        for folder in self.folder.glob("*step_*"):  # A copy that was cut short has left no marker.
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if it is empty
        if newest := find_latest_checkpoint(self.folder):
            self._load(str(Path(newest).absolute()))
        return int(self.recipe.step_scheduler.step)

    def step(
        self, step: int, micro_batches: list[Any], meanwhile: Callable[[], object] = lambda: None
    ) -> dict[str, float]:
        """Forward and backward for each, then clip and update. Steps count from 1."""
        torch.manual_seed((self._seed << 16) + step * self.ranks + self.rank)  # for dropout
        self.recipe.step_scheduler.step, self.recipe.timestamp = step - 1, time.perf_counter()
        with self._pauses.step(meanwhile):
            sample = self.recipe._run_train_optim_step(micro_batches, self.recipe.max_grad_norm)
        self.recipe.log_train_metrics(sample)
        return {name: float(value) for name, value in sample.metrics.items() if value is not None}

    def validate(self, micro_batches: list[Any]) -> float:
        with torch.compiler.set_stance("force_eager"):  # Too little work to be worth compiling.
            sample = self.recipe._run_validation_epoch(micro_batches)
        self.model.train()
        self.recipe.log_val_metrics("default", sample)
        return float(sample.metrics["val_loss"])

    def save(self, step: int, loss: float, best_so_far: float | None) -> None:
        """The best checkpoint is kept beside the newest, and also has whole weights to export."""
        settings = self.recipe.checkpointer.config
        mode = "false" if best_so_far is None else "every"
        settings.save_consolidated = type(settings.save_consolidated)(mode)
        settings.max_recent_checkpoints = settings.max_recent_checkpoints or 1
        held_out = None if best_so_far is None else {"default": best_so_far}
        self.recipe.save_checkpoint(0, step - 1, loss, held_out)

    @property
    def was_terminated(self) -> bool:
        """Whether this rank has had SIGTERM, which Automodel only takes note of."""
        return bool(self.recipe.step_scheduler.sig_handler._signal_received)

    def close(self) -> Path | None:
        """Let the ranks part, and return the best checkpoint."""
        from nemo_automodel.components.checkpoint.utils import read_checkpoint_pointer

        self.recipe.checkpointer.finalize()
        self.recipe.step_scheduler.sig_handler.release()
        dist.barrier()
        dist.destroy_process_group()
        best: Path | None = read_checkpoint_pointer(self.folder, "LOWEST_VAL")
        return best
