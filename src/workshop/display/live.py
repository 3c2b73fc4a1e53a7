"""Showing a widget for as long as it works, and after that a note on how to get it back.

A widget lives in the kernel. After a restart it would look alive and do nothing, and in a notebook
that is opened again JupyterLab would print "model not found". No kernel is there to mend either, so
each widget is followed by a plain note, whose style sheet shows one of the two.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from workshop.display import html

_LIVE = "workshop-live"
_DEAD = f".jp-OutputArea-child:not(:has(.{_LIVE}:not(.jupyter-widgets-disconnected)))"
_STYLE = (
    "<style>.workshop-afterwards{display:none}"
    f"{_DEAD}+* .workshop-afterwards{{display:block}}"
    f"{_DEAD}:has(+* .workshop-afterwards){{display:none}}</style>"
)


def show(widget: Any, afterwards: str) -> list[Any]:
    """Display the widget, with `afterwards` in reserve. Returns the handles of the two."""
    from IPython.display import display

    widget.add_class(_LIVE)
    note = f'{_STYLE}<div class="workshop-afterwards">{html.note(afterwards).html}</div>'
    # The widget's text is its whole state, which a notebook that is not trusted would print.
    bundles = [widget._repr_mimebundle_() | {"text/plain": ""}, {"text/html": note}]
    return [display(bundle, raw=True, display_id=True) for bundle in bundles]


@contextmanager
def showing(box: Any, afterwards: str) -> Iterator[None]:
    """`show` a box of widgets that change by themselves, and remove it at the end of the block.

    A reloaded page asks for the widgets' state, and misses whatever is sent before it has drawn
    them. So it is sent the state again when it reports its view. The box is emptied and not closed,
    as a page that had missed its closing would show it as it was, for good.
    """

    def catch_up(views: Any) -> None:
        if views.new:
            box._view_count = 0  # So that the next page's report is a change too.
            for part in (box, *box.children):
                part.send_state()
                part.layout.send_state()

    box._view_count = 0  # With a number here, a page reports each view that it draws.
    box.observe(catch_up, "_view_count")
    handles = show(box, afterwards)
    try:
        yield
    finally:
        for handle in handles:
            handle.update(html.NOTHING)
        parts, box.children = box.children, ()
        box.remove_class(_LIVE)
        for part in parts:
            part.close()
