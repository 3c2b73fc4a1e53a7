"""The local back end: each script is run with bash by a supervisor that outlives its caller."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

from workshop.jobs import supervisor
from workshop.jobs.backend import Rejected, Sighting, clean_environment
from workshop.jobs.definition import is_timed
from workshop.jobs.files import write_json, writing
from workshop.jobs.record import Record


class Local:
    settle_seconds = 0.0

    def __init__(self, root: Path, runs: Path, gpus: int) -> None:
        self._root, self._slots = root, runs / ".slots"
        self._gpus = gpus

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
            write_json(folder / supervisor.ORDERS, orders)
            # The supervisor inherits the lock, so there is no moment at which the job looks dead.
            with writing(folder), (folder / ".supervisor.log").open("w+") as log:
                started = subprocess.run(
                    [sys.executable, "-m", supervisor.__name__, str(folder)],
                    env=clean_environment(),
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
        return Sighting(time.time(), *supervisor.status_of(folder))

    def cancel(self, folder: Path, record: Record) -> None:
        # A link needs no free block, so this works on a full disk, and from another host.
        with writing(folder):
            if not (folder / supervisor.CANCEL).exists():
                os.link(folder / supervisor.ALIVE, folder / supervisor.CANCEL)
