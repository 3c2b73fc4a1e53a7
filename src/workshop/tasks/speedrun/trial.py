"""One timed training, with the trainer and the batches of `train.py`. It saves nothing."""

from __future__ import annotations

import gc
import math
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml

from workshop.results.speedrun import Trial
from workshop.tasks.automodel import cleanup, startup
from workshop.tasks.automodel.trainer import Trainer, load_config
from workshop.tasks.common import devices, harness
from workshop.tasks.common.errors import TaskError
from workshop.tasks.debugging.guards import Watchdog
from workshop.tasks.train import as_job, batches, shard_check

_COMPILING_STEPS = 2


def join(task: harness.Task) -> None:
    """Call this once, before the first trial."""
    config = as_job.load_recipe(task)
    shard_check.check_shards(config)
    startup.join_ranks(config)
    devices.confirm_world(task)


def compile_seconds(times: Sequence[float]) -> float:
    """What the first steps took beyond a usual step."""
    first, rest = times[:_COMPILING_STEPS], times[_COMPILING_STEPS:]
    return max(0.0, sum(first) - len(first) * statistics.median(rest)) if rest else 0.0


def _config(recipe: dict[str, Any], scratch: Path) -> Any:
    (file := scratch / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    config = load_config(file)
    config.set_by_dotted("step_scheduler.num_epochs", config.get("step_scheduler.max_steps"))
    config.set_by_dotted("step_scheduler.local_batch_size", 1)  # our loader makes the micro-batches
    config.set_by_dotted("checkpoint.enabled", False)
    config.set_by_dotted("checkpoint.checkpoint_dir", str(scratch))
    return config


def _train(
    recipe: dict[str, Any], config: Any, log: Callable[..., None], watchdog: Watchdog
) -> Trial:
    asked, seed = recipe["step_scheduler"], recipe["seed"]
    total, batch = asked["max_steps"], asked["global_batch_size"]
    data, held_out = config.dataset.instantiate(), config.validation_dataset.instantiate()
    if total * batch > len(data):
        raise TaskError(
            f"this would train on {total * batch * data.length:,} tokens, and the text has "
            f"{len(data) * data.length:,}. A speedrun reads nothing twice.",
            "give more text, or lower `tokens`.",
        )
    torch.compiler.set_stance("force_eager")
    trainer = Trainer(config, None)
    if compiles := config.get("distributed.enable_compile", False):
        torch.compiler.set_stance("default")

    most = asked["local_batch_size"]
    loader = batches.Loader(data, batch, seed, trainer.rank, trainer.ranks, most)
    scored = loader.all_of(held_out)
    validations = recipe["schedule"]["validations"]
    validate_at = {math.ceil(total * n / validations) for n in range(1, validations + 1)}
    times: list[float] = []
    loss, compiling = math.nan, 0.0
    for step in range(1, total + 1):
        started = devices.clock(trainer.device)
        found = trainer.step(step, loader.of_step(step), partial(loader.of_step, step + 1))
        times.append(devices.clock(trainer.device) - started)
        watchdog.progress()
        if not math.isfinite(found["loss"]):
            loss = math.nan
            break
        if step in validate_at and math.isfinite(loss := trainer.validate(scored)):
            compiling = compile_seconds(times) if compiles else 0.0
            tokens, seconds = step * batch * data.length, sum(times) - compiling
            log(step=step, tokens=tokens, seconds=seconds, loss=found["loss"], held_out_loss=loss)
    parameters = sum(weight.numel() for weight in trainer.model.parameters())
    cleanup.release(trainer.recipe)
    return {
        "seed": seed,
        "lr": recipe["optimizer"]["lr"],
        "batch": batch,
        "tokens": len(times) * batch * data.length,
        "held_out_loss": loss if math.isfinite(loss) else None,
        "seconds": sum(times) - compiling,
        "compile_seconds": compiling,
        "parameters": parameters,
    }


def run(recipe: dict[str, Any], log: Callable[..., None] = lambda **row: None) -> Trial:
    """Every rank calls this. `log` gets each held-out loss, with the tokens and seconds so far."""
    watchdog = Watchdog(minutes=recipe["dist_env"]["timeout_minutes"])
    with tempfile.TemporaryDirectory() as scratch, watchdog:
        found = _train(recipe, _config(recipe, Path(scratch)), log, watchdog)
    gc.collect()
    return found
