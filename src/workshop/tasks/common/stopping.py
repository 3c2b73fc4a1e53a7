"""When a training saves and stops: by the clock, on Slurm's warning, and on SIGTERM."""

import os
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

import torch
import torch.distributed as dist


class Reasons(NamedTuple):
    is_due: bool = False
    warned: bool = False
    terminated: bool = False

    @property
    def to_stop(self) -> bool:
        return self.warned or self.terminated

    def exit(self, out: Path, step: str) -> NoReturn:
        """Call it once that step is saved, and the ranks have parted."""
        stopped = f"Training stopped at step {step}, and was saved."
        if self.terminated:
            sys.exit(f"{stopped} It was told to end. Run it again to go on.")
        print(stopped, "The time limit is near.")
        (out / "stopped").touch()  # The script then requeues the job.
        sys.exit(0)


def reasons_to_save(out: Path, is_due: bool, terminated: bool, device: torch.device) -> Reasons:
    """The ranks save together, so each must hear of a reason that only one has seen."""
    # One rank on each node looks for the warning: elsewhere, NFS may hide it for a minute.
    warned = os.environ.get("LOCAL_RANK", "0") == "0" and (out / "warned").exists()
    flags = torch.tensor([is_due, warned, terminated], dtype=torch.int32, device=device)
    dist.all_reduce(flags)
    return Reasons(*map(bool, flags.tolist()))
