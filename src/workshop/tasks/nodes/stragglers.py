"""Every device trains the same model alone, so that a slow one cannot hold back, or hide behind,
the others. Each also times a matrix multiply, and has its results checked."""

from __future__ import annotations

import argparse
import contextlib
import datetime
import json
import os
import socket
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.distributed import PrefixStore  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous

from workshop.planning.hardware import card_named
from workshop.results.nodes import Device, Stragglers
from workshop.tasks.common import devices, harness, rates, variants
from workshop.tasks.common.errors import TaskError
from workshop.tasks.common.model_shape import shape_of
from workshop.tasks.nodes import arithmetic, sampling, throttle
from workshop.tasks.speed.tuned_training import TunedTraining

# How many times slower the drill makes a device, and for how many rounds. A GPU's step is long:
# held back as much as a CPU's, it takes half a minute.
_SLOWER = {"cpu": 60, "cuda": 20}
_DRILL_ROUNDS = {"cpu": 6, "cuda": 3}


class Peers:
    """The other ranks, reached through torchrun's store. The process group is left to Automodel."""

    def __init__(self) -> None:
        patience = datetime.timedelta(minutes=30)
        store, self.rank, self.count = next(rendezvous("env://", timeout=patience))
        self._store = PrefixStore("peers", store)
        self._meetings = 0

    def share(self, value: Any = None) -> list[Any]:
        """Wait for all, and return each one's value."""
        self._meetings += 1
        self._store.set(f"{self._meetings}/{self.rank}", json.dumps(value))
        keys = [f"{self._meetings}/{rank}" for rank in range(self.count)]
        return [json.loads(item) for item in self._store.multi_get(keys)]


class Timer:
    """Times the rounds of one rank's work: first the honest ones, then any of the drill.

    GPUs all work at once, as they share a node's power and cooling in training. CPU ranks may share
    their cores, so they take turns.
    """

    def __init__(self, peers: Peers, device: torch.device, slow: list[bool]) -> None:
        self._peers, self._device, self._slow = peers, device, slow
        is_cpu = device.type == "cpu"
        self._before = peers.rank + 1 if is_cpu else 1
        self._after = peers.count - self._before if is_cpu else 0
        self._fault = contextlib.ExitStack()
        self.seconds: list[float] = []

    def start(self) -> None:
        for _ in range(self._before):
            self._peers.share()
        is_slow = self._slow[len(self.seconds)]
        self._fault.enter_context(throttle.slowed(is_slow, _SLOWER[self._device.type]))
        self._started = devices.clock(self._device)

    def stop(self) -> None:
        self.seconds.append(devices.clock(self._device) - self._started)
        self._fault.close()
        for _ in range(self._after):
            self._peers.share()


def _time_matmuls(timer: Timer, device: torch.device, rounds: int) -> float:
    """Returns the FLOPs of a round. A GPU's lasts long enough for its power limit to bite."""
    side, repeats = (8192, 200) if device.type == "cuda" else (512, 12)
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    a, b = torch.randn(2, side, side, device=device, dtype=dtype)
    multiply = partial(torch.mm, a, b, out=torch.empty_like(a))
    rates.seconds_each(multiply, device, window=0.01)
    for _ in range(rounds):
        timer.start()
        for _ in range(repeats):
            multiply()
        timer.stop()
    return 2.0 * side**3 * repeats


def _time_steps(task: harness.Task, recipe: dict[str, Any], timer: Timer, warmup: int) -> float:
    """Returns the FLOPs of a step."""
    steps, length = recipe["step_scheduler"], recipe["dataset"]["seq_len"]

    def step_ended() -> None:
        if len(training.losses) > warmup:
            timer.stop()
        if warmup <= len(training.losses) < steps["max_steps"]:
            timer.start()

    (own := Path(f"rank-{task.rank}")).mkdir(exist_ok=True)
    os.environ.update(RANK="0", WORLD_SIZE="1")
    one = argparse.Namespace(**vars(task.args) | {"expect_ranks": 1, "expect_nodes": 1})
    source = task.args.recipe.absolute()
    with contextlib.chdir(own):
        path = variants.save(source, "alone", recipe, 0)
        training = TunedTraining(harness.Task(one), path, step_ended=step_ended)
        training.set_up()
        training.train()
    return float(steps["global_batch_size"] * length * shape_of(recipe).flops_per_token(length))


def stragglers(task: harness.Task) -> Stragglers:
    device, peers = devices.claim(task), Peers()
    devices.confirm_hosts(task, peers.share([task.host, socket.gethostname()]))
    *_, (_, recipe) = variants.read(task.args.recipe)
    warmup = recipe.pop("measure")["warmup_steps"]
    rounds = recipe["step_scheduler"]["max_steps"] - warmup
    if min(rounds, warmup) < 1:
        raise TaskError("these steps cannot be timed.", "warm up for one or more, and time some.")
    drill_rounds = _DRILL_ROUNDS[device.type] if task.args.drill == "true" else 0
    recipe["step_scheduler"]["max_steps"] += drill_rounds
    # The drill slows the last node or, where there is only one, its last device.
    is_drilled = task.host == task.hosts[-1] if task.hosts[1:] else task.rank == peers.count - 1
    slow = [task.args.slow == "true"] * rounds + [is_drilled] * drill_rounds
    matmuls, steps = Timer(peers, device, slow), Timer(peers, device, slow)
    place = task.rank % (task.args.expect_ranks // task.args.expect_nodes)
    sampler = sampling.Sampler() if device.type == "cuda" and place == 0 else None
    step_flops = _time_steps(task, recipe, steps, warmup)
    answers = arithmetic.answers(device, task.args.burn_seconds)
    matmul_flops = _time_matmuls(matmuls, device, len(slow))
    peers.share()  # Sampling goes on until the last GPU has finished.
    watched = peers.share({task.host: sampler.stop()} if sampler else {})
    card = card_named(torch.cuda.get_device_name(device)) if device.type == "cuda" else None
    # Other programs can only slow a CPU down, so its best round is its truest.
    typical: Any = statistics.median if device.type == "cuda" else min
    name = f"{'GPU' if device.type == 'cuda' else 'rank'} {place}"

    def every_device(timed: slice) -> list[Device]:
        own: Device = {
            "node": task.host,
            "device": name,
            "peak_tflops": card.bf16_tflops if card else None,
            "training_tflops": step_flops / typical(steps.seconds[timed]) / 1e12,
            "matmul_tflops": matmul_flops / typical(matmuls.seconds[timed]) / 1e12,
            "slowed": slow[timed.start],
            "answers": answers,
        }
        return peers.share(own)

    found: Stragglers = {
        "devices": every_device(slice(0, rounds)),
        "under_load": {node: seen for each in watched for node, seen in each.items()},
    }
    if drill_rounds:
        found["drill"] = every_device(slice(rounds, None))
    return found


if __name__ == "__main__":
    arguments = harness.parser(__doc__)
    arguments.add_argument("--recipe", type=Path, required=True)
    arguments.add_argument("--drill", help="`true` measures again, with one node slowed")
    arguments.add_argument("--slow", help="`true` slows every rank")
    arguments.add_argument("--burn-seconds", type=float, default=0, help="of checked matmuls")
    harness.run(arguments, stragglers)
