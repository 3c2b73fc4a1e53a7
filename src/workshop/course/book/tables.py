"""The book's generated tables, as Markdown: each is made from the code or records it describes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from workshop.cluster.metrics import METRICS
from workshop.course import references
from workshop.course.book import gate_tables, interface
from workshop.course.instructor import timetables
from workshop.display import plots, widgets
from workshop.display.topics.speed import tables as speed_tables
from workshop.jobs.failures.causes import CAUSES
from workshop.jobs.rendering.definition import Definition, job_names, load_definition
from workshop.jobs.runs.notes import Note
from workshop.jobs.runs.record import Record
from workshop.jobs.sites.context import shipped_course
from workshop.jobs.sites.site import Site
from workshop.planning.hardware import CARDS
from workshop.planning.models import SHAPES


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(c).replace("|", r"\|") for c in line) + " |" for line in lines
    )


def _fields(
    model: type[BaseModel], prefix: str = "", listed: Collection[str] = ()
) -> Iterator[tuple[str, str, str]]:
    """Sections that share their keys have a description each, and the keys are listed once."""
    shared: set[str] = set()
    for name, field in model.model_fields.items():
        if name in listed:
            continue
        if isinstance(field.default, BaseModel):
            section = type(field.default)
            if field.description:
                yield f"`{prefix}{name}`", "", field.description
            yield from _fields(section, f"{prefix}{name}.", shared if field.description else ())
            shared |= set(section.model_fields) if field.description else set()
            continue
        default = (
            "" if field.is_required() or field.default in ("", None, (), {}, []) else field.default
        )
        shown = str(default).lower() if isinstance(default, bool) else default
        yield (
            f"`{prefix}{name}`",
            f"`{shown}`" if shown != "" else "",
            " ".join((field.description or "").split()),
        )


def _changed(root: Path, item: references.Reference) -> list[str]:
    """The parameters in which a record differs from its size, as that is defined now."""
    definition = load_definition(root, item.job)
    usual = definition.usual(item.size)
    # Where the size names no model, a path to the one that the course trained means the same.
    made = {need.unless for need in definition.needs.values() if not usual.get(need.unless)}
    return [n for n, value in usual.items() if item.parameters.get(n) != value and n not in made]


def _tested(root: Path) -> str:
    def version(item: references.Reference, name: str) -> str:
        return item.packages.get(name, "").partition("+")[0]

    def row(item: references.Reference) -> Sequence[object]:
        # A record with `revisions` is of a release that times the whole script.
        timed = "script" if "revisions" in item._data else "task"
        seconds, changed = f"{item._data['seconds']:.0f}", ", ".join(_changed(root, item))
        return f"`{item.job}`", item.size, seconds, timed, changed

    # Versions stand above a table: as columns they would push the last one off a laptop's page.
    groups: dict[str, list[references.Reference]] = {}
    for item in references.load_all(root):
        groups.setdefault(f"**{item.hardware}**, torch {version(item, 'torch')}", []).append(item)
    parts = []
    for title, items in sorted(groups.items()):
        used = sorted({version(item, "nemo_automodel") for item in items} - {""})
        parts.append(title + "".join(f", Automodel {number}" for number in used))
        parts.append(_table(["Job", "Size", "Seconds", "Timed", "Changed"], map(row, items)))
    return "\n\n".join(parts)


def _untested(root: Path) -> str:
    ran = {(item.job, item.size) for item in references.load_all(root)}

    def missing(jobs: Sequence[str], size: str) -> str:
        jobs = [job for job in jobs if load_definition(root, job).usual(size).get("gpus")]
        names = [f"`{job.partition('/')[2]}`" for job in jobs if (job, size) not in ran]
        return "all" if names and len(names) == len(jobs) else ", ".join(names) or "none"

    folders: dict[str, list[str]] = {}
    for job in job_names(root):
        folders.setdefault(job.partition("/")[0], []).append(job)
    rows = (
        (f"`{folder}`", missing(jobs, "standard"), missing(jobs, "full"))
        for folder, jobs in folders.items()
    )
    return _table(["Lesson", "GPU jobs with no record at `standard`", "At `full`"], rows)


def _climb(root: Path) -> str:
    tables = []
    for item in references.load_all(root):
        if item.job == "06_profiling/climb":
            rows = speed_tables.speed_rows(item)
            table = _table(list(rows[0]), (list(row.values()) for row in rows))
            tables.append(f"{table}\n\n{speed_tables.ceilings(item)}")
    return "\n\n".join(tables) or "There is no record of this benchmark on a GPU."


def _lora(root: Path) -> str:
    rows = [
        (item.hardware, f"{item.result['tokens_per_s']:,.0f}", f"{item.result['peak_gib']:.1f}")
        for item in references.load_all(root)
        if item.job == "06_profiling/benchmark"
    ]
    return _table(["Measured on", "Tokens/s", "Peak GiB"], rows)


def _recipes(root: Path) -> str:
    def row(item: references.Reference) -> Sequence[object]:
        ours, plain = item.result["tokens_per_s"], item.result["plain_tokens_per_s"]
        seconds, steps = item.result["seconds_to_saved_model"], item.result["steps"]
        figures = f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.2f}", f"{seconds:.0f} s"
        return f"`{item.job}`", item.hardware, *figures, steps

    found = [item for item in references.load_all(root) if item.job.startswith("90_benchmark/")]
    header = ["Job", "On", "Tokens/s", "Plain", "\u00d7 plain", "To saved model", "Steps"]
    return _table(header, map(row, found)) if found else "There is no record of these on a GPU."


def _race(root: Path) -> str:
    sides = {item.job: item.result.get("trials") for item in references.load_all(root)}
    baseline, entry = sides.get("28_speedrun/baseline"), sides.get("28_speedrun/entry")
    if not (baseline and entry):
        return "There is no record of it on a GPU."
    theirs = fmean(trial["seconds"] for trial in baseline)

    def row(name: str, trials: list[dict[str, float]]) -> Sequence[object]:
        losses = [trial["held_out_loss"] for trial in trials]
        ours = fmean(trial["seconds"] for trial in trials)
        first, spread = trials[0], f"{fmean(losses):.3f} ({min(losses):.3f} to {max(losses):.3f})"
        times = f"{ours:.1f} s", f"{ours / theirs:.2f}", f"{first['compile_seconds']:.1f} s"
        return name, f"{first['tokens'] / 1e6:.0f}M", f"{first['lr']:g}", spread, *times

    header = ["Recipe", "Tokens", "lr", "Held-out loss", "Training", "\u00d7 baseline", "Compiling"]
    return _table(header, [row("baseline", baseline), row("entry", entry)])


def _timetables(_: Path) -> str:
    def row(slot: timetables.Slot) -> tuple[str, str]:
        what = f"[{slot.title}](../notebooks/{slot.lesson})" if slot.lesson else slot.title
        return f"{timetables.clock(slot.start)} to {timetables.clock(slot.end)}", what

    parts: list[str] = []
    earlier: list[list[timetables.Slot]] = []
    for name in timetables.TIMETABLES:
        # The book's folder holds only executed notebooks, so the minutes are the shipped course's.
        days = timetables.days(shipped_course(), name)
        new = {n: day for n, day in enumerate(days, 1) if day not in earlier}
        parts += [f"**`{name}`**" + " is the timetable above, and then:" * (len(new) < len(days))]
        for pair in (list(new)[at : at + 2] for at in range(0, len(new), 2)):
            header = [cell for n in pair for cell in (f"Day {n}", "What")]
            slots = itertools.zip_longest(*(map(row, new[n]) for n in pair), fillvalue=("", ""))
            parts += [_table(header, (sum(line, ()) for line in slots))]
        earlier = days
    return "\n\n".join(parts)


def _cards(_: Path) -> str:
    rows = (
        (
            card.name,
            card.memory_gib,
            f"{card.bf16_tflops:,}" if card.bf16_tflops else "none",
            f"{card.fp8_tflops:,}" if card.fp8_tflops else "none",
            f"{'NVLink' if card.link_gb_per_s > 100 else 'PCIe'}, {card.link_gb_per_s}",
        )
        for card in CARDS
    )
    return _table(["Card", "Usable GiB", "bf16 TFLOP/s", "FP8 TFLOP/s", "Link, GB/s"], rows)


TABLES: dict[str, Callable[[Path], str]] = {
    "cards": _cards,
    "commands": lambda _: interface.commands(),
    "note": lambda _: _table(["Key", "Meaning"], ((n, m) for n, _, m in _fields(Note))),
    "timetables": _timetables,
    "site": lambda _: _table(["Key", "Default", "Meaning"], _fields(Site)),
    "definition": lambda _: _table(["Key", "Meaning"], ((n, m) for n, _, m in _fields(Definition))),
    "race": _race,
    "recipes": _recipes,
    "record": lambda _: _table(["Key", "Meaning"], ((n, m) for n, _, m in _fields(Record))),
    "causes": lambda _: _table(
        ["Cause", "What happened, and the fix"],
        ((f"`{c.label}`", f"{c.meaning}<br>**Fix:** {c.fix}") for c in CAUSES),
    ),
    "climb": _climb,
    "faults": lambda _: _table(*gate_tables.faults()),
    "limits": lambda _: _table(*gate_tables.healthy()),
    "xids": lambda _: _table(*gate_tables.xid_classes()),
    "lora": _lora,
    "metrics": lambda _: _table(
        ["Key", "Is", "Unit", "Better", "Cause"],
        (
            (f"`{key}`", m.title, m.unit, "higher" if m.higher_is_better else "lower", m.cause)
            for key, m in METRICS.items()
        ),
    ),
    "models": lambda _: _table(
        ["Name", "Parameters"], ((f"`{n}`", f"{shape.parameters:,}") for n, shape in SHAPES.items())
    ),
    "plots": lambda root: interface.functions(plots, root),
    "tested": _tested,
    "untested": _untested,
    "widgets": lambda root: interface.functions(widgets, root),
}
