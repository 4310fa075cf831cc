"""Every change to what is stored, so that the files and pickles of earlier releases open.

A module that moves needs nothing here. A class or a member that is renamed needs one line. Anything
else is a step: a function that edits the state of one class and its subclasses. The state of a fit
is that of its saved file, and the state of any other object is its members by name.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from likely import pickling
from likely.pickling import State

Step = Callable[[State], None]

#: `"Old": "New"`, where the new name is today's.
pickling.RENAMED_CLASSES |= {}

#: `"Class": {"old": "new"}`, by today's name of the class. An old name must never return.
pickling.RENAMED_MEMBERS |= {"Family": {"estimates_theta": "estimates_extras"}}


def step(version: int, name: str) -> Callable[[Step], Step]:
    """Run the function on each state of the class that is older than `version`, after renaming."""

    def add(function: Step) -> Step:
        pickling.STEPS.append((version, name, function))
        pickling.STEPS.sort(key=lambda each: each[0])
        return function

    return add


# To version 2, of release 0.2.0. Its pickles pass through these steps too, and must not change.


@step(2, "RegressionFit")
def _say_whether_levels_were_rounded(state: State) -> None:
    """Version 1 could round huge integers, but then every level is a float."""
    for coding in state["model"].get("codings", ()):
        if levels := coding["levels"]:
            floats = all(type(level) is int and level == float(level) for level in levels)
            coding.setdefault("rounded", floats and max(map(abs, levels)) >= 2**53)


@pickling.stored
class _Plan(tuple[Any, ...]):
    """The scheme of a design in version 1: its arms, shares, strata and block sizes."""

    def __new__(cls, *fields: Any) -> "_Plan":
        return super().__new__(cls, fields)


@step(2, "Design")
def _count_strata_and_blocks(state: State) -> None:
    if isinstance(state["_plan"], _Plan):
        arms, shares, strata, block_sizes = state["_plan"]
        sizes = np.bincount(strata)
        fields = arms, tuple(shares.tolist()), strata if len(sizes) > 1 else None, sizes
        state["_plan"] = pickling.find("Plan")(*fields, block_sizes)
        state["_filled"] = np.bincount(state["blocks"])


@step(2, "SmoothCounts")
def _recover_exposure(state: State) -> None:
    """Version 1 kept it only as the ratio of the fitted counts to their rates."""
    if "_exposure" not in state:
        curve = pickling.restore("SmoothCounts", pickling.versioned(state | {"_exposure": None}, 2))
        rates, fitted = curve.predict(), state["fitted"]
        sizes = np.divide(fitted, rates, out=np.ones(len(rates)), where=fitted > 0)
        state["_exposure"] = None if np.allclose(sizes, 1, rtol=1e-9, atol=0) else sizes


# To version 3, of release 0.3.0.


@step(3, "RegressionFit")
def _list_extra_parameters(state: State) -> None:
    family, maximum = state["family"], state["maximum"]
    family["estimates_extras"] = family.pop("estimates_theta")
    maximum["parameters"] = [maximum.pop("shape")]
    maximum["extra_information"] = [maximum.pop("theta_information")] * family["estimates_extras"]
    maximum["inverse_border"] = np.empty((len(maximum["inverse"]), 0))
    # The penalty was then on the coefficients as they are reported, contrasts of classes too.
    strength, ratio = (state["settings"].get(key, 0) for key in ("penalty", "l1_ratio"))
    coef = maximum["coef"].reshape(max(family["classes"] - 1, 1), -1)
    shrunk = np.abs(coef[:, int(state["model"]["intercept"]) :])
    maximum["penalty"] = strength * (ratio * shrunk.sum() + (1 - ratio) * (shrunk**2).sum() / 2)


@step(3, "Validation")
def _validate_whole_rows(state: State) -> None:
    state.update(frequencies=None, _variances=None, _response="")


@step(3, "LearningCurve")
def _leave_the_response_unnamed(state: State) -> None:
    state["_response"] = ""


@step(3, "Selection")
def _cap_no_losses(state: State) -> None:
    state["_notes"] = ()


@step(3, "GLMClassifier")
def _weigh_classes_equally(state: State) -> None:
    state["class_weight"] = None


@step(3, "NeighborClassifier")
def _name_misclassification_as_validation_does(state: State) -> None:
    if state["loss"] == "error":
        state["loss"] = "zero_one"


# The pickles of versions 1 and 2 name a class or function by its module. This list is final.
_OLD_MODULES = """
    distributions.base distributions.bayes distributions.blocks distributions.density
    distributions.divergence distributions.fitting.custom distributions.fitting.dirichlet
    distributions.fitting.normal distributions.fitting.proportions distributions.fitting.result
    distributions.fitting.scalar distributions.laws.beta distributions.laws.categories
    distributions.laws.counts distributions.laws.dirichlet distributions.laws.empirical
    distributions.laws.gamma distributions.laws.location distributions.laws.multivariate_normal
    distributions.laws.positive distributions.laws.predictive distributions.monotone
    distributions.ranking distributions.smoothing errors inference.assignment inference.design
    inference.fisher inference.permutation learning.curves learning.decisions
    learning.decomposition learning.losses learning.path learning.sampling learning.selection
    learning.validation neighbors.concentration neighbors.energy neighbors.knn neighbors.pairwise
    neighbors.points neighbors.training neighbors.tree regression.api regression.families
    regression.fit regression.hypotheses regression.linear regression.penalised results.compare
    results.fit results.permutation results.report results.saving results.wald
"""


def _moved_member(name: str) -> object:
    package = sys.modules["likely"]
    return getattr(package, name) if name in package.__all__ else pickling.find(name)


def _module(name: str) -> ModuleType:
    """The module, or an empty one in its place if it has gone."""
    if name not in sys.modules:
        _module(name.rpartition(".")[0])
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            sys.modules[name] = ModuleType(name)
    return sys.modules[name]


def answer_for_old_modules() -> None:
    """Let each find what it once held, wherever that is now."""
    for name in _OLD_MODULES.split():
        vars(_module(f"likely.{name}"))["__getattr__"] = _moved_member
