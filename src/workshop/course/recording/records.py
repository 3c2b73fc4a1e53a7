"""Choosing one of each job's runs, and writing it as a reference."""

from __future__ import annotations

import json
import re
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from workshop.course import references
from workshop.course.recording.asked import Asked
from workshop.course.recording.stand_ins import StandIn
from workshop.jobs.files import read_text, write_text
from workshop.jobs.rendering.definition import job_names, load_definition
from workshop.jobs.runs.dispatch import Dispatcher
from workshop.jobs.runs.record import Record, read_record
from workshop.jobs.sites.context import Context


def anonymous(text: str, context: Context) -> str:
    """Without this machine's name, and with only the last part of each path in its folders."""
    folders = {str(p) for p in (context.workdir, Path.cwd(), Path.home()) if p.name}
    for folder in sorted(folders, key=len, reverse=True):
        text = re.sub(rf"{re.escape(folder)}(?![\w.-])(?:/[^\s\"'/]+(?=/))*/?", "", text)
    return re.sub(rf"\b{re.escape(socket.gethostname())}\b", "node1", text)


def _used(
    run: Asked, asked: Mapping[Path, Asked], root: Path, stand_ins: Sequence[StandIn]
) -> Iterator[str]:
    """By this run or one that it needed: it had that value, and read it or handed it on."""
    definition = load_definition(root, run.job)
    names = {*definition.inputs, *definition.handed_on}
    read = {name: value for name, value in run.parameters.items() if name in names}
    for item in stand_ins:
        if item.job in (run.job, definition.like) and read.get(item.parameter) == item.value:
            yield item.words
    for folder in run.needs:
        yield from _used(asked[folder], asked, root, stand_ins)


def _chosen(context: Context, asked: Collection[Path]) -> dict[str, tuple[Path, Record]]:
    """Of each job's finished runs on GPUs, the newest of those nearest to its own parameters."""

    def merit(run: tuple[Path, Record]) -> tuple[int, float]:
        usual = load_definition(context.root, run[1].job).usual(context.size)
        changes = sum(run[1].parameters.get(name) != value for name, value in usual.items())
        return -changes, run[1].submitted_at

    known = set(job_names(context.root))
    runs = [
        (folder, record)
        for folder in Dispatcher(context).folders()
        if folder in asked
        and (record := read_record(folder)).state == "COMPLETED"
        and record.job in known
        and record.size == context.size
        and not (record.stale or record.edits)
        and (record.parameters["gpus"] or context.site.cpu_only)
    ]
    return {run[1].job: run for run in sorted(runs, key=merit)}


def write_all(
    context: Context, out: Path, asked: Mapping[Path, Asked], stand_ins: Sequence[StandIn]
) -> list[Path]:
    written = []
    for job, (folder, record) in _chosen(context, asked).items():
        name = f"{job[:2]}-{job.partition('/')[2].lstrip('0123456789_')}"
        shown = (context.root / "book" / "reference" / name).glob("*")
        files = [Path(record.artifact) / file.name for file in shown if record.artifact]
        references.keep(folder, path := out / f"{name}.json", list(filter(Path.exists, files)))
        words = sorted(set(_used(asked[folder], asked, context.root, stand_ins)))
        text = read_text(path).replace("{\n", f'{{\n "stand_ins": {json.dumps(words)},\n', 1)
        write_text(path, anonymous(text, context))
        written.append(path)
    return written
