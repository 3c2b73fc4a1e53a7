"""The format of a job's definition, `sbatch/NN_topic/NAME.yaml`."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from workshop.jobs import yamlfile
from workshop.jobs.errors import WorkshopError, suggest
from workshop.jobs.files import read_text
from workshop.jobs.rendering.task_names import RENAMED
from workshop.jobs.yamlfile import Strict

VERSION = 2
Value = Annotated[Any, BeforeValidator(yamlfile.typed)]
InputKind = Literal["data", "pictures", "tokenizer", "model", "pipeline"]


class Need(Strict):
    job: str
    """The job that makes the artifact."""
    sharing: tuple[str, ...] = ()
    """Parameters that this job accepts too, and hands on to that one."""
    giving: dict[str, str] = {}
    """Parameters of that job, each with the parameter of this one that gives its value."""
    when: str = ""
    """A parameter that must be true for it to be needed."""
    unless: str = ""
    """A parameter that takes its place, if it is set."""


class Definition(Strict):
    version: int = Field(default=1, ge=1)
    """Format of this file. Version 2 has new names for some tasks, and version 1 still loads."""
    summary: str
    """One line, which heads the script."""
    like: str = ""
    """Another job, from which this one takes whatever it does not say itself."""
    template: str = ""
    """The shape of the script: a name in sbatch/templates/."""
    task: str = ""
    """The name of the file under `workshop/tasks/` that the script runs, without its folder."""
    recipe: str = ""
    """An Automodel recipe's template, beside the definition."""
    files: dict[str, str] = {}
    """More files for the run, by name, each with its template."""
    code: str = ""
    """A Python file beside it that goes into the run, unless a parameter `code` names another."""
    carries_file: bool = False
    """Whether `file` in `source_folder` goes into the run, with the modules that it imports."""
    needs: dict[str, Need] = {}
    """Artifacts of other jobs, by the name that arguments and the recipe use."""
    inputs: dict[str, InputKind] = {}
    """Parameters that name something to fetch and hash before submission."""
    folders: tuple[str, ...] = ()
    """Parameters that name a folder, which a container then mounts."""
    reads: tuple[str, ...] = ("restore_from", "data_folder")
    """Those of `folders` that the job reads, so that a change in them makes a new run."""
    makes: Literal["", "data", "checkpoints"] = ""
    """The storage that takes this job's artifact, if it hands one on."""
    resumes: bool = False
    """Whether, run again after a failure, it goes on from the checkpoints that it left."""
    arguments: tuple[str, ...] = ()
    """Parameters and needs that the task gets as `--name=value`."""
    parameters: dict[str, Value] = {}
    """Values at every size."""
    sizes: dict[Literal["tiny", "standard", "full"], dict[str, Value]] = {}
    """Values at one size."""
    small_gpu: dict[str, Value] = {}
    """Values that replace those if the job uses GPUs with less than 70 GiB."""
    grow: tuple[str, ...] = ()
    """`gpus` and other parameters, which are doubled until the planner says that the job fits."""
    whole_nodes: bool = False
    """Whether a size that uses GPUs takes every GPU of its nodes, unless they are `one_card`."""
    timed: bool = False
    """Whether its speed on a CPU is a result. The local back end then counts whole cores."""
    requires: tuple[Literal["fp8", "nsys", "nccl_tests", "gpu", "slurm", "drill"], ...] = ()
    """What the site must have. Otherwise the job is refused before it is queued."""

    @property
    def shared(self) -> set[str]:
        return {name for need in self.needs.values() for name in need.sharing}

    @property
    def handed_on(self) -> set[str]:
        """The parameters that reach the jobs that it needs, whether shared or given."""
        return self.shared | {name for need in self.needs.values() for name in need.giving.values()}

    @property
    def read_folders(self) -> list[str]:
        return [name for name in self.folders if name in self.reads]

    def at_size(self, size: str) -> dict[str, Value]:
        return next((values for name, values in self.sizes.items() if name == size), {})

    def usual(self, size: str) -> dict[str, Value]:
        """Its own parameters at that size, before a site or a user changes any."""
        return self.parameters | self.at_size(size)


