"""Likelihood inference and statistical learning: R's answers at the speed of the hardware."""

import importlib

from likely._native import VERSION
from likely.config import set_threads, show_config
from likely.distributions import *  # noqa: F403
from likely.errors import AliasWarning, ConvergenceError, DataWarning, InputError, SeparationWarning
from likely.inference import *  # noqa: F403
from likely.learning import *  # noqa: F403
from likely.neighbors import *  # noqa: F403
from likely.regression.api import glm, lm
from likely.regression.fit import GLMFit
from likely.regression.linear import LinearFit, LinearFits
from likely.regression.penalised import PenalisedFit
from likely.results.compare import compare
from likely.results.fit import Fit
from likely.results.saving import load
from likely.results.wald import Estimate

__version__ = VERSION


def __getattr__(name: str) -> object:
    """`plots` and `sklearn` need extras, so they load on first use."""
    if name in ("plots", "sklearn"):
        return importlib.import_module(f"likely.{name}")
    raise AttributeError(f"module 'likely' has no attribute {name!r}")


__all__ = [
    "AliasWarning",
    "ConvergenceError",
    "DataWarning",
    "Estimate",
    "Fit",
    "GLMFit",
    "InputError",
    "LinearFit",
    "LinearFits",
    "PenalisedFit",
    "SeparationWarning",
    "compare",
    "glm",
    "lm",
    "load",
    "set_threads",
    "show_config",
]
