"""What a site can do, as far as that is known before a job is queued."""

from __future__ import annotations

import math
import shutil
import subprocess
import sys
from functools import cache

from workshop.jobs.errors import WorkshopError
from workshop.jobs.sites.resources import Resources
from workshop.jobs.sites.site import Site
from workshop.planning.hardware import Card, card_named

# The lessons' usual shapes are made for cards of 80 GB.
SMALL_GPU_GIB = 70


@cache
def _local_gpu() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    words = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout


def card(site: Site) -> Card | None:
    name = site.node.gpu_model or site.node.gpu_type
    if not name and site.scheduler == "local" and not site.cpu_only:
        name = _local_gpu().partition("\n")[0]
    return card_named(name)


def has_small_gpu(site: Site) -> bool:
    known = card(site)
    gib = site.node.gpu_memory_gib or (known.memory_gib if known else None)
    return not site.cpu_only and gib is not None and gib < SMALL_GPU_GIB


def has_fp8(site: Site) -> bool:
    """A card that we do not know gets the benefit of the doubt, and the job itself checks."""
    known = card(site)
    return known is None or known.fp8_tflops is not None


def nsys(site: Site) -> str:
    """The Nsight Systems command that jobs can run, or ''."""
    return site.runtime.nsys or (site.runtime.kind == "venv" and shutil.which("nsys")) or ""


def has_nccl_tests(site: Site) -> bool:
    return shutil.which("all_reduce_perf", path=site.runtime.nccl_tests or None) is not None


def lacks_vllm(site: Site) -> bool:
    """Only a Python that runs here as it will in the job can tell. Any other, the job checks."""
    python = site.runtime.python or sys.executable
    by_module = site.modules and not python.startswith("/")
    if site.runtime.kind != "venv" or by_module or not shutil.which(python):
        return False
    probe = "import importlib.util as u; print(u.find_spec('vllm'))"
    reply = subprocess.run([python, "-sc", probe], capture_output=True, text=True, check=False)
    return reply.stdout.strip() == "None"


def obstacle(site: Site, requires: set[str], resources: Resources) -> WorkshopError | None:
    """Why a job with these requirements cannot run here, if it cannot."""
    on_gpu = resources.device == "cuda"
    most = 1 if site.scheduler == "local" else site.max_nodes or math.inf
    if resources.nodes > most and not resources.in_fleet:
        is_one_gpu = on_gpu and site.scheduler == "local" and site.node.gpus == 1
        other = "the site `one-card`, whose ranks share a GPU" if is_one_gpu else "another site"
        return WorkshopError(
            f"this job needs {resources.nodes} nodes for its {resources.ranks} ranks, and "
            + (
                "a local site is one machine."
                if site.scheduler == "local"
                else f"{most} are allowed."
            ),
            fix=f"ask for fewer GPUs, as a smaller size does, or use {other}.",
        )
    if "gpu" in requires and not on_gpu:
        return WorkshopError("it needs GPUs.", fix="use size standard on a site that has them.")
    if "slurm" in requires and site.scheduler != "slurm":
        return WorkshopError(
            "it needs Slurm.", fix="start the practice cluster with `env/slurm/cluster start`."
        )
    if "drill" in requires and not site.partitions.drill:
        return WorkshopError(
            "it takes a node down, which is only ever done on the practice cluster.",
            fix="start that with `env/slurm/cluster start`.",
        )
    if "fp8" in requires and on_gpu and (known := card(site)) and not has_fp8(site):
        return WorkshopError(
            f"this site's GPU, the {known.name}, has no FP8 arithmetic.",
            fix="use an L4, L40S, H100 or newer, or size tiny, which emulates the numbers.",
        )
    if "nsys" in requires and not nsys(site):
        return WorkshopError(
            "Nsight Systems is not installed here.",
            fix="put `nsys` on the PATH, or set `runtime.nsys` in the site file.",
        )
    if "nccl_tests" in requires and not has_nccl_tests(site):
        return WorkshopError(
            f"nccl-tests is not installed in {site.runtime.nccl_tests or 'a folder of the PATH'}.",
            fix="run `env/nccl-tests/build FOLDER`, and set `runtime.nccl_tests` in the site file.",
        )
    if "vllm" in requires and lacks_vllm(site):
        other = 'set engine="transformers"'
        return WorkshopError(
            "vLLM is not installed in the Python that jobs run.",
            fix=f"run `make vllm`, which adds this package's extra `vllm`, or {other}."
            if on_gpu
            else f"{other}, as vLLM's own build needs a GPU.",
        )
    return None
