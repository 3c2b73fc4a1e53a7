"""Cells for a copy of the course, which run the GPU jobs that no lesson runs as it stands."""

from __future__ import annotations

import json
from pathlib import Path

from workshop.course.recording import cells
from workshop.jobs.files import write_text
from workshop.jobs.rendering.definition import job_names

BENCHMARK = "90_benchmark"


def _running(job: str, **parameters: str) -> str:
    return f"lab.run(lab.job({job!r}, **{parameters!r}))"


def _write_pairs(file: Path) -> None:
    """Sums, each with its right answer preferred to one that is ten too high."""
    pairs = (
        {"prompt": f"What is {a} + {b}?", "chosen": f"{a + b}.", "rejected": f"{a + b + 10}."}
        for a in range(10, 50)
        for b in range(10, 60)
    )
    write_text(file, "".join(f"{json.dumps(pair)}\n" for pair in pairs))


def add_all(root: Path) -> None:
    """`make benchmark`'s jobs become a lesson. Two lessons gain a last cell."""
    notebooks, pairs = root / "notebooks", root / "sums.jsonl"
    runs = map(_running, job_names(root, BENCHMARK))
    opening = "import workshop\nlab = workshop.open()"
    cells.write_lesson(notebooks / f"{BENCHMARK}.py", [opening, *runs])
    _write_pairs(pairs)
    last_cells = {
        "06_profiling": _running("06_profiling/point"),  # A sweep's points are no runs of it.
        "29_preferences": _running("29_preferences/own", preferences=str(pairs)),
    }
    for notebook in notebooks.glob("*.ipynb"):
        if code := last_cells.get(notebook.stem):
            cells.write_notebook(notebook, [*cells.code_cells(notebook), code])
