"""Options and output that the commands share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

Site = Annotated[
    str | None,
    typer.Option(
        "--site",  # Typer 0.27 would name it after its metavar.
        metavar="SITE",
        help="A site file, or an example's name. Default: $WORKSHOP_SITE, ./site.yaml, or local.",
    ),
]
Size = Annotated[
    str | None,
    typer.Option("--size", metavar="SIZE", help="tiny, standard or full. Default: the site's."),
]
Workdir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where runs and artifacts go. Default: the site's, or work/."),
]
Lessons = Annotated[
    list[str] | None, typer.Argument(help="Lessons, by number or name. Default: all.")
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--parameter",
        "-p",
        metavar="NAME=VALUE",
        help="Set a parameter, such as text=my.txt. Give it once for each.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_STYLES = {
    **dict.fromkeys(("passed", "COMPLETED", "ok", "PASS"), "green"),
    **dict.fromkeys(("failed", "FAILED", "TIMEOUT", "REJECTED", "LOST", "problem", "FAIL"), "red"),
    **dict.fromkeys(("skipped", "warning", "PENDING", "WARN", "NOT MEASURED"), "yellow"),
}


def console() -> Console:
    """In a pipe or a log, lines are not wrapped."""
    made = Console(markup=False, highlight=False, emoji=False)
    return (
        made if made.is_terminal else Console(markup=False, highlight=False, emoji=False, width=400)
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(box=None, pad_edge=False)
    for name in header:
        made.add_column(name, overflow="fold")
    for row in rows:
        made.add_row(*(Text(str(cell), _STYLES.get(str(cell), "")) for cell in row))
    return made


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    out = console()
    with out.capture() as captured:
        out.print(table(header, rows))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