OWN = "own"
"""In place of a lesson's name: `own/train` runs a user's `train.py`."""
_ON_A_GPU = {"gpus": 1, "cpus": 4, "memory_gib": 32}
_OWN_PYTHON = Definition(
    version=VERSION,
    summary="Run a Python file of your own under torchrun.",
    template="torchrun",
    task="own_python",
    carries_file=True,
    folders=("source_folder", "started_in", "config", "data"),
    reads=("config", "data"),
    arguments=("source_folder", "file", "arguments", "started_in", "label"),
    parameters={
        **dict.fromkeys(("source_folder", "file", "arguments", "started_in"), ""),
        **dict.fromkeys(("config", "data", "label"), ""),
        "memory_gib": 4,
        "minutes": 30,
    },
    sizes={"standard": _ON_A_GPU, "full": _ON_A_GPU},
)


SITE_CHECK = "doctor/site_check"
_SITE_CHECK = Definition(
    version=VERSION,
    summary="Look at the nodes for `workshop doctor`.",
    template="torchrun",
    task="site_check",
    arguments=("lock", "variables"),
    parameters={"lock": "", "variables": "", "memory_gib": 4, "minutes": 15},
)


def job_names(root: Path, lesson: str = "[0-9][0-9]_*") -> list[str]:
    return sorted(f"{p.parent.name}/{p.stem}" for p in root.glob(f"sbatch/{lesson}/*.yaml"))


def load_definition(root: Path, name: str, heirs: tuple[str, ...] = ()) -> Definition:
    """`heirs` are the jobs that were like this one, on the way here."""
    if name.startswith(f"{OWN}/"):
        return _OWN_PYTHON
    if name == SITE_CHECK:
        return _SITE_CHECK
    path = root / "sbatch" / f"{name}.yaml"
    if not (re.fullmatch(r"\d\d_[^/]+/[^/]+", name) and path.is_file()):
        raise WorkshopError(f"there is no job '{name}'.", fix=suggest(name, job_names(root)))
    if name in heirs:
        raise WorkshopError("`like` leads back to this job.", fix="name another.", file=path)
    definition = _parse(path, read_text(path))
    if definition.like:
        return _on_top(definition, load_definition(root, definition.like, (*heirs, name)))
    if not (definition.template and definition.task):
        raise WorkshopError("a job needs `template` and `task`, or else `like`.", file=path)
    return definition


def is_timed(root: Path, name: str) -> bool:
    """A sweep's array has no definition, and its points are there to be timed."""
    return name not in job_names(root) or load_definition(root, name).timed


def _on_top(own: Definition, other: Definition) -> Definition:
    """Parameters replace the other's one by one, and any other field as a whole."""
    fields = {field: getattr(own, field) for field in own.model_fields_set}
    fields["version"] = min(own.version, other.version)
    for field in ("recipe", "code"):
        if file := getattr(other, field):
            fields.setdefault(field, f"../{Path(own.like).parent}/{file}")
    files = {name: f"../{Path(own.like).parent}/{file}" for name, file in other.files.items()}
    fields.setdefault("files", files)
    fields["parameters"] = other.parameters | own.parameters
    fields["sizes"] = {
        size: {k: v for k, v in other.sizes.get(size, {}).items() if k not in own.parameters}
        | own.sizes.get(size, {})
        for size in other.sizes | own.sizes
    }
    return other.model_copy(update=fields)


@lru_cache(maxsize=256)
def _parse(path: Path, text: str) -> Definition:
    """The text is there to tell an edited file from the one that was cached."""
    definition = yamlfile.load(path, Definition, newest_version=VERSION)
    if definition.version == 1 and definition.task in RENAMED:
        return definition.model_copy(update={"task": RENAMED[definition.task]})
    return definition
