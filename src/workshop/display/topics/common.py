"""Tables and plots that suit any lesson."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workshop.display import html
from workshop.display.theme import BLUE, GREY, Measured, Picture, Prediction, canvas, title_of
from workshop.jobs.files import read_text

if TYPE_CHECKING:
    from workshop.planning.stats import Interval


def table(values: Mapping[str, Any], *, columns: tuple[str, str] = ("name", "value")) -> html.Shown:
    """A table of two columns, from a mapping of names to values."""
    return html.table([dict(zip(columns, item, strict=True)) for item in values.items()])


def _without_gaps(value: Any) -> str:
    return re.sub(r"\n(\s*\n){3,}", "\n[blank lines]\n", html.figure(value))


def texts(**columns: Sequence[Any]) -> html.Shown:
    """A table with a column for each list of texts, with their spaces and line breaks kept."""
    names = [name.replace("_", " ") for name in columns]
    rows = zip(*(map(_without_gaps, values) for values in columns.values()), strict=True)
    return html.table([dict(zip(names, row, strict=True)) for row in rows], verbatim=True)


def tokens(pieces: Sequence[str]) -> html.Shown:
    """A text with each token in a colour of its own, from the tokens as strings."""
    return html.chips(pieces)


def predicted_and_measured(
    predicted: Prediction, measured: float, *, label: str, run: Measured
) -> Picture:
    """Two bars: your estimate of a quantity, and its value as measured in `run`.
    `label` names the quantity and its unit.
    """
    with canvas(f"{label}, predicted and measured", [run.hardware], height=1.7) as (
        picture,
        [axes],
    ):
        length = 0 if predicted is ... else predicted
        said = "none yet" if predicted is ... else html.figure(predicted)
        bars = axes.barh(["measured", "predicted"], [measured, length], color=[BLUE, GREY])
        axes.bar_label(bars, [html.figure(measured), said], padding=4)
        axes.set(xlabel=label, xlim=(0, 1.15 * max(length, measured) or 1))
        axes.grid(axis="y", visible=False)
    return picture


def intervals(
    found: Mapping[str, Interval],
    *,
    label: str,
    run: Measured,
    marks: Mapping[str, Prediction] | None = None,
) -> Picture:
    """Means with their 95% intervals, a row for each, from `stats.interval` or `stats.paired`.
    `marks` are named lines, such as chance.
    """
    lines = {name: value for name, value in (marks or {}).items() if value is not ...}
    height = 1.4 + 0.36 * len(found) + 0.25 * bool(lines)
    with canvas(f"{label}, with intervals", [run.hardware], height=height) as (picture, [axes]):
        for row, item in enumerate(found.values()):
            axes.plot([item.low, item.high], [row, row], "|-", color=BLUE)
            axes.plot(item.mean, row, "o", color=BLUE)
            axes.annotate(
                f"{item.mean:.3g}",
                (item.high, row),
                xytext=(6, 0),
                textcoords="offset points",
                va="center",
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},  # over a mark's line
            )
        for (name, value), style in zip(lines.items(), ("--", ":", "-."), strict=False):
            axes.axvline(value, color=GREY, linestyle=style, label=name)
        if lines:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
        picture.figure.suptitle(title_of(run), x=0.01, ha="left", size="medium")
        axes.set_yticks(range(len(found)), list(found))
        axes.set(xlabel=f"{label}, with 95% intervals", ylim=(len(found) - 0.5, -0.5))
        axes.margins(x=0.12)
        axes.grid(axis="y", visible=False)
    return picture


def page(file: Path) -> html.Shown:
    """An HTML file, such as a report, shown whole inside the notebook.

    It is in a frame, so that its styles and the notebook's leave each other alone.
    """
    frame = (
        f'<iframe sandbox title="{escape(file.name)}" srcdoc="{escape(read_text(file))}" '
        'style="width:100%;height:820px;border:1px solid #8884"></iframe>'
    )
    return html.note(str(file)) + html.Shown(frame, "")
