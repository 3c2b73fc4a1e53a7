"""The site file: everything that differs from one cluster to the next."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from workshop.jobs import yamlfile
from workshop.jobs.errors import WorkshopError, suggest
from workshop.jobs.sites import variables
from workshop.jobs.sites.credentials import is_secret
from workshop.jobs.sites.requests import Request, Requests
from workshop.jobs.sites.values import (
    Account,
    Directive,
    Line,
    Listed,
    Lower,
    MemoryOption,
    Origin,
    Place,
    PublicSetting,
    Setting,
    Tier,
    TimeLimit,
)
from workshop.jobs.slurm.directives import clusters_in
from workshop.jobs.yamlfile import Strict

SITE_VERSION = 1
SIZES = ("tiny", "standard", "full")


class Partitions(Strict):
    cpu: Line = ""
    """Partition for jobs that need no GPU. Empty means the cluster's default."""
    gpu: Line = ""
    """Partition for jobs that need a GPU. Empty means the cluster's default."""
    drill: Line = ""
    """On the practice cluster, the partition whose node lesson 08 takes down."""
    fleet: Line = ""
    """Partition for the jobs that judge nodes. Empty means the usual."""


class Node(Strict):
    gpus: int = Field(default=0, ge=0)
    """GPUs in one node. Larger jobs are spread over several nodes."""
    one_card: bool = False
    """For `local`: those GPUs are ranks on one card. Results and memory are real; speed is not."""
    jobs_per_card: int = Field(default=1, gt=0)
    """With `one_card`, how many jobs may use it at once. Only untimed jobs of one rank do."""
    gpu_type: Line = ""
    """The type of GPU to ask for, as in `--gres=gpu:TYPE:N`. Empty asks for any."""
    gpu_model: Line = ""
    """The card's name, such as `A100`, if `gpu_type` does not say. It decides if FP8 is allowed."""
    gpu_memory_gib: float | None = Field(default=None, gt=0)
    """Memory of one GPU. Small cards get smaller micro-batches and models."""
    cpus: int | None = Field(default=None, gt=0)
    """CPUs in one node. No job asks for more."""
    memory_gib: float | None = Field(default=None, gt=0)
    """Memory in one node. No job asks for more."""
    min_cpus_per_gpu: int = Field(default=1, gt=0)
    """Fewest CPUs that a job must take with each GPU."""
    max_cpus_per_gpu: int | None = Field(default=None, gt=0)
    """Most CPUs that it may take with each."""
    max_memory_gib_per_gpu: float | None = Field(default=None, gt=0)
    """Most main memory that it may take with each."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min_cpus_per_gpu > (self.max_cpus_per_gpu or self.min_cpus_per_gpu):
            raise ValueError("min_cpus_per_gpu is above max_cpus_per_gpu.\nFix: swap them.")
        return self


class CpuNode(Strict):
    cpus: int | None = Field(default=None, gt=0)
    """CPUs in a node of `partitions.cpu`, if those differ from `node`."""
    memory_gib: float | None = Field(default=None, gt=0)
    """The same for its memory."""


class Runtime(Strict):
    kind: Annotated[Literal["venv", "apptainer", "singularity", "pyxis"], Lower] = "venv"
    """How a job gets its Python packages: `venv`, `apptainer`, `singularity` or `pyxis`."""
    python: Place = ""
    """The Python that jobs run. Empty means the workshop's own, or `python` in a container."""
    image: Place = ""
    """The container image, for all but `venv`."""
    overlay: Place = ""
    """For `apptainer` and `singularity`, an image with more packages. Jobs mount it read-only."""
    nsys: Place = ""
    """Nsight Systems' command as jobs see it. Empty means the `nsys` on your PATH, if any."""
    nccl_tests: Place = ""
    """The folder of `all_reduce_perf` and its like. Empty means those on your PATH, if any."""
    binds: Annotated[tuple[Place, ...], Listed] = ()
    """More folders to mount in the container. The workshop's own are always mounted."""

    @model_validator(mode="after")
    def _has_image(self) -> Self:
        if self.kind != "venv" and not self.image:
            raise ValueError(f"{self.kind} needs an image.\nFix: add `image:` to this section.")
        if self.overlay and self.kind not in ("apptainer", "singularity"):
            raise ValueError(f"{self.kind} takes no overlay.\nFix: remove `overlay:`.")
        return self


