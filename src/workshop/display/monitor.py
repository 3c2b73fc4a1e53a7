"""Watching runs: a widget for a person, and a static summary for papermill and the book."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from workshop.display import html, inbox, live
from workshop.jobs.errors import WorkshopError
from workshop.jobs.failures.logs import log_tail
from workshop.jobs.runs import dispatch
from workshop.jobs.runs.run import Run

_TAIL_LINES = 12


def _row(run: Run) -> dict[str, Any]:
    record = run._record
    return {
        "job": run.job,
        "id": run.job_id or "",
        "state": f"{run.state}: {run.reason}" if run.reason else run.state,
        "nodes": ", ".join(record.hosts),
        "seconds": "" if (seconds := run.seconds) is None else round(seconds),
    }


def _tail(run: Run) -> html.Shown:
    lines = "".join(map(log_tail, run._logs()[-_TAIL_LINES:])).splitlines()[-_TAIL_LINES:]
    return html.preformatted("\n".join(line.rpartition("\r")[2][:240] for line in lines))


def _curve(runs: list[Run]) -> Any:
    from workshop.display import plots

    trained = [
        run for run in runs if (run.folder / "recipe.yaml").exists() and "loss" in run.metrics
    ]
    if not trained:
        return None
    return (plots.losses if "variant" in trained[0].metrics else plots.loss)(trained[0])


def summary(runs: list[Run]) -> html.Shown:
    shown = html.table([_row(run) for run in dispatch.with_needs(runs)])
    for run in runs:
        shown += html.folded(f"End of the log of {run.job}", _tail(run))
    return shown


class Monitor:
    """State, log tail, live loss and a button that cancels."""

    def __init__(self, runs: list[Run]) -> None:
        import ipywidgets

        self.runs = runs
        self.status, self.tail = ipywidgets.HTML(), ipywidgets.HTML()
        self.curve = ipywidgets.Image(
            format="png", layout={"display": "none", "max_width": "640px"}
        )
        self.button = ipywidgets.Button(description="Cancel job", button_style="danger")
        self.button.on_click(self._cancel)
        self.widget = ipywidgets.VBox([self.status, self.button, self.curve, self.tail])
        self._next_text = self._next_curve = 0.0

    def _cancel(self, clicked: object) -> None:
        self.button.disabled = True
        try:
            for run in reversed(dispatch.with_needs(self.runs)):
                if not run._record.cancel_asked:
                    run.cancel()
        except WorkshopError:
            self.button.disabled = False  # The table says that Slurm is not answering.

    def update(self) -> None:
        everything = dispatch.with_needs(self.runs)
        if (now := time.monotonic()) >= self._next_text:
            self._next_text = now + 1
            self.status.value = html.table([_row(run) for run in everything])._repr_html_()
            running = next((run for run in everything if run.state == "RUNNING"), self.runs[0])
            self.tail.value = _tail(running)._repr_html_()
        if now >= self._next_curve and (picture := _curve(self.runs)):
            self._next_curve = now + 4
            self.curve.value, self.curve.layout.display = picture._png(), "block"


def wait(runs: list[Run], until: Callable[[], bool] = lambda: False) -> None:
    """`dispatch.wait`, during which a person sees the monitor, and their widgets keep working."""
    if not html.is_live() or not any(run.active for run in runs):
        dispatch.wait(runs, until)
        return
    monitor = Monitor(runs)
    jobs = ", ".join(f"{run.job} (job {run.job_id})" for run in runs)
    afterwards = (
        f"This cell no longer watches {jobs}. Run it again to see how the job is, or to cancel it."
    )
    with live.showing(monitor.widget, afterwards), inbox.answering() as answer:

        def look() -> bool:
            answer()
            monitor.update()
            return until()

        dispatch.wait(runs, look)


def watch(runs: list[Run]) -> None:
    """Wait for the runs, and show how they ended. An interrupt leaves the jobs running."""
    wait(runs)
    if html.kernel():
        html.show(summary(runs))
