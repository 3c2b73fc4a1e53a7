"""Training in the precision that the recipe asks for."""

from __future__ import annotations

import functools
from typing import Any

import torch


def keep_adapters_in_fp32(model: Any) -> None:
    """Whatever `lora_dtype` says, Automodel stores one in bf16, which rounds small updates away."""
    for weight in model.parameters():
        if weight.requires_grad and weight.dtype.itemsize < 4:
            weight.data = weight.data.float()


def autocast_on_one_rank(recipe: Any, device: torch.device, dtype: torch.dtype) -> None:
    """FSDP2 is what applies a recipe's `mp_policy`, and Automodel skips it when there is one rank.

    Without this, fp32 weights are multiplied in bf16 on two ranks, and in fp32 on one.
    """
    model = recipe.model_parts[0]
    stored = next(weight for weight in model.parameters() if weight.requires_grad).dtype
    if recipe.dist_env.world_size > 1 or dtype in (stored, torch.float32):
        return
    forward = model.forward

    @functools.wraps(forward)  # Automodel reads the signature to choose the arguments.
    def in_low_precision(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device.type, dtype):
            return forward(*args, **kwargs)

    model.forward = in_low_precision
    # Autocast leaves embeddings in fp32, and with them the residual stream: twice the bytes.
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.register_forward_hook(lambda module, args, output: output.to(dtype))


def matmul_dtype(config: Any) -> torch.dtype:
    """The precision that the recipe asks matrices to be multiplied in."""
    has_policy = config.get("distributed.strategy", "fsdp2") == "fsdp2"
    key = "distributed.mp_policy.param_dtype" if has_policy else "model.torch_dtype"
    name = str(config.get(key, None) or "bfloat16")
    dtype: torch.dtype = getattr(torch, name.removeprefix("torch."))
    return dtype


def follow_recipe(recipe: Any, config: Any, device: torch.device) -> None:
    """Call this once Automodel's `setup` has built the model."""
    stored = config.get("peft.lora_dtype", None) or config.get("model.torch_dtype", "")
    if str(stored).endswith("float32"):
        keep_adapters_in_fp32(recipe.model_parts[0])
    autocast_on_one_rank(recipe, device, matmul_dtype(config))
