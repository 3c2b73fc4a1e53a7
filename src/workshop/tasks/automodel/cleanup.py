"""Making way for more work in the same process. Automodel expects to have it to itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def remember_torch_settings() -> Callable[[], None]:
    """Returns what puts back the global settings that a recipe leaves changed."""
    had_cudnn_attention = torch.backends.cuda.cudnn_sdp_enabled()

    def restore() -> None:
        torch._inductor.config.emulate_precision_casts = False  # Rowwise FP8 sets it.
        torch.backends.cuda.enable_cudnn_sdp(had_cudnn_attention)  # Checkpointing clears it.

    return restore


def free_device(recipe: Any) -> None:
    """Drop the weights and the optimizer's state, whoever still refers to the recipe."""
    for optimizer in recipe.optimizer:
        optimizer.state.clear()
        optimizer.param_groups.clear()
    for part in filter(None, [*recipe.model_parts, getattr(recipe, "teacher_model", None)]):
        part.to_empty(device="meta")


def release(recipe: Any) -> None:
    """For a recipe whose own loop has not run: make way for another on the same ranks."""
    recipe.step_scheduler.sig_handler.release()
    for logger in (recipe.metric_logger_train, *recipe.metric_logger_valid.values()):
        logger.close()
    free_device(recipe)
