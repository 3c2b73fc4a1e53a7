"""Fitting what a job needs to the nodes that a site has."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workshop.jobs.errors import WorkshopError
from workshop.jobs.sites.site import Site
from workshop.jobs.slurm.parsing import hosts_in, minutes_in

# Parameters that every job has. `cpus` and `memory_gib` are for each rank; `ranks` counts only
# without GPUs, as there is otherwise one rank for each; `array` is a number of tasks.
DEFAULTS: dict[str, Any] = {
    "gpus": 0, "ranks": 1, "nodes": 1, "cpus": 1, "memory_gib": 2.0, "minutes": 10.0, "array": 0,
}  # fmt: skip


@dataclass(frozen=True)
class Resources:
    device: str
    partition: str
    nodes: int
    ranks: int
    ranks_per_node: int
    gpus_per_node: int
    cpus_per_node: int
    threads_per_rank: int
    memory_gib: int
    minutes: float
    array: int
    nodelist: str = ""
    in_fleet: bool = False


def named_nodes(nodelist: str) -> list[str]:
    """The nodes in a list such as `gpu[01-04],gpu09`, each once."""
    name = r"(?:[\w.-]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+"
    is_list = re.fullmatch(rf"\s*{name}(?:[,\s]+{name})*[,\s]*", nodelist, re.ASCII)
    if not (is_list and (nodes := hosts_in(nodelist))):
        raise WorkshopError(
            f"{nodelist!r} is no list of nodes.", fix="write it as gpu[01-04],gpu09."
        )
    return nodes


def on_nodes(asked: Mapping[str, Any], site: Site, *, whole: bool) -> dict[str, Any]:
    """What follows from a `nodelist`, and from taking every GPU of the nodes."""
    changes: dict[str, Any] = {}
    nodes = asked["nodes"]
    if asked.get("nodelist"):
        if site.scheduler != "slurm":
            raise WorkshopError(
                f"the site '{site.name}' has no Slurm, and so no nodes to name.",
                fix="name no node to use this machine, or give a Slurm site.",
            )
        nodes = len(names := named_nodes(asked["nodelist"]))
        changes = {"nodelist": ",".join(names), "nodes": nodes}
    if whole and nodes > 0:
        for key in filter(asked.get, ("gpus", "ranks")):
            changes[key] = nodes * math.ceil(asked[key] / nodes)
        # On one card, more ranks than the job asks for would measure only each other.
        if asked["gpus"] and not (site.cpu_only or site.node.one_card):
            changes["gpus"] = nodes * site.node.gpus
    return changes


def fit(asked: Mapping[str, Any], site: Site) -> Resources:
    """Use the fewest nodes that share the ranks evenly, within the site's limits."""
    for name in DEFAULTS:
        if asked[name] < 0 or (asked[name] == 0 and name not in ("gpus", "array")):
            raise WorkshopError(f"{name} cannot be {asked[name]}.", fix="give a positive number.")
    on_gpu = asked["gpus"] > 0 and not site.cpu_only
    ranks = asked["gpus"] or asked["ranks"]
    most = site.node.gpus if on_gpu else ranks
    nodes = asked["nodes"]
    if ranks % nodes:
        raise WorkshopError(
            f"{ranks} rank(s) cannot be shared evenly by {nodes} nodes.",
            fix="make gpus (or ranks) a multiple of nodes.",
        )
    while ranks % nodes or ranks // nodes > most:
        nodes += 1
    per_node = ranks // nodes
    node, gpus = site.node_for(on_gpu=on_gpu), per_node if on_gpu else 0
    most_cpus = min(node.cpus or math.inf, gpus * (node.max_cpus_per_gpu or 0) or math.inf)
    most_gib = min(
        node.memory_gib or math.inf, gpus * (node.max_memory_gib_per_gpu or 0) or math.inf
    )
    cpus = int(min(asked["cpus"] * per_node, most_cpus))
    memory_gib = min(math.ceil(asked["memory_gib"] * per_node), most_gib)
    max_time = site.for_job(gpus=gpus * nodes, nodes=nodes).max_time
    usual = site.partitions.gpu if on_gpu else site.partitions.cpu
    # A job that can be sent to named nodes is one that judges them, whether or not it names any.
    in_fleet = "nodelist" in asked and site.scheduler == "slurm" and bool(site.partitions.fleet)
    return Resources(
        device="cuda" if on_gpu else "cpu",
        partition=site.partitions.fleet if in_fleet else usual,
        nodes=nodes,
        ranks=ranks,
        ranks_per_node=per_node,
        gpus_per_node=gpus,
        cpus_per_node=int(min(max(cpus, gpus * node.min_cpus_per_gpu), most_cpus)),
        threads_per_rank=max(1, cpus // per_node),
        memory_gib=max(1, int(memory_gib)),
        minutes=min(asked["minutes"], minutes_in(max_time)),
        array=asked["array"],
        nodelist=asked.get("nodelist", ""),
        in_fleet=in_fleet,
    )