class Storage(Strict):
    workdir: Place = ""
    """Where the workshop writes. Empty means `work/` in the course folder."""
    runs: Place = "runs"
    """Scripts, logs and records: small files. A relative path is inside the workdir."""
    data: Place = "data"
    """Downloads, tokenizers and data sets."""
    checkpoints: Place = "checkpoints"
    """Checkpoints and exported models: large files."""
    kit: Place = ""
    """What `workshop stage` made. Its downloads and finished prerequisites are used in place."""
    room: Place = ""
    """A folder of mode 1733, where attendees who opt in leave notes for `workshop room`."""
    delay_seconds: float = Field(default=60, ge=0)
    """How long a file from one node may take to show on another. `doctor` measures it."""


class Health(Strict):
    history: Place = "cluster/history.jsonl"
    """Where readings are kept. A relative path is inside the workdir."""
    tiers: Annotated[tuple[Tier, ...], Listed] = ()
    """`NAME=folder` for each storage to measure, besides that for checkpoints."""
    fabric: bool | None = None
    """Whether a node must have a fabric. By default it must if it has several GPUs, unless they
    are PCIe cards. With `false`, the gate leaves the fabric's checks out."""
    fabric_ports: int | None = Field(default=None, gt=0)
    """Fabric ports that must be active in each node."""
    min_fabric_gbps: float | None = Field(default=None, gt=0)
    """Least rate of each of those ports."""
    management: Annotated[tuple[Line, ...], Listed] = ()
    """Adapters that are no part of the fabric, such as `mlx5_1`."""
    loopback: bool = True
    """False if a node's adapters cannot reach each other, so that the gate cannot load them."""
    kernel_log: bool = True
    """False if jobs may not read the kernel's log. Xids from before a job then go unseen."""
    max_temperature_c: float = Field(default=85, gt=0)
    """Most that a GPU may read."""
    peak_tflops: float | None = Field(default=None, gt=0)
    """What MFU is a share of. By default the data sheet's peak, or else a measured matmul."""
    min_mfu: float | None = Field(default=None, gt=0, lt=1)
    """Least MFU of any GPU, such as 0.4."""
    min_all_reduce_gb_per_s: float | None = Field(default=None, gt=0)
    """Least bus bandwidth within a node, at the largest message. By default, from its links."""
    min_pair_gb_per_s: float | None = Field(default=None, gt=0)
    """The same between two nodes. By default, from their ports."""
    min_loopback_gb_per_s: float | None = Field(default=None, gt=0)
    """The same for a node's all-reduce through its own adapters. By default, from its ports."""
    min_storage_gb_per_s: float | None = Field(default=None, gt=0)
    """Least rate at which one node saves a checkpoint, and loads it."""
    min_total_storage_gb_per_s: float | None = Field(default=None, gt=0)
    """The same for all nodes at once, added up. By default, the limit for one."""
    max_recovery_seconds: float | None = Field(default=None, gt=0)
    """Longest time from a kill to the first new step."""
    compute_tolerance: float | None = Field(default=None, gt=0, lt=1)
    """How far under the fleet's median a matmul rate or MFU may be, such as 0.05."""
    collectives_tolerance: float | None = Field(default=None, gt=0, lt=1)
    """The same for bandwidth."""
    storage_tolerance: float | None = Field(default=None, gt=0, lt=1)
    """The same for storage."""
    drift_tolerance: float | None = Field(default=None, gt=0, lt=1)
    """How much worse than its own last seven days a node may be."""


