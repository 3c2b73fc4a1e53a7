"""Train a language model with NeMo Automodel, and export its best checkpoint for transformers.

Started again, it goes on from its newest checkpoint. Any setting of the recipe can be changed on
the command line: `--optimizer.lr=0.0003`.
"""

import argparse
import gc
import json
import math
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from workshop.planning.steps import settle
from workshop.tasks.automodel.trainer import Trainer, load_config
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.stopping import reasons_to_save
from workshop.tasks.debugging.guards import Watchdog, require_finite
from workshop.tasks.train import batches, export
from workshop.tasks.train.progress import Progress


def train(config: Any, out: Path) -> tuple[Path, dict[str, Any]]:
    """Every rank runs this. Returns the best checkpoint, and some facts of the run."""
    with Watchdog(out, config.get("dist_env.timeout_minutes", 30)) as watchdog:
        return _train(config, out, watchdog)


def _train(config: Any, out: Path, watchdog: Watchdog) -> tuple[Path, dict[str, Any]]:
    # 1. Read the data first, so that a bad row is found before the model is loaded.
    data, held_out = config.dataset.instantiate(), config.validation_dataset.instantiate()
    recipe, seed = config.to_yaml_dict(use_orig_values=True), config.get("seed", 0)
    steps, most = settle(recipe, len(data)), config.get("step_scheduler.local_batch_size", 1)
    config.set_by_dotted("step_scheduler.max_steps", steps.total)  # for the learning rate's decay
    config.set_by_dotted("step_scheduler.num_epochs", steps.total)
    config.set_by_dotted("step_scheduler.local_batch_size", 1)  # our loader makes the micro-batches
    validate_every = max(1, steps.total // config.get("schedule.validations", 5))
    validate_every = config.get("step_scheduler.val_every_steps", validate_every)

    # 2. Automodel builds the model, shards it over the ranks, and makes the optimizer.
    torch.compiler.set_stance("force_eager")  # until we know that compiling pays
    trainer = Trainer(config, progress := Progress(recipe, steps.total, steps.batch, data))
    is_main, done = dist.get_rank() == 0, trainer.resume()
    packs = (
        config.get("packing", False)
        and trainer.is_data_parallel
        and batches.teach_packing(trainer.model)
    )
    if is_main:
        print(
            steps.describe(int(sum(data.lengths))),
            f"{done} are done. Packing is {'on' if packs else 'off'}.",
        )
        progress.write_to(out)

    room = config.get("schedule.micro_tokens", math.inf)
    loader = batches.Loader(data, steps.batch, seed, trainer.rank, trainer.ranks, most, room, packs)

    # 3. The control: the held-out loss before any training.
    scored = loader.all_of(held_out)
    if not done:
        progress.add(step=0, tokens=0, held_out_loss=trainer.validate(scored))

    # 4. The loop. The next step's batches are made while the GPU works on this one.
    tokens, saved_at, times, peak_gib = progress.rows[-1]["tokens"], time.monotonic(), [], 0.0
    started = time.perf_counter()
    for step in range(done + 1, steps.total + 1):
        found = trainer.step(step, loader.of_step(step), partial(loader.of_step, step + 1))
        times.append(time.perf_counter() - started)
        started += times[-1]
        tokens, peak_gib = tokens + int(found["num_tokens_per_step"]), max(peak_gib, found["mem"])
        logged = {name: found[name] for name in ("loss", "lr", "grad_norm")}
        speed = found["num_tokens_per_step"] / times[-1]
        progress.add(step=step, tokens=tokens, **logged, tokens_per_s=speed)
        require_finite(step, loss=found["loss"], grad_norm=found["grad_norm"])
        watchdog.progress()

        if len(times) == 4 and config.get("distributed.enable_compile", False):
            left = statistics.median(times[1:]) * (steps.total - step)
            if left > config.get("schedule.compile_above_seconds", 0):
                torch.compiler.set_stance("default")

        best = None
        if step % validate_every == 0 or step == steps.total:
            earlier = [loss for at, loss in progress.values("held_out_loss").items() if at]
            progress.add(step=step, tokens=tokens, held_out_loss=(loss := trainer.validate(scored)))
            require_finite(step, held_out_loss=loss)
            best = loss if loss < min(earlier, default=math.inf) else None
            started = time.perf_counter()

        is_due = time.monotonic() - saved_at > 60 * config.get("schedule.save_minutes", 30)
        reasons = reasons_to_save(out, is_due, trainer.was_terminated, trainer.device)
        if best is not None or any(reasons) or step == steps.total:
            trainer.save(step, found["loss"], best)
            saved_at, started = time.monotonic(), time.perf_counter()
        if reasons.to_stop:
            progress.close()
            trainer.close()
            reasons.exit(out, f"{step} of {steps.total}")

    progress.close()
    if not (checkpoint := trainer.close()) and is_main:
        raise TaskError("there is no checkpoint to export.", "keep `checkpoint.enabled` true.")
    return checkpoint or out, {
        "steps": steps.total,
        "batch": steps.batch,
        "examples": len(data),
        "epochs": steps.epochs,
        "tokens": tokens,
        "packed": packs,
        "initial_loss": progress.values("held_out_loss")[0],
        "trained_parameters": sum(w.numel() for w in trainer.model.parameters() if w.requires_grad),
        "compute_dtype": trainer.compute_dtype,
        "peak_gib": peak_gib or None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--recipe", type=Path, default=Path("recipe.yaml"))
    parser.add_argument("--out", type=Path, default=Path("out"))
    args, changes = parser.parse_known_args()
    started, config = time.time(), load_config(args.recipe, *changes)
    if not config.get("checkpoint.checkpoint_dir"):
        config.set_by_dotted("checkpoint.checkpoint_dir", str(args.out / "checkpoints"))
    checkpoint, result = train(config, args.out)
    if os.environ.get("RANK", "0") != "0":
        return
    # 5. One rank exports the best checkpoint, loads it back, and lets it answer.
    gc.collect()
    torch.cuda.empty_cache()
    model, facts = export.export(config, checkpoint, args.out / "model", result)
    result |= facts | {"seconds_to_saved_model": time.time() - started}
    if judge := config.get("judge"):
        result |= judge.instantiate(model=model, config=config, out=args.out).summary()
    (args.out / "result.json").write_text(text := json.dumps(result, indent=1) + "\n")
    print(f"{text}The model is in {args.out / 'model'}")


if __name__ == "__main__":
    try:
        main()
    except TaskError as error:
        sys.exit(f"TaskError: {error}")
