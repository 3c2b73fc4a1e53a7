"""One collective on one group of ranks: how long it takes, and whether its result is right."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from workshop.planning.collectives import bus_factor
from workshop.results.nodes import Timing
from workshop.tasks.common import devices
from workshop.tasks.nodes import throttle

# A prime, so that a piece which lands in the wrong place does not match.
_PERIOD = 251
# Bytes to send in one timing that a verdict rests on, which then takes tens of milliseconds.
_JUDGED_BYTES = {"cpu": 2**25, "cuda": 2**33}
_OTHER_BYTES = {"cpu": 2**19, "cuda": 2**32}
_MOST_CALLS = 50
# Over a slow link, such as TCP, a timing has only the calls that fit in this, and at least one.
_MOST_SECONDS = 0.25


def meet(device: torch.device, group: Any = None) -> None:
    """A barrier that holds the host back too."""
    dist.all_reduce(torch.zeros(1, device=device), group=group)
    devices.clock(device)


def _of_slowest(seconds: list[float], group: Any, device: torch.device) -> list[float]:
    slowest = torch.tensor(seconds, dtype=torch.float64, device=device)
    dist.all_reduce(slowest, dist.ReduceOp.MAX, group=group)
    return slowest.tolist()


def _pass_on(out: torch.Tensor, mine: torch.Tensor, group: Any) -> None:
    ranks, me = dist.get_process_group_ranks(group), dist.get_rank(group)
    both = [
        dist.P2POp(dist.isend, mine, ranks[(me + 1) % len(ranks)], group),
        dist.P2POp(dist.irecv, out, ranks[me - 1], group),
    ]
    for request in dist.batch_isend_irecv(both):
        request.wait()


def _prepare(
    operation: str, count: int, group: Any, device: torch.device
) -> tuple[Callable[[], object], Callable[[], torch.Tensor]]:
    """The call, and a function that makes it on fresh buffers and counts the wrong values.

    Rank r holds a pattern plus r. These are small whole numbers, so fp32 adds them exactly.
    """
    n, me = dist.get_world_size(group), dist.get_rank(group)
    period = torch.arange(_PERIOD, dtype=torch.float32, device=device)
    pattern = period.repeat(count // _PERIOD + 1)[:count]
    piece, mine = pattern.view(n, -1)[me], pattern + me
    senders = torch.arange(n, device=device)[:, None]
    out = torch.empty_like(piece if operation == "reduce_scatter" else pattern)
    start: torch.Tensor | None = None
    call: Callable[[], object]
    if operation == "all_reduce":
        start, right = mine, n * pattern + sum(range(n))
        call = partial(dist.all_reduce, out, group=group)
    elif operation == "all_gather":
        right = (pattern.view(n, -1) + senders).flatten()
        # Before torch 2.13, this and the next had other names.
        gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
        call = partial(gather, out, piece + me, group=group)
    elif operation == "reduce_scatter":
        right = n * piece + sum(range(n))
        scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
        call = partial(scatter, out, mine, group=group)
    elif operation == "all_to_all":
        right = (piece + senders).flatten()
        call = partial(dist.all_to_all_single, out, mine, group=group)
    elif operation == "broadcast":
        start, right = mine, pattern
        call = partial(dist.broadcast, out, dist.get_global_rank(group, 0), group=group)
    else:
        right = pattern + (me - 1) % n
        call = partial(_pass_on, out, mine, group)

    def count_wrong() -> torch.Tensor:
        if start is None:
            out.fill_(-1)
        else:
            out.copy_(start)
        call()
        return torch.count_nonzero(out != right)

    return call, count_wrong


def measure(
    operation: str,
    mib: float,
    group: Any,
    device: torch.device,
    *,
    timings: int,
    judged: bool,
    slow: bool,
) -> Timing:
    """Every rank of the group calls this. Each gets the same figures, and its own `wrong`.

    The size is that of the largest buffer on a rank, as in nccl-tests. A timing is the slowest
    rank's. A GPU's figure is the median timing, and a CPU's the best, as others only slow it down.
    """
    n = dist.get_world_size(group)
    # NCCL is fastest when each rank's piece is a multiple of 16 bytes.
    count = 4 * n * max(1, int(mib * 2**20) // (16 * n))
    budget = (_JUDGED_BYTES if judged else _OTHER_BYTES)[device.type]
    calls = min(_MOST_CALLS, max(1, budget // (4 * count)))
    call, count_wrong = _prepare(operation, count, group, device)

    def seconds_a_call(calls: int) -> float:
        meet(device, group)
        started = devices.clock(device)
        for _ in range(calls):
            call()
            if judged:
                devices.clock(device)  # Calls queued on a GPU would hide a stalling host.
        return (devices.clock(device) - started) / calls

    wrong = count_wrong()  # This is also the warm-up, in which the ranks connect.
    if calls > 1:
        [once] = _of_slowest([seconds_a_call(1)], group, device)
        calls = min(calls, max(1, int(_MOST_SECONDS / once)))
    with throttle.slowed(slow):
        taken = [seconds_a_call(calls) for _ in range(timings)]
    wrong += count_wrong()
    typical: Any = statistics.median if device.type == "cuda" else min
    seconds = typical(_of_slowest(taken, group, device))
    return {
        "operation": operation,
        "ranks": n,
        "bytes": 4 * count,
        "seconds": seconds,
        "bus_gb_per_s": 4 * count * bus_factor(operation, n) / seconds / 1e9,
        "wrong": int(wrong),
    }
