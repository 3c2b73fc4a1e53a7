"""The local back end: each script is run with bash by a supervisor that outlives its caller."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

from workshop.jobs.backends import supervisor
from workshop.jobs.backends.backend import Rejected, Sighting, clean_environment
from workshop.jobs.files import write_json, writing
from workshop.jobs.rendering import task_names
from workshop.jobs.rendering.definition import is_timed, load_definition
from workshop.jobs.runs import receipts
from workshop.jobs.runs.record import Record
from workshop.jobs.slurm.directives import read_directives


def _supervise(folder: Path, record: Record) -> str | None:
    """Do what the job's supervisor would have done by now, and return the job's state."""
    asked = read_directives(next(folder.glob("*.sbatch")))
    _, seconds = receipts.times(folder, record, time.time())
    if (folder / supervisor.CANCEL).exists():
        state = "CANCELLED"
    elif all(receipt.exit_code is not None for receipt in receipts.of(folder, record)):
        state = None
    elif max(seconds, default=0) > asked.minutes * 60:
        state = "TIMEOUT"
    else:
        return "RUNNING"
    supervisor.end_unsupervised(record.tag)
    # It may be running on another machine that shares this folder.
    return "RUNNING" if supervisor.status_of(folder)[0] else state


class Local:
    settle_seconds = delay_seconds = 0.0

    def __init__(
        self, root: Path, runs: Path, gpus: int, secrets: dict[str, str], card_slots: int
    ) -> None:
        """`card_slots` is how many jobs may share the one card, or 0 if each rank has its own."""
        self._root, self._slots = root, runs / ".slots"
        self._gpus, self._secrets = gpus, secrets
        self._card_slots = card_slots

    def _wants_card_alone(self, record: Record) -> bool:
        """A job does if it measures speed or memory, and if it has several ranks: those that wait
        in NCCL keep the card busy, which makes any other job on it several times slower."""
        if is_timed(self._root, record.job) or record.parameters.get("gpus", 0) > 1:
            return True
        return ".speed." in task_names.module_of(load_definition(self._root, record.job).task)

    def submit(
        self, script: Path, record: Record, after: list[tuple[Path, Record]], *, in_doubt: bool
    ) -> str | None:
        folder, job_id = script.parent, f"local-{record.tag[:6]}"
        with writing(folder):
            lock = supervisor.try_lock(folder / supervisor.ALIVE)
        if lock is None:
            return job_id
        try:
            if (folder / supervisor.STATUS).exists():
                return job_id
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            gpus = visible.split(",") if visible else [str(n) for n in range(self._gpus)]
            orders = {
                "script": script.name,
                "after": [str(path) for path, _ in after],
                "slots": str(self._slots),
                "gpus": gpus[: self._gpus],
                "timed": is_timed(self._root, record.job),
            }
            if self._card_slots:
                orders["gpus"] = gpus[:1] * self._gpus
                orders["card_slots"] = self._card_slots
                orders["alone"] = self._wants_card_alone(record)
            write_json(folder / supervisor.ORDERS, orders)
            # The supervisor inherits the lock, so there is no moment at which the job looks dead.
            with writing(folder), (folder / ".supervisor.log").open("w+") as log:
                started = subprocess.run(
                    [sys.executable, "-m", supervisor.__name__, str(folder)],
                    env=clean_environment() | self._secrets | {supervisor.TAG: record.tag},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock],
                    start_new_session=True,
                    check=False,
                )
                if started.returncode:
                    log.seek(0)
                    raise Rejected(log.read().strip())
        finally:
            os.close(lock)
        return job_id

    def look(self, folder: Path, record: Record) -> Sighting:
        state, reason = supervisor.status_of(folder)
        if reason == supervisor.UNSUPERVISED:
            state = _supervise(folder, record)
            reason = reason if state == "RUNNING" else ""
        elif state is None:
            supervisor.end_unsupervised(record.tag)
        return Sighting(time.time(), state, reason)

    def cancel(self, folder: Path, record: Record) -> None:
        # A link needs no free block, so this works on a full disk, and from another host.
        with writing(folder):
            if not (folder / supervisor.CANCEL).exists():
                os.link(folder / supervisor.ALIVE, folder / supervisor.CANCEL)
