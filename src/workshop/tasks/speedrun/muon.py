"""Muon for the blocks' matrices and AdamW for the other weights, as one optimizer.

Muon's step is that of `torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`. That class takes
the matrices one at a time, with some twenty small kernels for each, and always in bf16, which many
CPUs only emulate. Here matrices of one shape share their kernels, and a CPU works in fp32.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Shard

from workshop.tasks.common.errors import TaskError

COEFFICIENTS, ROUNDS = (3.4445, -4.7750, 2.0315), 5
GPU_DTYPE = torch.bfloat16
NUMBERS_AT_ONCE = 2**26  # in a rank's stack of matrices, which bounds the memory that it takes


def orthogonalise(stack: Tensor) -> Tensor:
    """Bring the singular values of each matrix in [count, rows, columns] near 1: Newton-Schulz."""
    a, b, c = COEFFICIENTS
    is_tall = stack.shape[1] > stack.shape[2]
    x = (stack.mT if is_tall else stack).to(GPU_DTYPE if stack.is_cuda else torch.float32)
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).to(stack.dtype).contiguous()


def _alike(matrices: list[Tensor]) -> Iterator[list[Any]]:
    kinds: dict[Any, list[Any]] = defaultdict(list)
    for matrix in matrices:
        kinds[matrix.shape, getattr(matrix, "placements", ())].append(matrix)
    for (shape, placements), same in kinds.items():
        split = (axis for axis, how in enumerate(placements) if not how.is_replicate())
        ranks = math.prod(same[0].device_mesh.size(axis) for axis in split)
        most = ranks * max(1, NUMBERS_AT_ONCE // shape.numel())
        yield from (same[start : start + most] for start in range(0, len(same), most))


def _orthogonalise_together(stack: Tensor) -> Tensor:
    """Under FSDP a rank has some rows of every matrix, and by themselves they would give another
    answer. So the ranks swap parts until each has some matrices whole, and swap back afterwards."""
    if not isinstance(stack, DTensor):
        return orthogonalise(stack)
    mesh, by_rows = stack.device_mesh, stack.placements
    by_matrices = [how if how.is_replicate() else Shard(0) for how in by_rows]
    own = orthogonalise(stack.redistribute(mesh, by_matrices).to_local())
    done = DTensor.from_local(own, mesh, by_matrices, shape=stack.shape, stride=stack.stride())
    return done.redistribute(mesh, by_rows)


class MuonWithAdamW(torch.optim.Optimizer):
    """The first group of `params` gets AdamW. In later groups, each matrix gets Muon instead."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        momentum: float = 0.95,
        betas: tuple[float, float] = (0.9, 0.95),
        weight_decay: float = 0.1,
        fused: bool = True,
    ) -> None:
        shared = {"lr": lr, "weight_decay": weight_decay}
        super().__init__(params, shared | {"momentum": momentum, "betas": betas, "fused": fused})
        later = (weight for group in self.param_groups[1:] for weight in group["params"])
        self.matrices = {weight for weight in later if weight.ndim == 2}
        if not self.matrices:
            raise TaskError(
                "no matrix was chosen for Muon.",
                "make the `pattern` in `optimizer.param_group_overrides` match the names of the "
                "blocks' weights, and not that of the embedding.",
            )

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for same in _alike([weight for weight in weights if weight in self.matrices]):
                self._muon(same, group)
            if others := [weight for weight in weights if weight not in self.matrices]:
                settings = {key: group[key] for key in ("lr", "betas", "weight_decay", "fused")}
                adamw = torch.optim.AdamW(others, **settings)
                adamw.state = self.state  # so that one checkpoint holds the state of both
                adamw.step()

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in (weight for weight in weights if not self.state[weight]):
            self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        averages = [self.state[weight]["momentum_buffer"] for weight in weights]
        torch._foreach_lerp_(averages, gradients, 1 - group["momentum"])
        # Nesterov's momentum. In torch 2.11, `_foreach_lerp` takes no sharded tensors.
        ahead = torch.stack(gradients).lerp_(torch.stack(averages), group["momentum"])
        updates = _orthogonalise_together(ahead)
        # This makes an update about as large as AdamW's, so that one learning rate serves both.
        scale = 0.2 * max(weights[0].shape) ** 0.5
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, updates.unbind(), alpha=-group["lr"] * scale)
