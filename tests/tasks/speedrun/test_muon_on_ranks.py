"""However the matrices are split among ranks, Muon takes the step that one rank would."""

import os
from functools import partial
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

from workshop.tasks.common import forked_ranks
from workshop.tasks.speedrun import muon

# Neither the rows nor the number of matrices divide by four, and one kind leaves ranks idle.
SHAPES = [(8, 6), *[(10, 24)] * 5, (24, 8)]
LAYOUTS = {
    "FSDP": ((4,), [Shard(0)]),
    "HSDP": ((2, 2), [Replicate(), Shard(0)]),
    "TP by columns": ((2, 2), [Shard(0), Shard(1)]),
    "TP by rows": ((2, 2), [_StridedShard(0, split_factor=2), Shard(0)]),
}


def stepped(place, device):
    torch.manual_seed(0)
    weights = [torch.nn.Parameter(place(torch.randn(shape).to(device))) for shape in SHAPES]
    optimizer = muon.MuonWithAdamW([{"params": weights[:1]}, {"params": weights[1:]}], lr=0.5)
    with mock.patch.object(muon, "orthogonalise", wraps=muon.orthogonalise) as calls:
        for _ in range(2):
            for weight in weights:
                weight.grad = place(torch.randn(weight.shape).to(device))
            optimizer.step()
    return weights, sum(len(call.args[0]) for call in calls.call_args_list)


def as_rank(rank, store, device):
    os.environ.update(forked_ranks._on_one_card(str(rank)))
    muon.GPU_DTYPE = torch.float32  # In bf16, a stack of another height rounds in another way.
    backend = "nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=4)
    wanted, alone = stepped(lambda whole: whole, device)
    for name, (shape, placements) in LAYOUTS.items():
        layout = {"device_mesh": init_device_mesh(device, shape), "placements": placements}
        found, own = stepped(partial(distribute_tensor, **layout, src_data_rank=None), device)
        for ours, theirs in zip(found, wanted, strict=True):
            assert (ours.full_tensor() - theirs).abs().max() < 1e-4, name
        dist.all_reduce(everywhere := torch.tensor(own, device=device))
        assert everywhere == alone * (2 if name == "HSDP" else 1), name
    dist.destroy_process_group()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_ranks_share_the_work_and_reach_one_ranks_weights(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    torch.multiprocessing.spawn(as_rank, (tmp_path / "store", device), nprocs=4)
