"""Axes, and the text on them. All text goes through here, so that none is read as markup."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from likely.errors import InputError
from likely.results.report import show

try:
    import matplotlib.axes
except ImportError as error:
    raise ImportError("Plots need matplotlib: pip install matplotlib") from error

Axes: TypeAlias = Any

GUIDE = {"color": "0.45", "linewidth": 0.9, "linestyle": "--"}
LITERAL = {"parse_math": False, "usetex": False}
_MOST_TICKS = 40


def require(result: object, kinds: Any, words: str) -> None:
    if not isinstance(result, kinds):
        raise InputError(f"This figure needs {words}, but it was given a {type(result).__name__}.")


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        return _new(1, 1, (6.0, height))
    if not isinstance(ax, matplotlib.axes.Axes):
        raise InputError(f"ax must be one matplotlib Axes, but it is a {type(ax).__name__}.")
    return ax


def panels(ax: Any, rows: int, columns: int) -> Any:
    """An array of axes for a figure of several panels, or the one `ax` for its first alone."""
    if ax is None:
        return _new(rows, columns, (4.5 * columns, 3.4 * rows))
    if np.ndim(ax) == 0:
        return axes(ax)
    if np.size(ax) != rows * columns:
        raise InputError(f"ax must be one Axes or {rows * columns}, but it holds {np.size(ax)}.")
    for each in np.ravel(ax):
        axes(each)
    return np.asarray(ax)


def _new(rows: int, columns: int, size: tuple[float, float]) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(rows, columns, figsize=size, layout="constrained")[1]


def short(value: object, most: int = 40) -> str:
    """The middle of a long label goes, since levels and terms often differ only at the end."""
    # A whole number here is a label, such as a year, which takes no commas.
    text = show(str(value) if isinstance(value, Integral) else value)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def label(ax: Axes, x: object, y: object, title: str = "", legend: Any = None) -> Axes:
    """`legend` holds pairs of an artist and its name."""
    ax.set_xlabel(short(x, 70), **LITERAL)
    ax.set_ylabel(short(y, 46), **LITERAL)
    ax.set_title(short(title, 70), fontsize="medium", **LITERAL)
    if legend:
        show_legend(ax, legend)
    return ax


def show_legend(ax: Axes, entries: Sequence[tuple[Any, object]]) -> None:
    artists, names = zip(*entries, strict=True)
    style: dict[str, Any] = {}
    if len(names) > 5:
        # No corner is free for so many, so they get a strip of their own.
        columns = 3 if max(len(short(name)) for name in names) < 17 else 2
        style = {"loc": "upper center", "ncols": columns, "columnspacing": 1, "handlelength": 1}
        if len(legend_of(ax)) <= 5:
            low, high = ax.get_ylim()
            ax.set_ylim(low, high + (high - low) * 0.1 * -(-len(names) // columns))
    # Matplotlib hides a name that starts with an underscore, so the names go in afterwards.
    box = ax.legend(artists, ["name"] * len(names), fontsize="small", **style)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=short(name, 26 if style else 44), **LITERAL)
    # A legend holds only copies of its artists.
    box.likely_entries = list(entries)


def legend_of(ax: Axes) -> list[tuple[Any, object]]:
    """The entries that `show_legend` last gave these axes."""
    return getattr(ax.get_legend(), "likely_entries", [])


def name_ticks(axis: Any, names: Sequence[object]) -> None:
    """Names at 0, 1, 2 and so on, or at as many of those as can be read."""
    across = axis.axis_name == "x"
    step = -(-len(names) // _MOST_TICKS)
    texts = [short(name, 26 if across else 40) for name in names[::step]]
    cramped = across and (max(map(len, texts)) + 2) * len(texts) > 72
    style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if cramped else {}
    if cramped and len(texts) > _MOST_TICKS // 2:
        # Slanted names need more room than upright ones.
        style = {"rotation": 90}
    style |= {"fontsize": "small"} if len(texts) > 15 else {}
    axis.set_ticks(range(0, len(names), step), texts, **style, **LITERAL)


def whole_ticks(axis: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def log_ticks(axis: Any) -> None:
    """Makes an axis logarithmic, with plain numbers on it."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    decades = np.ptp(np.log10(axis.get_view_interval()))
    subs = (1, 1.5, 2, 3, 5, 7) if decades < 1 else (1, 2, 5) if decades < 2.5 else (1,)
    axis.set_major_locator(
        MaxNLocator(5, steps=[1, 2, 5, 10]) if decades < 0.5 else LogLocator(subs=subs)
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def curve(
    ax: Axes, x: Any, y: Any, lower: Any, upper: Any, steps: bool = False, **style: Any
) -> Any:
    """A line in its band."""
    [line] = ax.plot(x, y, drawstyle="steps-mid" if steps else "default", **style)
    shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
    ax.fill_between(x, lower, upper, step="mid" if steps else None, **shade)
    return line


def intervals(ax: Axes, x: Any, y: Any, lower: Any, upper: Any, **style: Any) -> Any:
    """Points, each on its upright interval."""
    [dots] = ax.plot(x, y, "o", **style)
    ax.vlines(x, lower, upper, color=dots.get_color())
    return dots
