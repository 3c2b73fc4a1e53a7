"""What takes the place of downloads on a machine with no network, in a copy of the course."""

from __future__ import annotations

import dataclasses
import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from workshop.jobs.errors import WorkshopError
from workshop.jobs.inputs.downloads import KNOWN
from workshop.jobs.rendering.definition import job_names, load_definition
from workshop.jobs.sites.resources import DEFAULTS
from workshop.planning.models import SHAPES, Shape

PUBLISHED = {
    "Qwen/Qwen3-0.6B": SHAPES["qwen3-0.6b"],
    "Qwen/Qwen3-1.7B": SHAPES["qwen3-1.7b"],
    "Qwen/Qwen3-4B": Shape("Qwen3", 36, 2560, 9728, 32, 8, 128, 151936, tied=True),
    "Qwen/Qwen2.5-1.5B-Instruct": Shape("Qwen2", 28, 1536, 8960, 12, 2, 128, 151936, tied=True),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Shape("Llama", 32, 960, 2560, 15, 5, 64, 49152, True),
    "openai-community/gpt2": SHAPES["gpt2-124m"],
}
# It has no shape in the planner. Size `tiny` trains a small one, which needs tiny's settings too.
_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUALITY = {
    "04_finetune": ["(?<!track A) is right more often", "(?<!track A) beats the commonest answer"],
    "05_inference": ["more variety than the lowest"],
    "07_evaluation": ["the tuned model beats", "catches the damaged model", "pairing narrows"],
    "12_serving": ["stays within the limit", "control is over the limit", "one reply ends sooner"],
    "13_distillation": ["teacher is better than", "teacher lowers the held-out loss"],
    "24_capstone": ["gained on its goal", "lost on at least one other subject"],
}
"""Words of each lesson's claims that only the published weights and data can bear out."""


@dataclasses.dataclass(frozen=True)
class StandIn:
    job: str
    published: str
    words: str
    """What a record says of it."""
    parameter: str
    value: str


def _folder(models: Path, name: str) -> Path:
    return models / f"random-{name.partition('/')[2]}"


def _at_tiny(root: Path, job: str) -> dict[str, Any]:
    """Its parameters there, with those that it shares with the jobs that it needs."""
    definition, shared = load_definition(root, job), dict[str, Any]()
    for need in definition.needs.values():
        shared |= {k: v for k, v in _at_tiny(root, need.job).items() if k in need.sharing}
    return shared | definition.usual("tiny")


def substitute(root: Path, size: str, models: Path, own: Mapping[str, Path]) -> list[StandIn]:
    """Rewrite the definitions under `root`, so that at `size` they download nothing.

    `own` has the maintainer's files, each under the name of the download that it replaces.
    """
    found, rewritten = [], {}
    for job in job_names(root):
        file = root / "sbatch" / f"{job}.yaml"
        written: dict[str, Any] = yaml.safe_load(file.read_text(encoding="utf-8"))
        if size not in written.get("sizes", {}) and "like" not in written:
            continue
        sizes = written.get("sizes", {})
        for holder, section in ((written, "parameters"), (sizes, size)):
            for key, value in holder.get(section, {}).items():
                if not isinstance(value, str):
                    continue
                if value in own:
                    new, how = str(own[value]), own[value].name
                elif value in PUBLISHED:
                    new, how = str(_folder(models, value)), "random weights and a local tokenizer"
                elif value == _VISION_MODEL:
                    tiny, settings = _at_tiny(root, job), holder[section].keys() - DEFAULTS.keys()
                    holder[section] = holder[section] | {name: tiny[name] for name in settings}
                    new, how = tiny[key], "size tiny's model and settings"
                elif value.startswith("hf://") or value in KNOWN:
                    new, how = _at_tiny(root, job).get(key, ""), "what size tiny has"
                else:
                    continue
                holder[section] = holder[section] | {key: new}  # Sizes may share one mapping.
                found.append(StandIn(job, value, f"{how} in place of {value}", key, new))
                rewritten[file] = written
    if unknown := sorted(own.keys() - {item.published for item in found}):
        raise WorkshopError(
            f"no job downloads {', '.join(unknown)} at size {size}.",
            fix="give --use a name exactly as a job's definition has it.",
        )
    for file, written in rewritten.items():
        file.write_text(yaml.safe_dump(written, sort_keys=False), encoding="utf-8")
    return found


def make(name: str, models: Path, seconds: float) -> None:
    """A model of the published shape, unless it is there already."""
    if not (folder := _folder(models, name)).exists():
        words = [sys.executable, "-m", "workshop.tasks.setup.random_model", str(folder)]
        subprocess.run([*words, json.dumps(PUBLISHED[name].config())], check=True, timeout=seconds)
