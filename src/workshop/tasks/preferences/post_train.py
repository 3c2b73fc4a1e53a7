"""Train a model with TRL, and compare it with the model that it started from on held-out data.

Started again, it goes on from its newest checkpoint. Any setting of the recipe can be changed on
the command line: `--trl.learning_rate=0.00001`.
"""

import argparse
import importlib
import json
import os
import shutil
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from transformers import PrinterCallback

from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.lengths import expect_many_lengths
from workshop.tasks.common.permissions import follow_umask
from workshop.tasks.debugging.guards import Watchdog
from workshop.tasks.preferences import trl_recipe
from workshop.tasks.preferences.checkpoints import Checkpoints, Log
from workshop.tasks.preferences.trl_recipe import Recipe
from workshop.tasks.train import export

Rows = list[dict[str, Any]]


class Trained(NamedTuple):
    model: Any
    method: Any
    """What `dpo.py` or `grpo.py` calls `Method`."""
    before: Rows
    """A row for each held-out example, from the starting model."""
    after: Rows


def join_ranks(recipe: Recipe) -> torch.device:
    """This rank's device. A missing GPU is an error, never a reason to use the CPU."""
    device = torch.device("cpu")
    if not recipe["trl"]["use_cpu"]:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        if device.index >= torch.cuda.device_count():
            problem = f"this rank needs GPU {device.index}, and torch cannot use it."
            raise TaskError(problem, "run on a node with GPUs, and check its driver.")
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        limit = timedelta(minutes=recipe["dist_env"]["timeout_minutes"])
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=limit)
    return device


@torch.no_grad()
def held_out(model: Any, method: Any) -> Rows:
    """Each rank scores as many examples at once as it has in a step, so they fit its memory."""
    model.eval()
    examples, size, own = (
        method.held_out,
        max(1, method.recipe["batch"] // dist.get_world_size()),
        {},
    )
    for start in range(0, len(examples), size)[dist.get_rank() :: dist.get_world_size()]:
        torch.manual_seed(start)
        with torch.autocast(model.device.type, torch.bfloat16, method.recipe["trl"]["bf16"]):
            own[start] = method.score(model, examples[start : start + size])
    parts: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(parts, own)
    batches = {start: rows for part in parts for start, rows in part.items()}
    return [row for start in sorted(batches) for row in batches[start]]


def train(recipe: Recipe, out: Path, folder: Path, log: Log) -> Trained:
    """Every rank runs this. Checkpoints go to `folder`, and each step's figures to `log`."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # It is TRL's switch too.
    device, rank = join_ranks(recipe), recipe["model"]["lora_rank"]
    expect_many_lengths()
    with Watchdog(out, recipe["dist_env"]["timeout_minutes"]) as watch:
        # 1. Read the data first, so that a bad row is found before the model is loaded.
        method = importlib.import_module(recipe["method"]).Method(recipe, watch.progress)
        checkpoints = Checkpoints(recipe, method.sources, out, folder, log, watch.progress)
        settings = trl_recipe.settings(recipe, method.rows_per_example, folder)

        # 2. The control: the held-out score before any training. Frozen weights can be in bf16.
        dtype = torch.bfloat16 if rank and recipe["trl"]["bf16"] else torch.float32
        model = export.load(recipe["model"]["path"], device, dtype)
        model.generation_config.eos_token_id = method.data.ends
        watch.progress()
        before = held_out(model, method)

        # 3. TRL's loop. With LoRA, the reference model is this one with its adapter switched off.
        torch.manual_seed(recipe["trl"]["seed"])
        adapter = None
        if rank:
            from peft import LoraConfig

            adapter = LoraConfig(
                r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
            )
        trainer = method.trainer(
            settings,
            model=model,
            processing_class=method.data.tokenizer,
            peft_config=adapter,
            callbacks=[checkpoints],
        )
        trainer.remove_callback(PrinterCallback)
        if checkpoints.step < settings["max_steps"]:
            trainer.train(resume_from_checkpoint=checkpoints.newest)
        else:  # Asked to resume a finished run, the Trainer may take one step more.
            trainer._load_from_checkpoint(checkpoints.newest)
        checkpoints.exit_if_stopped()

        # 4. The same held-out score again.
        return Trained(trainer.model, method, before, held_out(trainer.model, method))


def save(trained: Trained, out: Path) -> None:
    """One rank writes a folder that plain transformers loads, and has loaded."""
    model, recipe, cpu = trained.model, trained.method.recipe, torch.device("cpu")
    model.config.use_cache = True  # The Trainer switches it off.
    if recipe["model"]["lora_rank"]:
        shutil.rmtree(out / "adapter", ignore_errors=True)  # of an export that was interrupted
        model.save_pretrained(unmerged := out / "unmerged")
        names = {
            "model.pretrained_model_name_or_path": recipe["model"]["path"],
            "base_model.name": recipe.get("base_model", {}).get("name"),
        }
        probe = {"input_ids": torch.tensor([trained.method.data[0]["input_ids"][:64]])}
        export.merge(export.load, names, unmerged, out, probe)
        shutil.rmtree(unmerged)
    else:
        model.save_pretrained(out)
        loaded = export.load(out, cpu).state_dict()
        if not all(torch.equal(loaded[name], w.cpu()) for name, w in model.state_dict().items()):
            raise TaskError(f"{out} does not hold the weights that were trained.", "run it again.")
    trained.method.data.save_tokenizer(out)
    follow_umask(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--recipe", type=Path, default=Path("recipe.yaml"))
    parser.add_argument("--out", type=Path, default=Path("out"))
    args, changes = parser.parse_known_args()
    started, out = time.time(), args.out
    recipe = trl_recipe.changed(trl_recipe.load(args.recipe), trl_recipe.changes_in(changes))
    out.mkdir(parents=True, exist_ok=True)

    def log(row: dict[str, float]) -> None:
        with (out / "metrics.jsonl").open("w" if row["step"] == 1 else "a") as file:
            file.write(json.dumps(row) + "\n")

    trained = train(recipe, out, out / "checkpoints", log)
    is_main = dist.get_rank() == 0
    dist.destroy_process_group()
    if not is_main:
        return
    # 5. Export the model, and report what it gained.
    save(trained, out / "model")
    both = zip(trained.before, trained.after, strict=True)
    with (out / "held_out.jsonl").open("w", encoding="utf-8") as file:
        for before, after in both:
            file.write(json.dumps({"before": before, "after": after}, ensure_ascii=False) + "\n")
    result = trained.method.summary(trained.before, trained.after)
    result |= {"steps": recipe["trl"]["max_steps"], "seconds": time.time() - started}
    (out / "result.json").write_text(text := json.dumps(result, indent=1) + "\n")
    print(f"{text}The model is in {out / 'model'}")
    if result["gain"]["low"] <= 0:
        print("Warning: no gain was shown on the held-out data, as its interval reaches 0 or less.")


if __name__ == "__main__":
    try:
        main()
    except TaskError as error:
        sys.exit(f"TaskError: {error}")
