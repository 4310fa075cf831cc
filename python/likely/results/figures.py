"""The `plot` method of results. It loads `likely.plots`, and so matplotlib, only when called."""

import importlib
from collections.abc import Callable
from typing import Any

from likely.errors import check_choice

#: What any fit of a GLM offers, with its default first.
REGRESSION = (
    "diagnostics",
    "residuals",
    "binned_residuals",
    "qq",
    "scale_location",
    "leverage",
    "coefficients",
    "effect",
    "dose_response",
)
PRICING = ("relativities", "calibration", "lift", "double_lift", "lorenz")


def plotted_by(*kinds: str) -> Callable[..., Any]:
    """A method that offers these functions of `likely.plots`, and by default the first."""

    def plot(self: object, kind: str = kinds[0], *arguments: Any, **options: Any) -> Any:
        check_choice("kind", kind, kinds)
        return getattr(importlib.import_module("likely.plots"), kind)(self, *arguments, **options)

    plot.__doc__ = (
        f"Draw the figure of `likely.plots` that `kind` names ({', '.join(map(repr, kinds))}), and "
        "return its axes. `ax=`, `color=`, `label=`, `title=` and the rest go to that function."
    )
    return plot
