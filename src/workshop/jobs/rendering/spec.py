"""A job as plain data: a definition, with its parameters settled for one size and site."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workshop.jobs.errors import WorkshopError
from workshop.jobs.inputs.sources import Source, source_for
from workshop.jobs.rendering.definition import Definition
from workshop.jobs.sites import abilities
from workshop.jobs.sites.context import Context
from workshop.jobs.sites.resources import Resources


@dataclasses.dataclass(frozen=True, eq=False)
class JobSpec:
    """Get one from `parameters.resolve`."""

    context: Context
    name: str
    definition: Definition
    changes: Mapping[str, Any]
    """The parameters that were given."""
    parameters: dict[str, Any]
    resources: Resources
    needs: dict[str, JobSpec]
    inherited: frozenset[str] = frozenset()
    """The `matches` of the job that this one replaces."""
    varied: frozenset[str] = frozenset()
    """The parameters that were given to `replace`."""

    @property
    def lesson(self) -> str:
        return self.name.partition("/")[0]

    @property
    def stem(self) -> str:
        return self.name.partition("/")[2]

    @property
    def settings(self) -> set[str]:
        """`name=value` for each parameter that makes this job a variant.

        What a job is first given to read does not, so its edits follow it to other inputs.
        """
        definition = self.definition
        given = {name for name, value in self.changes.items() if value is not None}
        reads = {*definition.inputs, *definition.folders, *definition.handed_on} - self.varied
        return {f"{name}={self.parameters[name]!r}" for name in given - reads - {"insist"}}

    @property
    def matches(self) -> set[str]:
        """The settings that this job has, or had before it was replaced."""
        return {f"{name}={value!r}" for name, value in self.parameters.items()} | self.inherited

    @property
    def inputs(self) -> dict[str, Source]:
        return {
            name: source_for(self.parameters[name], kind, self.context)
            for name, kind in self.definition.inputs.items()
            if self.parameters[name]
        }

    @property
    def folders(self) -> dict[str, Path]:
        names = filter(self.parameters.get, self.definition.folders)
        return {name: Path(self.parameters[name]) for name in names}

    @property
    def obstacle(self) -> WorkshopError | None:
        """Why this site cannot run it."""
        chosen = (self.parameters.get(name, "") for name in ("dtype", "engine"))
        requires = {*self.definition.requires, *chosen}
        return abilities.obstacle(self.context.site, requires, self.resources)

    def check_inputs(self) -> None:
        """Raise if this job, or one that it needs, names a file that cannot be read."""
        for source in self.inputs.values():
            source.fingerprint()
        for need in self.needs.values():
            need.check_inputs()
