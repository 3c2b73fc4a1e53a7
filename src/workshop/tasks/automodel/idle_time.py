"""Keeping the GPU busy. From a step's last wait for it to the next forward pass, it is idle."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch.distributed.device_mesh import DeviceMesh


class ShortPauses:
    def __init__(self) -> None:
        self._slice = functools.cache(DeviceMesh.__getitem__)  # Automodel slices it at every turn.

    @contextmanager
    def step(self, meanwhile: Callable[[], object]) -> Iterator[None]:
        """`meanwhile` is called once the backward pass is in the GPU's queue."""
        from nemo_automodel.recipes.llm import train_ft

        clip = train_ft.scale_grads_and_clip_grad_norm

        def clipping(*args: Any, **kwargs: Any) -> Any:
            meanwhile()  # A thread would start sooner, and hold Python's lock while the GPU waits.
            # Automodel's own clipping, which sharded gradients still get, has a kernel per tensor.
            return clip(*args, **kwargs, use_torch_clip_grad_norm=True)

        with (
            patch.object(train_ft, "scale_grads_and_clip_grad_norm", clipping),
            patch.object(DeviceMesh, "__getitem__", self._slice),
        ):
            yield
