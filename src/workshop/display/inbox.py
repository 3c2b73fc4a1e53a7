"""Answering JupyterLab while a cell is waiting for a job.

A kernel reads its next message only when the cell has finished. Until then no slider or button
would work, and a page that was reloaded would get no answer. This is the one module that uses
ipykernel's private parts; tests/course/test_jupyterlab.py holds them to their behaviour.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import zmq

from workshop.display import html
from workshop.jobs.errors import Interrupted

_ANSWERED = ("comm_open", "comm_msg", "comm_close", "comm_info_request", "kernel_info_request")
Frames = list[zmq.Frame]


@contextmanager
def _keeping_an_interrupt() -> Iterator[None]:
    """The kernel swallows one that comes while it handles a message. It is meant for the cell."""
    came = False

    def interrupt(*_: object) -> None:
        nonlocal came
        came = True
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if came:
        raise KeyboardInterrupt


class _Inbox:
    def __init__(self, kernel: Any) -> None:
        self._kernel, self._cell = kernel, kernel.get_parent("shell")
        self._sender = kernel._parent_ident["shell"]
        pair = kernel.shell_channel_thread.manager.get_shell_channel_to_subshell_pair(None)
        self._stream = pair.to_stream
        self._later: list[Frames] = []

    def _arrivals(self) -> Iterator[Frames]:
        with suppress(zmq.Again):
            while True:
                yield self._stream.socket.recv_multipart(zmq.NOBLOCK, copy=False)

    @contextmanager
    def _replying_to(self, senders: Any, message: dict[str, Any]) -> Iterator[None]:
        self._kernel.set_parent(senders, message)
        self._kernel._publish_status("busy", "shell")
        try:
            yield
        finally:
            self._kernel.set_parent(self._sender, self._cell)
            self._kernel._publish_status("busy", "shell")

    def answer(self) -> None:
        session = self._kernel.session
        for frames in self._arrivals():
            if len(frames) == 1:  # The kernel's note to itself.
                self._later.append(frames)
                continue
            senders, parts = session.feed_identities(frames, copy=False)
            message = session.deserialize(parts, content=False, copy=False)
            if message["msg_type"] in _ANSWERED:
                with _keeping_an_interrupt(), self._replying_to(senders, message):
                    with suppress(StopIteration):  # These handlers never await anything.
                        self._kernel.dispatch_shell(frames, concurrent=True).send(None)
                    # A slider sends its next value only after this.
                    self._kernel._publish_status("idle", "shell")
            elif self._is_from_another_page(message):
                # The error below aborts the cells in the queue. That must end with the old page's.
                self._later += [[zmq.Frame(b"stop aborting")], frames]
                if session.unpack(message["content"])["code"] != self._cell["content"]["code"]:
                    with self._replying_to(senders, message):
                        text = (
                            "Another cell was watching a job, which goes on. Run that cell again."
                        )
                        html.show(html.note(text))
                raise Interrupted("a cell was run in another tab, or after a reload")
            else:
                self._later.append(frames)

    def _is_from_another_page(self, message: dict[str, Any]) -> bool:
        return (
            message["msg_type"] == "execute_request"
            and "cellId" in message["metadata"]
            and message["header"]["session"] != self._cell["header"]["session"]
        )

    def give_back(self) -> None:
        """The socket is left empty, as only then does it wake the kernel for the next message."""
        for frames in [*self._later, *self._arrivals()]:
            self._stream._run_callback(self._stream._recv_callback, frames)


@contextmanager
def answering() -> Iterator[Callable[[], None]]:
    """A function to call often, which answers the widgets. Cells in the queue keep their turn.

    It raises `Interrupted` if another page runs a cell, as that page cannot see this one's output.
    """
    kernel = html.kernel()
    if kernel is None or threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    inbox = _Inbox(kernel)
    try:
        yield inbox.answer
    finally:
        inbox.give_back()
