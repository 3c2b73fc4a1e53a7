"""A fault on purpose: this process is really held back, and nothing that it measures is altered.

A child stops and continues it in quick turns, as a hot chip or a noisy neighbour would.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_RUN_SECONDS = 0.001


@contextmanager
def slowed(wanted: bool = True, times: int = 60) -> Iterator[None]:
    """Inside, work that lasts for many turns takes about `times` times as long."""
    if not wanted:
        yield
        return
    command = [sys.executable, "-IS", __file__, str(os.getpid()), str(times)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        child.stdout.readline()
        yield


def _hold_back(parent: int, times: int) -> None:
    """Until the parent closes the pipe, or dies."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    print(flush=True)
    while not select.select([sys.stdin], [], [], _RUN_SECONDS)[0] and os.getppid() == parent:
        try:
            os.kill(parent, signal.SIGSTOP)
            time.sleep((times - 1) * _RUN_SECONDS)
        finally:
            if os.getppid() == parent:
                os.kill(parent, signal.SIGCONT)


if __name__ == "__main__":
    _hold_back(*map(int, sys.argv[1:]))
