"""Ranks that are forked from torchrun behave as new Pythons do."""

import json
import os
import signal
import subprocess
import sys

import pytest

# In the first attempt rank 1 is killed, and rank 0 waits for torchrun to end it. In the second,
# rank 1 fails.
TASK = """\
import json, os, pathlib, random, signal, sys, time
had_torch = "torch" in sys.modules
rank, attempt = os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]
seen = {
    "had_torch": had_torch,
    "as_a_program": [__name__, sys.argv, os.getsid(0) == os.getpid(), os.getppid()],
    "site": os.environ["SITE_SAW"],
}
if had_torch:
    import numpy, torch
    seen["draws"] = [random.random(), numpy.random.rand(), torch.rand(1).item()]
pathlib.Path(f"{attempt}-{rank}.json").write_text(json.dumps(seen))
print(f"attempt {attempt} rank {rank}\\n", end="")
if rank == "0":
    pathlib.Path(f"ready-{attempt}").touch()
    time.sleep(600)
while not os.path.exists(f"ready-{attempt}"):
    time.sleep(0.05)
os.kill(os.getpid(), signal.SIGKILL) if attempt == "0" else sys.exit(7)
"""
SITE = 'import os; os.environ["SITE_SAW"] = os.environ.get("RANK", "no rank")'


def test_forked_ranks_run_die_and_are_restarted_as_new_pythons_are(tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "sitecustomize.py").write_text(SITE)
    command = [
        sys.executable, "-m", "workshop.tasks.common.torchrun", "--nproc-per-node=2",
        "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--max-restarts=1",
        "-m", "task", "--words=a b",
    ]  # fmt: skip
    settings = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", "PYTHONPATH": str(tmp_path)}
    reply = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True,
        check=False, timeout=300,
    )  # fmt: skip
    seen = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("?-?.json"))]
    assert [rank["had_torch"] for rank in seen] == [True, True, False, False], reply.stderr
    assert all(rank["as_a_program"] == seen[-1]["as_a_program"] for rank in seen)
    assert [rank["site"] for rank in seen] == ["0", "1", "0", "1"]
    assert len({*seen[0]["draws"], *seen[1]["draws"]}) == 6
    assert len(reply.stdout.splitlines()) == 4
    assert reply.returncode == 1
    assert "failed (exitcode: -9) local_rank: 1" in reply.stderr
    assert "failed (exitcode: 7) local_rank: 1" in reply.stderr


def test_a_rank_that_had_to_be_killed_can_be_waited_for_with_no_timeout():
    """As torchrun does with one that is stuck in NCCL, and so never acts on SIGTERM."""
    from workshop.tasks.common.forked_ranks import Rank

    rank = Rank(pid := os.posix_spawnp("sleep", ["sleep", "600"], os.environ), -1)
    with pytest.raises(subprocess.TimeoutExpired):
        rank.wait(0.05)
    os.kill(pid, signal.SIGKILL)
    assert rank.wait() == -signal.SIGKILL


def test_torchrun_does_not_touch_cuda_before_it_forks():
    """Even asking for the number of GPUs starts the driver, which a forked rank cannot use."""
    program = """if True:
        import torch
        asked = []
        torch._C._cuda_getDeviceCount = lambda: asked.append(1) or 0
        from workshop.tasks.common import forked_ranks, torchrun
        options = torchrun.run.parse_args(["-m", "workshop.tasks.train.pretrain", "--device=cuda"])
        forked_ranks._import_ahead(options.training_script, options.training_script_args)
        before = len(asked)
        torch.cuda.is_available()
        print(before, len(asked))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0 1\n"
