"""Making `drop_last` drop an epoch's last step if it is short, and not only its last micro-batch.

Automodel takes a step on whatever micro-batches are left. That step is quicker than the others, and
how many examples it has depends on the micro-batch and the layout. So two runs that differ only in
those would get different batches from then on.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workshop.tasks.common.errors import TaskError


class WholeSteps:
    """A loader's micro-batches, for as long as they fill a step. The rest is the loader's own."""

    def __init__(self, loader: Any, per_step: int) -> None:
        self._loader, self._per_step = loader, per_step

    def __iter__(self) -> Iterator[Any]:
        for step in zip(*[iter(self._loader)] * self._per_step, strict=False):
            yield from step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def drop_short_step(scheduler: Any) -> None:
    loader, per_step = scheduler.dataloader, scheduler.grad_acc_steps
    scheduler.dataloader = WholeSteps(loader, per_step)
    if scheduler.epoch_len is not None:  # A stream has none.
        scheduler.epoch_len = len(loader) // per_step
    if scheduler.epoch_len == 0:
        raise TaskError("the data does not fill one step.", "give more data, or lower `batch`.")
