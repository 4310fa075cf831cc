"""Likelihood inference and statistical learning: R's answers at the speed of the hardware."""

from likely._native import VERSION
from likely.config import set_threads, show_config
from likely.distributions import *  # noqa: F403
from likely.errors import AliasWarning, ConvergenceError, DataWarning, InputError, SeparationWarning
from likely.inference import *  # noqa: F403
from likely.learning import *  # noqa: F403
from likely.neighbors import *  # noqa: F403
from likely.results.compare import compare
from likely.results.fit import Fit
from likely.results.wald import Estimate

__version__ = VERSION

__all__ = [
    "AliasWarning",
    "ConvergenceError",
    "DataWarning",
    "Estimate",
    "Fit",
    "InputError",
    "SeparationWarning",
    "compare",
    "set_threads",
    "show_config",
]
