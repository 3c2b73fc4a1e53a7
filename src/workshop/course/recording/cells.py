"""Execute a lesson to its end, with no Jupyter kernel.

As a program it takes NOTEBOOK, NOTES and ASKED. NOTES gets a line of JSON for each check and each
cell that did not simply pass, as it happens, and ASKED one for each run that the lesson asks for.
A lesson's claims that follow, as patterns, are not checked.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from workshop.course.notebook import check
from workshop.course.notebook.job import Job
from workshop.course.notebook.lab import Lab
from workshop.course.recording import asked
from workshop.jobs.files import write_text
from workshop.jobs.rendering.spec import JobSpec
from workshop.jobs.runs import orders

FAILED, LEFT_OUT, NOT_MADE, PASSED, ENDED = "failed", "left out", "not made", "passed", "ended"


class LeftOut(Exception):
    """The cell needs what this machine lacks."""


class _SomeRuns(dict[str, Any]):
    """What `lab.run` returns for several jobs, of which this machine could not run all."""

    def __missing__(self, name: str) -> Any:
        raise LeftOut(f"it needs the run `{name}`.")


def _obstacle(job: JobSpec) -> str:
    """Why this machine cannot run the job, or one that it needs."""
    if obstacle := job.obstacle:
        return f"{job.name}: {obstacle}"
    return next(filter(None, map(_obstacle, job.needs.values())), "")


def code_cells(notebook: Path) -> list[str]:
    found = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == "code"]


def write_notebook(notebook: Path, codes: Sequence[str]) -> None:
    found = [{"cell_type": "code", "source": code} for code in codes]
    write_text(notebook, json.dumps({"cells": found}))


def write_lesson(source: Path, codes: Sequence[str]) -> None:
    """A lesson that has only these cells, and its notebook."""
    write_text(source, "".join(f"# %%\n{code}\n" for code in codes))
    write_notebook(source.with_suffix(".ipynb"), codes)


class Taker:
    def __init__(self, notes: Path, runs: Path, unchecked: Sequence[str]) -> None:
        self._notes, self._runs, self._unchecked, self._cell = notes, runs, unchecked, 0
        self._undefined: dict[str, int] = {}

    def note(self, kind: str, text: str) -> None:
        with self._notes.open("a") as stream:
            stream.write(json.dumps({"kind": kind, "cell": self._cell, "text": text}) + "\n")

    def _going_on(self, test: Callable[..., None]) -> Callable[..., None]:
        def checking(first: Any, second: Any, claim: str, **more: Any) -> None:
            if any(re.search(pattern, claim) for pattern in self._unchecked):
                self.note(NOT_MADE, f"{claim}: that needs the published weights or data.")
                return
            try:
                test(first, second, claim, **more)
                self.note(PASSED, claim)
            except check.CheckFailed as error:
                self.note(FAILED, str(error))

        return checking

    def _patches(self) -> Iterator[Any]:
        speed_is_real, supports, prepare = check.speed_is_real, Lab.supports, orders.prepare

        def noting_order(job: JobSpec) -> orders.Order:
            asked.note(order := prepare(job), self._runs)
            return order

        def noting_speed(run: Any) -> bool:
            if not (is_real := speed_is_real(run)):
                self.note(NOT_MADE, f"checks on speed: this ran on {run.hardware}.")
            return is_real

        def noting_support(lab: Lab, job: Job) -> bool:
            if not (can := supports(lab, job)):
                self.note(LEFT_OUT, f"{job.name}: {job.spec.obstacle}")
            return can

        def leaving_out(start: Callable[..., Any]) -> Callable[..., Any]:
            def starting(lab: Lab, *jobs: Any, **named: Any) -> Any:
                reasons = {
                    key: reason
                    for key, job in (*enumerate(jobs), *named.items())
                    if isinstance(job, Job) and (reason := _obstacle(job.spec))
                }
                if not reasons:
                    return start(lab, *jobs, **named)
                possible = {name: job for name, job in named.items() if name not in reasons}
                if jobs or not possible:
                    raise LeftOut(next(iter(reasons.values())))
                for reason in dict.fromkeys(reasons.values()):
                    self.note(LEFT_OUT, reason)
                return _SomeRuns(start(lab, **possible))

            return starting

        yield patch.object(orders, "prepare", noting_order)
        yield patch.object(check, "speed_is_real", noting_speed)
        yield patch.object(Lab, "supports", noting_support)
        yield patch.object(Lab, "srun", self._noting_srun(Lab.srun))
        for name in ("less", "close", "equal", "different"):
            yield patch.object(check, name, self._going_on(getattr(check, name)))
        for name in ("run", "submit", "serve", "chat"):
            yield patch.object(Lab, name, leaving_out(getattr(Lab, name)))

    def _noting_srun(self, srun: Callable[[Lab, str], list[str]]) -> Callable[..., list[str]]:
        def running(lab: Lab, line: str) -> list[str]:
            if lab._context.site.scheduler != "slurm":
                self.note(LEFT_OUT, f"srun {line}: it needs Slurm.")
            return srun(lab, line)

        return running

    def _explain(self, error: BaseException, code: str) -> None:
        if isinstance(error, NameError) and (cell := self._undefined.get(error.name or "")):
            self.note(LEFT_OUT, f"it needs `{error.name}` from cell {cell}.")
        elif isinstance(error, LeftOut | ModuleNotFoundError):
            self.note(LEFT_OUT, str(error))
        else:
            self.note(FAILED, f"{type(error).__name__}: {error}")
        self._undefined = dict.fromkeys(re.findall(r"\w+", code), self._cell) | self._undefined

    def take(self, notebook: Path) -> None:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        shell: Any = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

        def build(line: str, cell: str) -> None:
            shell.user_ns["lab"].build(line.strip(), cell)

        shell.register_magic_function(build, "cell")
        with ExitStack() as stack:
            for change in self._patches():
                stack.enter_context(change)
            for self._cell, code in enumerate(code_cells(notebook), 1):
                result = shell.run_cell(code)
                if error := result.error_before_exec or result.error_in_exec:
                    self._explain(error, code)
        self.note(ENDED, "")


if __name__ == "__main__":
    Taker(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]).take(Path(sys.argv[1]))
