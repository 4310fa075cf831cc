"""The keywords `color`, `label` and `title`, which every figure takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from likely.errors import InputError
from likely.plots.canvas import LITERAL, Axes, legend_of, short, show_legend

_KEYWORDS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
    for name in ("color", "label", "title")
]


def styled(figure: Callable[..., Axes]) -> Callable[..., Axes]:
    """Adds the three keywords to a figure. Its main marks are those in its first colour."""

    @functools.wraps(figure)
    def draw(
        *arguments: Any, color: Any = None, label: Any = None, title: Any = None, **options: Any
    ) -> Axes:
        from matplotlib.colors import is_color_like

        if color is not None and not is_color_like(color):
            raise InputError(f"color={color!r:.60} is no colour that matplotlib knows.")
        given = [ax for ax in np.ravel(options.get("ax", [])) if hasattr(ax, "get_legend")]
        before = {ax: (set(_marks(ax)), legend_of(ax)) for ax in given}
        result = figure(*arguments, **options)
        for ax in np.ravel(result):
            if color is not None or label is not None:
                _restyle(ax, *before.get(ax, (set(), [])), color, label)
        if title is not None and np.size(result) > 1:
            np.ravel(result)[0].figure.suptitle(short(title, 120), **LITERAL)
        elif title is not None:
            result.set_title(short(title, 120), fontsize="medium", **LITERAL)
        return result

    signature = inspect.signature(figure)
    parameters = sorted([*signature.parameters.values(), *_KEYWORDS], key=lambda each: each.kind)
    draw.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return draw


def _marks(ax: Axes) -> list[Any]:
    """In the order of drawing."""
    marks = {*ax.lines, *ax.collections, *ax.patches}
    return [child for child in ax.get_children() if child in marks]


def _colour(mark: Any) -> Any:
    """Its red, green and blue; "shaded" if they follow a scale; or None for the grey of a guide."""
    from matplotlib.colors import to_rgba_array

    if getattr(mark, "get_array", lambda: None)() is not None:
        return "shaded"
    found = to_rgba_array(mark.get_color() if hasattr(mark, "get_color") else mark.get_facecolor())
    return tuple(found[0, :3]) if len(found) and np.ptp(found[0, :3]) else None


def _restyle(ax: Axes, old: set[Any], earlier: list[Any], color: Any, label: Any) -> None:
    from matplotlib.colors import LinearSegmentedColormap, to_rgb

    new = {mark: own for mark in _marks(ax) if mark not in old and (own := _colour(mark))}
    if not new:
        return
    main = next(iter(new))
    for mark in [mark for mark, own in new.items() if own == new[main] and color is not None]:
        if new[mark] == "shaded":
            rgb = np.array(to_rgb(color))
            mark.set_cmap(LinearSegmentedColormap.from_list("rows", [(1 + rgb) / 2, rgb, rgb / 3]))
        else:
            mark.set_color(color)
    entries = [] if legend_of(ax) is earlier else legend_of(ax)
    if label is not None and any(mark is main for mark, _ in entries):
        entries = [(m, f"{label}: {name}" if m in new else name) for m, name in entries]
    elif label is not None:
        main.set_label(str(label))
        entries = [(main, label), *entries]
    if entries := [*earlier, *(e for e in entries if e[1] not in [name for _, name in earlier])]:
        show_legend(ax, entries)
