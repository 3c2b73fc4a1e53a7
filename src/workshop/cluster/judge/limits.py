"""The limits in force: the site file's, and where it is silent the defaults for its GPU."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from workshop.jobs.errors import WorkshopError, suggest
from workshop.jobs.sites import abilities
from workshop.jobs.sites.context import Context
from workshop.jobs.sites.site import Health, Site
from workshop.planning.hardware import Card, card_named

_GPU = {
    "compute_tolerance": 0.05,
    "collectives_tolerance": 0.10,
    "storage_tolerance": 0.15,
    "drift_tolerance": 0.05,
    "min_storage_gb_per_s": 0.5,
    "max_recovery_seconds": 120.0,
}
# Shared cores can halve a speed from one second to the next, so only a gross fault shows there.
_CPU = {name: 0.65 for name in _GPU if name.endswith("_tolerance")} | {
    "min_mfu": 0.02,
    "min_all_reduce_gb_per_s": 0.02,
    "min_storage_gb_per_s": 0.005,
    "max_recovery_seconds": 240.0,
}
# The least MFU, by how a card's name starts. Only the H100's and the H200's are measured.
_LEAST_MFU = {
    0.30: ("B200", "GB200", "H200 NVL", "H100 NVL", "H100 PCIe"),
    0.45: ("H200", "H100"),
    0.40: ("GH200", "A100"),
    0.25: ("L40S", "A10G", "A40", "A30", "RTX PRO 6000"),
    0.20: ("L4", "A10"),
}


class Limits(Health):
    """With what the site file says of its nodes, for readings that come with no snapshot."""

    card_name: str = Field(default="", exclude=True)
    gpus: int = Field(default=0, exclude=True)

    @property
    def card(self) -> Card | None:
        return card_named(self.card_name)

    @property
    def expects_fabric(self) -> bool:
        if self.fabric is not None or self.fabric_ports:
            return bool(self.fabric or self.fabric_ports)
        return self.gpus > 1 and (self.card is None or self.card.nvlinks > 0)


def least_mfu(card: Card | None) -> float | None:
    name = card.name if card else ""
    return next((mfu for mfu, starts in _LEAST_MFU.items() if name.startswith(starts)), None)


def defaults(site: Site) -> dict[str, Any]:
    if site.cpu_only:
        return _CPU
    card = abilities.card(site)
    of_one_gpu = _GPU | {"min_mfu": least_mfu(card)}
    if site.node.one_card:  # Its ranks talk over loopback, to which no link's floor applies.
        return of_one_gpu
    return of_one_gpu | {"card_name": card.name if card else "", "gpus": site.node.gpus}


def limits_for(site: Site, size: str = "") -> Limits:
    """A limit is None if this hardware has no default, or if it follows from each node's links.

    Size `tiny` measures CPUs, to which the limits of a site with GPUs do not apply.
    """
    if size == "tiny" and not site.cpu_only:
        kept = site.health.model_dump(include={"history", "tiers", "management", "kernel_log"})
        return Limits.model_validate(_CPU | kept)
    return Limits.model_validate(defaults(site) | site.health.model_dump(exclude_none=True))


def changed(limits: Limits, changes: dict[str, Any]) -> Limits:
    for name in changes.keys() - Health.model_fields.keys():
        raise WorkshopError(f"there is no limit '{name}'.", fix=suggest(name, Health.model_fields))
    given = {name: value for name, value in changes.items() if value is not None}
    try:
        return Limits.model_validate(dict(limits) | given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]} cannot be {first['input']!r} ({first['msg']})."
        raise WorkshopError(problem) from error


def history_file(context: Context) -> Path:
    return context.workdir / context.site.health.history
