"""The kinds of failure that `explain` knows: how each shows in a log, and what to do."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    label: str
    signs: tuple[str, ...]
    """Patterns in lower case. Each has `|` only inside a group, and some plain text outside."""
    meaning: str
    fix: str
    mistaken_for: tuple[str, ...] = ()
    """The causes whose signs this one brings with it."""
    secondary: bool = False
    """It ends a job, but is also what the other ranks meet after one of them has crashed."""
    is_told: bool = False
    """Our own task reports it, with particulars that say more than `meaning` and `fix`."""


_HANGS = ("nccl_timeout", "fabric_error", "rendezvous_timeout")
FREE_THE_GPU = (
    "Find the other process with `nvidia-smi` on that node. End it if it is yours, such as a "
    "notebook's kernel, an earlier server or a rank on the wrong GPU; if not, tell the "
    "administrator and use another node."
)

CAUSES = (
    Cause(
        "cuda_oom",
        (
            r"(?:cuda|hip\b|gpu\b).{0,40}out of memory",
            r"(?:cuda|torch)\.outofmemoryerror",
            r"cuda_error_out_of_memory",
            r"cudaerrormemoryallocation",
            r"cu(?:blas|dnn)_status_alloc_failed",
        ),
        "The GPU ran out of memory.",
        "Lower the micro-batch or the sequence length; the global batch can stay the same.",
        mistaken_for=_HANGS,
    ),
    Cause(
        "gpu_busy",
        (r"is less than desired gpu memory utilization", r"device(?:s|\(s\)) .{0,6} busy or unav"),
        "Another process is using the GPU.",
        f"{FREE_THE_GPU} To share the card on purpose, lower vLLM's `--gpu-memory-utilization`.",
    ),
    Cause(
        "host_oom",
        (
            r"oom[-_ ]kill(?!.{0,12}\b0\b)",
            r"out of memory(?:\s*+$|: kill)",
            r"\bout_of_me(?:mory|\+)",
            r"exceeded (?:job |step )?memory limit",
            r"\b(?:_array)?memoryerror\b",
            r"defaultcpuallocator: not enough memory",
            r"std::bad_alloc",
            r"can(?:no|')t allocate memory",
        ),
        "The job used more of the node's memory than it was given.",
        "Raise `memory_gib` (the script's `--mem`), or use fewer data-loader workers.",
        mistaken_for=_HANGS,
    ),
    Cause(
        "shared_memory",
        (
            r"(?:/dev/shm|</torch_).{0,120}no space left",
            r"no space left.{0,60}/dev/shm",
            r"(?:insufficient|out of|unable to allocate) shared memory",
            r"error while creating shared memory segment(?!.{0,120}error: (?!no space))",
            r"failed to extend /dev/shm",
            r"posix_fallocate failed.{0,4}no space left",
        ),
        "The node's shared memory, /dev/shm, is full. Data-loader workers and NCCL pass tensors "
        "through it.",
        "Use fewer data-loader workers, and look for files left behind with `df -h /dev/shm` on "
        "the node. In a container, mount the host's /dev/shm or raise `--shm-size`.",
        mistaken_for=("disk_quota", *_HANGS),
    ),
    Cause(
        "locked_memory",
        (
            r"ibv_(?:reg_\w{0,12}|create_[cq][qp])(?:\(.{0,120}\))? failed.{0,60}allocate memory",
            r"ibv_(?:reg_mr|create_[cq][qp]) failed\s*+$",
            r"(?:register|pin|lock) memory.{0,120}allocate memory",
        ),
        "The network adapter could not pin memory, most often because the limit on locked "
        "memory is too low. More `--mem` will not help.",
        "`ulimit -l` inside the job should say unlimited. Submit with `--propagate=NONE`, so "
        "that the login node's limit is not passed on, or ask the administrator to raise memlock.",
        mistaken_for=("host_oom", *_HANGS),
    ),
    Cause(
        "time_limit",
        (
            r"due to time limit",
            r"time limit (?:exhausted|exceeded|reached)",
            r"state[=:] ?timeout",
            r"job .{0,20}exceeded its time limit",
        ),
        "The job reached its time limit.",
        "Raise `minutes` (the script's `--time`), or do fewer steps.",
        secondary=True,
    ),
    Cause(
        "preempted",
        (r"due to preemption", r"state[=:] ?preempted"),
        "Slurm preempted the job: it gave the nodes to one of higher priority.",
        "Run it again from its last checkpoint. With `--requeue` Slurm does that for you; or "
        "choose a partition or QOS that is not preempted.",
        secondary=True,
    ),
    Cause(
        "node_failure",
        (r"due to node failure", r"error: node failure on", r"state[=:] ?node_fail"),
        "A node failed under the job. The job itself did nothing wrong.",
        "Run it again from its last checkpoint. If the same node fails again, leave it out "
        "(`sbatch --exclude=NODE`) and tell the administrator.",
        mistaken_for=_HANGS,
    ),
    Cause(
        "gpu_fault",
        (
            r"uncorrectable (?:ecc|nvlink) error",
            r"cuda_?error_?(?:ecc|nvlink)_?uncorrectable",
            r"(?:contained|double bit) ecc error",
            r"fallen off the bus",
            r"gpu is lost",
            r"unable to determine the device handle for gpu",
        ),
        "A GPU, its memory or its NVLink has a hardware fault.",
        "Run it again on another node (`sbatch --exclude=NODE`), and give the administrator the "
        "node's name and this line, so that the node is drained.",
        mistaken_for=_HANGS,
    ),
    Cause(
        "duplicate_gpu",
        (r"duplicate gpu detected",),
        "Two ranks took the same GPU, which NCCL does not allow.",
        "Start no more ranks on a node than it was given GPUs (`--nproc-per-node`), and have "
        "each call `torch.cuda.set_device(LOCAL_RANK)` before its first collective.",
    ),
    Cause(
        "fabric_error",
        (
            r"net/ib.{0,6}got completion",
            r"ibv_modify_qp failed",
            r"net/ofi.{0,80}completed with error",
            r"transport retry count(?:er)? exceeded",
        ),
        "The network between the nodes (InfiniBand, RoCE or EFA) failed to deliver a message.",
        "If it fails at the start, check NCCL_IB_HCA and NCCL_IB_GID_INDEX in the site file. If "
        "it had been running, a link or the peer went down: look at `ibstat` on both nodes, "
        "leave them out (`sbatch --exclude=NODE`), and tell the administrator.",
        mistaken_for=("nccl_timeout",),
        secondary=True,
    ),
    Cause(
        "hang",
        (r"taskerror: the job hangs",),
        "The watchdog ended a training that had stopped moving. Its message names the rank that "
        "never arrived, and that rank's line.",
        "Read each rank's stack in `stacks/hang.txt`. If a rank is only slow, raise "
        "`dist_env.timeout_minutes`.",
        mistaken_for=("nccl_timeout",),
        secondary=True,
        is_told=True,
    ),
    Cause(
        "not_finite",
        (r"taskerror: the \w{1,20} is (?:nan|-?inf) at step",),
        "The loss or the gradient's norm was NaN or infinite. That step was not saved.",
        "Lower the learning rate, or warm up for longer. Lesson 25 finds the layer.",
        is_told=True,
    ),
    Cause(
        "nccl_timeout",
        (
            r"watchdog caught collective",
            r"(?:nccl|collective).{0,80}\btimed out",
            r"(?:nccl|collective).{0,200}\btiming out",
            r"nccl operations have failed",
            r"nccl (?:communicator was aborted.{0,400})?timeout",
            r"watchdog got stuck",
        ),
        "The ranks waited in a collective for one that never arrived.",
        "Look for a rank that stopped or fell behind earlier in the log. If there is none, set "
        "NCCL_DEBUG=INFO and check the fabric's variables in the site file.",
        secondary=True,
    ),
    Cause(
        "rendezvous_timeout",
        (
            r"client socket has (?:timed out|failed to connect to any)",
            r"rendezvoustimeouterror",
            r"timed out after \d{1,9} seconds waiting for clients",
            r"timed out initializing process group",
        ),
        "The ranks did not all meet at the start: the rendezvous timed out.",
        "Check that every node started its ranks (one `srun` task a node, and `--nnodes` equal "
        "to the job's nodes), and that all can reach the rendezvous endpoint: its address must "
        "not be loopback, and no firewall may block its port.",
        secondary=True,
    ),
    Cause(
        "address_in_use",
        (
            r"eaddrinuse",
            r"address already in use",
            r"errno:? 98\b",
            r"port \d{1,5} is (?:already )?in use",
        ),
        "Another process on the node already holds the port.",
        "Give each job its own port: let torchrun choose one (port 0), or derive it from the "
        "job's id.",
    ),
    Cause(
        "hf_gated",
        (
            r"gatedrepoerror",
            r"access(?:ing)? (?:a )?gated repo",
            r"is a gated (?:dataset|model|repo)",
            r"access to (?:model|dataset) \S{1,200} is restricted",
        ),
        "The model or data set is gated on the Hub, and this account has no access.",
        "Accept its licence on its Hub page, run `hf auth login`, and fetch it before submitting.",
        mistaken_for=("hf_offline",),
    ),
    Cause(
        "hf_rate_limit",
        (
            r"too many requests.{0,80}(?:huggingface|hf)\.co",
            r"hfhubhttperror: .{0,120}\b429\b",
            r"http error 429 thrown while requesting",
        ),
        "The Hub refused with 429, too many requests. A cluster's nodes often share one address, "
        "and so one rate limit.",
        "Wait a few minutes, run `hf auth login`, and fetch the files once before submitting. "
        "Then set HF_HUB_OFFLINE=1, so that no rank asks the Hub.",
        mistaken_for=("hf_offline",),
    ),
    Cause(
        "hf_server_error",
        (r"server error(?::| ')[\w ':-]{0,50}https://huggingface\.co",),
        "The Hub was reached, and answered with an error of its own.",
        "Try again later. Fetch the files before submitting, so that a job does not need the Hub.",
        mistaken_for=("hf_offline",),
    ),
    Cause(
        "hf_offline",
        (
            r"localentrynotfounderror",
            r"offline ?mode ?is ?enabled",
            r"outgoing traffic has been disabled",
            r"couldn't connect to '?https?://\S{0,60}(?:huggingface|hf)\.",
            r"couldn't reach .{0,200} on the hub",
            r"host='huggingface\.co'.{0,400}(?:max retries|nameresolution|unreachable)",
        ),
        "The job asked the Hub for files that are not on disk, and jobs run offline.",
        "Check the name, fetch the files before submitting, and give the job their folder.",
    ),
    Cause(
        "disk_quota",
        (
            r"quota exceeded",
            r"errno (?:122|28)\b",
            r"no space left on device",
            r"os error (?:122|28)\b",
            r"\bedquot\b",
            r"\benospc\b",
            r"disk or your quota is full",
        ),
        "The disk, or your quota on it, is full.",
        "Free some space (`workshop clean` lists what can go), or point `storage` in the site "
        "file at a larger file system.",
        mistaken_for=("save_failed",),
    ),
    Cause(
        "save_failed",
        (
            r"pytorchstreamwriter failed writing",
            r"enforce fail at inline_container.{0,20}unexpected pos",
            r"error while serializing: i/?o ?error",
        ),
        "A checkpoint could not be written, most often because the disk or your quota is full.",
        "Check the free space and your quota there (`df -h`, `quota -s`), and free some "
        "(`workshop clean`). That checkpoint is incomplete: resume from the one before it.",
    ),
    Cause(
        "sbatch_invalid_account",
        (r"invalid account", r"account/partition combination"),
        "Slurm does not accept this account, or not with this partition.",
        "Set `account` in the site file to one that `sacctmgr show associations user=$USER` lists.",
    ),
    Cause(
        "sbatch_qos_limit",
        (r"violates accounting/qos policy", r"error:.{0,200}\b(?:qos|assoc)(?:max|grp|min)\w"),
        "The job would break a limit of your account or QOS.",
        "Wait for your other jobs to end, or ask for less. `sacctmgr show qos` lists the limits.",
    ),
    Cause(
        "nothing_to_train",
        (r"optimizer received no trainable parameters",),
        "Every weight is frozen. With LoRA, `target_modules` has matched no linear layer.",
        "Name the model's own layers in `peft.target_modules`. GPT-2 has none that LoRA can take.",
    ),
    Cause(
        "sbatch_node_config",
        (
            r"requested node configuration is not available",
            r"invalid generic resource",
            r"(?:memory specification|cpu count per node) can ?not be satisfied",
            r"more processors requested than permitted",
            r"node count specification invalid",
        ),
        "No node in the partition has what the job asks for.",
        "Make `node` and `partitions` in the site file match the cluster; `workshop doctor "
        "--draft` reads them from sinfo.",
    ),
    Cause(
        "inherited_slurm_env",
        (
            r"slurm_mem_per_.{0,80}mutually exclusive",
            r"cpu binding outside of job step allocation",
            r"cpus[-_]per[-_]task set by two different environment variables",
        ),
        "The job inherited Slurm's variables from the job that submitted it.",
        "Unset the SLURM_* variables (but not SLURM_CONF) before sbatch, as the workshop does.",
    ),
    Cause(
        "env_not_exported",
        (r"execve\(\): ?[^/\s][^:]{0,200}: no such file or directory",),
        "srun could not find the program, because the job's PATH did not reach it.",
        "After `--export=NONE`, use `srun --export=ALL`, or give the program's full path.",
    ),
)
BY_LABEL = {cause.label: cause for cause in CAUSES}

BY_STATE = {
    "TIMEOUT": "time_limit",
    "OUT_OF_MEMORY": "host_oom",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "node_failure",
}
"""Slurm's states that name a cause even when the log does not."""

