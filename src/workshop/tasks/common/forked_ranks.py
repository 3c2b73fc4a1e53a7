"""Ranks that are forked from torchrun, so that a node imports its libraries once.

Stock torchrun imports torch, and then starts a new Python for each rank, which imports it again.
Here the ranks are forked before torchrun has opened a store or started a thread. Each waits to be
told its environment, and from then on is torchrun's child like any other. A restart finds none
waiting, and starts new Pythons.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import json
import math
import os
import runpy
import site
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from unittest.mock import patch

import numpy as np
import torch
from torch.distributed.elastic.multiprocessing.subprocess_handler import SubprocessHandler

from workshop.results.sharing import SHARED_GPU


class Rank:
    """A forked process, with as much of `subprocess.Popen` as torchrun uses."""

    def __init__(self, pid: int, pipe: int) -> None:
        self.pid, self.pipe = pid, pipe
        self.returncode: int | None = None

    def start(self, command: tuple[str, ...], environment: dict[str, str]) -> Rank:
        with open(self.pipe, "w") as pipe:
            json.dump([command, environment], pipe)
        return self

    def poll(self) -> int | None:
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            if ended:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def wait(self, timeout: float = math.inf) -> int:
        deadline = time.monotonic() + timeout
        while (code := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(0.02)
        return code


def _be_a_rank(pipe: int) -> NoReturn:
    """Wait for torchrun's command, then do what a new `python -u -m MODULE` would."""
    os.setsid()  # torchrun signals a rank's whole process group.
    with open(pipe) as stream:
        told = stream.read()
    if not told:  # torchrun ended before the rendezvous did.
        os._exit(0)
    (_python, _u, _m, module, *arguments), environment = json.loads(told)
    os.environ.update(environment)
    torch.multiprocessing._set_thread_name(f"rank{environment['RANK']}")  # What `top` shows.
    if sys.modules.pop("sitecustomize", None):  # A site's own may depend on the rank.
        site.execsitecustomize()
    # Or ranks that set no seed would all draw the same numbers.
    torch.default_generator.seed()
    np.random.seed()
    sys.argv[1:] = arguments
    sys.modules.pop(module, None)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
    sys.exit(0)


def _can_fork(options: argparse.Namespace) -> bool:
    """Whether each rank is plain `python -u -m MODULE`, set up just as this process was."""
    return bool(
        options.module
        and not (options.no_python or options.run_path or options.numa_binding)
        and options.redirects == options.tee == "0"
        and options.nproc_per_node.isdigit()
        and "PYTHON_EXEC" not in os.environ
        and os.environ.get("PYTHONUNBUFFERED")
        and os.environ.get("OMP_NUM_THREADS")
    )


def _import_ahead(module: str, arguments: list[str]) -> None:
    """Import what a task will, beyond torch. Not for a GPU: importing Automodel starts CUDA's
    driver, which a forked process then cannot use."""
    if module.startswith(f"{__name__.partition('.')[0]}.") and "--device=cpu" in arguments:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        importlib.import_module(module)
        if "workshop.tasks.automodel" in sys.modules:
            from workshop.tasks.automodel.imports import import_recipe

            import_recipe()


def _fork(options: argparse.Namespace) -> list[Rank]:
    if not _can_fork(options):
        return []
    try:
        _import_ahead(options.training_script, options.training_script_args)
    except Exception:
        return []  # New Pythons will meet the same error, and report it as a rank's.
    gc.freeze()  # The collector would write to every object, and so copy every shared page.
    ranks: list[Rank] = []
    for _ in range(int(options.nproc_per_node)):
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            for pipe in (writing, *(rank.pipe for rank in ranks)):
                os.close(pipe)
            _be_a_rank(reading)
        os.close(reading)
        ranks.append(Rank(pid, writing))
    return ranks


def _on_one_card(rank: str) -> dict[str, str]:
    """NCCL refuses two ranks on one GPU, unless each passes for a host of its own."""
    return {
        "NCCL_HOSTID": f"rank{rank}",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_NVLS_ENABLE": "0",
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
    }


@contextmanager
def waiting(options: argparse.Namespace) -> Iterator[None]:
    """Fork the ranks that torchrun's `options` ask for. Inside the block, torchrun uses them."""
    ranks, new_python = _fork(options), SubprocessHandler._popen

    def start(handler: SubprocessHandler, command: tuple[str, ...], env: dict[str, str]) -> Any:
        if env.get(SHARED_GPU):
            env = env | _on_one_card(env["RANK"])
        return ranks.pop(0).start(command, env) if ranks else new_python(handler, command, env)

    with patch.object(SubprocessHandler, "_popen", start):
        yield
