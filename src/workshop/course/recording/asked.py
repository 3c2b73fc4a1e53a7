"""The runs that the lessons ask for. Only these are of today's code, site and stand-ins.

A workdir also holds the runs of earlier calls, which say nothing of what stood in for a download.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from workshop.jobs.files import read_json_lines
from workshop.jobs.runs.orders import Order


class Asked(BaseModel):
    """A run, which need not have started, and whose folder may since have been deleted."""

    folder: Path
    job: str
    parameters: dict[str, Any]
    needs: list[Path]


def note(order: Order, file: Path) -> None:
    """Add it to the file, with all that it needs."""
    needs = [need.folder for need in order.needs]
    run = Asked(folder=order.folder, job=order.name, parameters=order.parameters, needs=needs)
    for need in order.needs:
        note(need, file)
    with file.open("a", encoding="utf-8") as stream:
        stream.write(f"{run.model_dump_json()}\n")


def read(files: Iterable[Path]) -> dict[Path, Asked]:
    runs = (Asked.model_validate(row) for file in files for row in read_json_lines(file))
    return {run.folder: run for run in runs}