# Failures that have no label of their own, but an obvious next step.
HINTS = (
    (r"invalid partition", "Set `partitions` in the site file to names that `sinfo` lists."),
    (r"Invalid qos", "Set `qos` in the site file to one that `sacctmgr show qos` lists."),
    (r"reservation", "Check `reservation` in the site file against `scontrol show reservation`."),
    (r"time limit is invalid", "Set `max_time` in the site file to the partition's limit."),
    (
        r"(apptainer|singularity): (command not found|No such file)",
        "List its module under `modules` in the site file. If the command has the other name "
        "here, set `runtime.kind` to that: `apptainer` or `singularity`.",
    ),
    (r"ModuleNotFoundError", "Run `workshop doctor` to check the Python that jobs use."),
    (r"driver.{0,80}too old", "Ask for a newer NVIDIA driver, or use a torch built for this one."),
    (
        r"SIGKILL|by signal: Killed",
        "A process was killed from outside, most often for memory. Try more `memory_gib`.",
    ),
    (
        r"pyxis",
        "The container did not start. Check the image's name and the mounts; enroot's own "
        "folders and hooks are for the administrator.",
    ),
    (
        r"out of resource: shared memory",
        "The kernel needs more on-chip memory than this GPU has. Use smaller blocks or fewer "
        "`num_stages`.",
    ),
    (
        r"RendezvousConnectionError",
        "The node that holds the rendezvous could not be reached. See whether it failed first, "
        "and check the endpoint's address.",
    ),
    (r"NCCL (error|WARN)", "Run it again with NCCL_DEBUG=INFO, and read the first `NCCL WARN`."),
    (r"cancelled", "Somebody cancelled the job. Run it again if that was not meant."),
)