class Site(Strict):
    version: int = Field(default=SITE_VERSION, ge=1)
    """Format of this file."""
    name: Line = "site"
    """Shown in tables and stored in run records."""
    scheduler: Annotated[Literal["slurm", "local"], Lower] = "slurm"
    """`slurm` submits with sbatch. `local` runs the same scripts here with bash."""
    size: Annotated[Literal["tiny", "standard", "full"], Lower] = "tiny"
    """The size that lessons use unless told otherwise."""
    cpu_only: bool = False
    """True if the site has no GPU. Otherwise a job fails when a GPU it asked for is missing."""
    account: Account = ""
    """For `--account`. It may hold a variable, such as `$USER`. Empty means each user's own."""
    qos: Line = ""
    """For `--qos`."""
    reservation: Line = ""
    """For `--reservation`."""
    constraint: Line = ""
    """For `--constraint`."""
    gpus_by: Annotated[Literal["gres", "gpus-per-node", "partition"], Lower] = "gres"
    """The option that asks for GPUs: `gres`, `gpus-per-node`, or just the `partition`."""
    memory_by: MemoryOption = "mem"
    """The option that asks for memory: `mem`, `mem-per-cpu`, or `none`."""
    max_time: TimeLimit = "UNLIMITED"
    """Longest job allowed, as Slurm writes it, such as `04:00:00`. No job asks for more."""
    max_nodes: int | None = Field(default=None, gt=0)
    """Most nodes that a job can get. From 2, lessons spread their ranks over two nodes."""
    portal: Origin = ""
    """Open OnDemand's address, `https://HOST`. Its JupyterLab takes requests from no other site."""
    partitions: Partitions = Partitions()
    requests: Requests = Requests()
    node: Node = Node()
    cpu_node: CpuNode = CpuNode()
    runtime: Runtime = Runtime()
    storage: Storage = Storage()
    health: Health = Health()
    modules: Annotated[tuple[Line, ...], Listed] = ()
    """Environment modules that each job loads."""
    environment: Annotated[tuple[PublicSetting, ...], Listed] = ()
    """`NAME=value` settings for each job. `$NAME` is expanded in the job, and `$$` is a `$`."""
    directives: Annotated[tuple[Directive, ...], Listed] = ()
    """More `#SBATCH` options for each job, such as `--licenses=scratch`."""
    poll_seconds: float = Field(default=10, gt=0)
    """Least time between two questions to the scheduler while waiting."""
    _secrets: dict[str, str] = PrivateAttr(default_factory=dict)

    @property
    def secrets(self) -> dict[str, str]:
        """The file's secret variables. They are in no field, so no template or dump holds them.

        Whoever starts a job must add them to its environment.
        """
        return dict(self._secrets)

    def node_for(self, *, on_gpu: bool) -> Node:
        """The shape of the nodes that such a job goes to."""
        own = {} if on_gpu else self.cpu_node.model_dump(exclude_none=True)
        return self.node.model_copy(update=own)

    def for_job(self, *, gpus: int = 0, nodes: int = 1) -> Self:
        """The site as such a job sees it: with its own account, QOS, directives and so on."""
        asks = self.requests
        is_large = nodes > 1 or gpus >= (asks.large.from_gpus or gpus + 1)
        return self._with(asks.gpu if gpus else asks.cpu, *([asks.large] if is_large else []))

    def for_portal(self) -> Self:
        """The same for a JupyterLab under Open OnDemand. env/ood/submit.yml.erb does this too."""
        partition = self.requests.portal.partition or self.partitions.cpu
        partitions = self.partitions.model_copy(update={"cpu": partition})
        view = self._with(self.requests.cpu, self.requests.portal)
        return view.model_copy(update={"partitions": partitions})

    def views(self) -> list[Self]:
        """The site as each kind of job sees it."""
        jobs = [self.for_job(gpus=gpus, nodes=nodes) for nodes in (1, 2) for gpus in (1, 0)]
        return [*jobs, self.for_portal()]

    @property
    def clusters(self) -> list[str]:
        """Those that `--clusters` names among the directives."""
        return clusters_in(dict(line.partition("=")[::2] for line in self.directives))

    @property
    def all_clusters(self) -> list[str]:
        """The `--clusters` of each kind of job. It is '' for those that stay on this one."""
        return sorted({",".join(view.clusters) for view in self.views()})

    def _with(self, *requests: Request) -> Self:
        changes: dict[str, object] = {}
        directives = self.directives
        for request in requests:
            changes |= request.model_dump(include=set(Request.model_fields), exclude_none=True)
            replaced = {line.partition("=")[0] for line in request.directives}
            kept = (line for line in directives if line.partition("=")[0] not in replaced)
            directives = (*kept, *request.directives)
        return self.model_copy(update=changes | {"directives": directives})

    @model_validator(mode="after")
    def _has_hardware(self) -> Self:
        if not self.cpu_only and self.node.gpus == 0:
            raise ValueError(
                "this site lists no GPUs and is not declared CPU-only.\n"
                "Fix: set `gpus:` under `node:`, or add `cpu_only: true`."
            )
        if self.node.one_card and (self.scheduler != "local" or self.cpu_only):
            raise ValueError(
                "`one_card` is for a machine with a GPU and no Slurm.\n"
                "Fix: remove it, or set `scheduler: local` and remove `cpu_only`."
            )
        if self.node.jobs_per_card > 1 and not self.node.one_card:
            raise ValueError("`jobs_per_card` needs `one_card`.\nFix: add `one_card: true`.")
        if self.scheduler == "local" and self.gpus_by == "partition":
            raise ValueError("a local site has no partitions.\nFix: remove `gpus_by`.")
        if self.scheduler == "local" and self.runtime.kind == "pyxis":
            raise ValueError("Pyxis is a Slurm plug-in.\nFix: set `scheduler: slurm`.")
        return self


class _SiteFile(Site):
    """A site as it was written, with its secrets still among its settings."""

    environment: Annotated[tuple[Setting, ...], Listed] = ()

    def with_secrets_apart(self) -> Site:
        # `--export=ALL,NAME=value` is a second way to set a variable. `environment` wins over it.
        exports = [line for line in self.directives if line.startswith("--export=")]
        exported = [item for line in exports for item in line.partition("=")[2].split(",")]
        last = {item.partition("=")[0]: item for item in (*exported, *self.environment)}
        secrets = {name: variables.secret(item) for name, item in last.items() if is_secret(item)}

        def public(items: Iterable[str]) -> list[str]:
            return [i for i in items if not is_secret(i) and i.partition("=")[0] not in secrets]

        directives = [line for line in self.directives if line not in exports]
        if exports:
            # sbatch heeds the last such line, and passes on a bare name from its own environment.
            kept = public(exports[-1].partition("=")[2].split(","))
            kept = [item for item in kept if not secrets or item.upper() not in ("NONE", "NIL")]
            directives.append("--export=" + ",".join([*kept, *secrets] or ["NONE"]))
        changes = {"environment": tuple(public(self.environment)), "directives": tuple(directives)}
        site = Site.model_construct(self.model_fields_set, **dict(self) | changes)
        site._secrets = secrets
        return site


LOCAL = Site(name="local", scheduler="local", cpu_only=True)


def find_site(given: str | Path | None, root: Path) -> Path | None:
    """The site file in force: the one given, $WORKSHOP_SITE, or a site.yaml here or in `root`."""
    named = given or os.environ.get("WORKSHOP_SITE")
    if not named:
        return next((p for p in (Path.cwd() / "site.yaml", root / "site.yaml") if p.exists()), None)
    examples = {path.stem: path for path in (root / "env" / "sites").glob("*.yaml")}
    path = Path(named).expanduser()
    if path.is_file():
        return path.absolute()
    if str(named) in examples:
        return examples[str(named)]
    raise WorkshopError(
        "there is no such site file.",
        fix="give a file's path or an example's name; " + suggest(str(named), examples),
        file=path,
    )


def load_site(path: Path | None) -> Site:
    if path is None:
        return LOCAL
    site = yamlfile.load(path, _SiteFile, newest_version=SITE_VERSION).with_secrets_apart()
    if account := os.environ.get("WORKSHOP_ACCOUNT", "").strip():
        if not account.isprintable():
            raise WorkshopError("$WORKSHOP_ACCOUNT must be one line.", fix="set it again.")
        return site.model_copy(update={"account": account})
    return site


def check_size(size: str) -> str:
    if size.lower() not in SIZES:
        raise WorkshopError(f"there is no size '{size}'.", fix=suggest(size, SIZES))
    return size.lower()
