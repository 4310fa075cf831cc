"""Every change to what is stored, so that the files and pickles of earlier releases open.

A module that moves needs nothing here. A class or a member that is renamed needs one line. Anything
else is a step: a function that edits the state of one class and its subclasses. The state of a fit
is that of its saved file, and the state of any other object is its members by name.
"""

import ast
import importlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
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


@step(3, "PenaltyPath")
def _penalise_columns_as_given(state: State) -> None:
    state["standardize"] = False


@step(3, "GLMClassifier")
def _weigh_classes_equally(state: State) -> None:
    state["class_weight"] = None


@step(3, "NeighborClassifier")
def _name_misclassification_as_validation_does(state: State) -> None:
    if state["loss"] == "error":
        state["loss"] = "zero_one"


@step(3, "RegressionFit")
def _keep_the_meaning_of_formulas(state: State) -> None:
    """Each variable whose text would now mean something else is respelt in today's language."""
    from likely.data.expressions import parse_variable
    from likely.data.functions.table import CONSTANTS

    model = state["model"]
    model["meanings"] = []
    if not model.get("formula"):
        return
    old = {each["call"]: each["learnt"] for each in model["bases"]}
    states: dict[str, Any] = {}
    for written in _old_variables(model["formula"]):
        meant = _OldVariable(written)
        tree = parse_variable(meant.text).tree
        if "".join(meant.text.replace("`", "").split()) != "".join(written.split()) or (
            not CONSTANTS.keys().isdisjoint(tree.columns)
        ):
            model["meanings"].append([written, meant.text])
        for key in old.keys() & meant.calls.keys():
            states[parse_variable(meant.calls[key]).key] = old[key]
        # Comparisons learnt no order, and read a clock time as UTC.
        for node in (node for node in tree.walk() if node.key in tree.learnt):
            texts = [x.head for x in node.walk() if x.kind == "literal" and isinstance(x.head, str)]
            states.setdefault(node.key, {"moments": list(filter(None, map(_in_utc, texts)))})
    model["bases"] = [{"call": key, "learnt": learnt} for key, learnt in states.items()]


def _in_utc(text: str) -> list[str] | None:
    import pandas as pd

    with suppress(ValueError):
        return [text, str(pd.to_datetime(text, utc=True, format="ISO8601"))]
    return None


_OLD_TOKEN = re.compile(
    r"""(?P<ticked>`[^`]+`)|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>(?:[^\W\d]|\.(?=\w))[\w.]*)"
    r"|%in%|%%|%/%|\*\*|//|&&|\|\||[<>=!]=|\S"
)
_IN_PYTHON = {"^": "**", "%%": "%", "%/%": "//", "%in%": "in", "!": "not", "~": "not"}
_IN_PYTHON |= {"&": "and", "&&": "and", "|": "or", "||": "or", "TRUE": "True", "FALSE": "False"}
_IN_PYTHON |= {word: word for word in ("True", "False", "None", "and", "or", "not", "in")}
# Missing values spread through all logic, and numbers were compared as float64 and by value.
_STRICT = "ifelse(is.na({0}) | is.na({1}), NA, {2})"
_OLD_OPERATORS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "Pow": "^", "Mod": "%%"}
_OLD_OPERATORS |= {"FloorDiv": "%/%", "USub": "-", "UAdd": "+", "And": "&", "Or": "|", "Not": "!"}
_OLD_COMPARISONS = {"Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">="}


def _old_variables(formula: str) -> list[str]:
    """The text of the response and of each call among the terms."""
    tokens = list(_OLD_TOKEN.finditer(formula))
    at = [token[0] for token in tokens].index("~", 1)
    found, depth, start = [formula[: tokens[at].start()].strip()], 0, 0
    for before, token in zip(tokens[at:], tokens[at + 1 :], strict=False):
        if token[0] == "(" and (depth or before.lastgroup in ("name", "ticked")):
            depth, start = depth + 1, start if depth else before.start()
        elif token[0] == ")" and depth and not (depth := depth - 1):
            found.append(formula[start : token.end()])
    return found


class _OldVariable:
    """Release 0.2.0 gave a variable to Python's parser, and so had Python's precedence.

    Attributes:
        text: Its meaning in today's language.
        calls: Today's text for each call in it, by the key that the release gave that call.
    """

    def __init__(self, written: str) -> None:
        self.calls: dict[str, str] = {}
        self._words: list[re.Match[str]] = []
        source = " ".join(map(self._in_python, _OLD_TOKEN.finditer(written)))
        self.text = self._read(ast.parse(source, mode="eval").body)[1]

    def _in_python(self, token: re.Match[str]) -> str:
        if token.lastgroup == "number":
            return repr(min(float(token[0]), 1e308))
        if token.lastgroup is None or token[0] in _IN_PYTHON:
            return _IN_PYTHON.get(token[0], token[0])
        self._words.append(token)
        return f"_{len(self._words) - 1}"

    def _word(self, placeholder: str) -> str:
        token = self._words[int(placeholder[1:])]
        return token[0] if token.lastgroup == "name" else token[0][1:-1]

    def _read(self, tree: Any) -> tuple[str, str]:
        """The old key and today's text."""
        match tree:
            case ast.Name(id=name) if (token := self._words[int(name[1:])]).lastgroup == "text":
                return repr(self._word(name)), token[0]
            case ast.Name(id=name):
                return (f"`{self._word(name)}`",) * 2
            case ast.Constant(value=value):
                return (repr(value),) * 2
            case ast.List(elts=items):
                return self._call("c", items, {})
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
                named = {self._word(each.arg or ""): each.value for each in keywords}
                head = self._word(name).removeprefix("np.").removeprefix("as.")
                return self._call(head, arguments, named)
            case ast.UnaryOp(op=operator, operand=operand):
                return self._operate(operator, operand)
            case ast.BinOp(op=operator, left=left, right=right):
                return self._operate(operator, left, right)
            case ast.Compare(ops=[operator], left=left, comparators=[right]):
                return self._operate(operator, left, right)
            case ast.BoolOp(op=operator, values=[*first, last]):
                left = ast.BoolOp(operator, first) if first[1:] else first[0]
                return self._operate(operator, left, last)
        raise ValueError("its formula cannot be read")

    def _call(self, head: str, arguments: list[Any], named: dict[str, Any]) -> tuple[str, str]:
        parts = [self._read(each) for each in arguments]
        options = {name: self._read(each) for name, each in named.items()}
        keys, texts = (
            [part[k] for part in parts] + [f"{name}={part[k]}" for name, part in options.items()]
            for k in (0, 1)
        )
        key, text = f"{head}({', '.join(keys)})", f"{head}({', '.join(texts)})"
        if head in ("Treatment", "contr.treatment"):
            text = (options.get("base") or [*parts, *options.values(), ("", "None")][0])[1]
        elif head in ("C", "factor", "relevel"):
            # Every reference was a value, and the three functions were one.
            text = f"C({', '.join(re.sub('^base=', 'contrast=', each) for each in texts)})"
            text = {"C": text, "factor": f"as.factor({text})", "relevel": f"C({text})"}[head]
        elif head == "numeric":
            text = f"(+{texts[0].removeprefix('x=')})"
        elif head in ("ifelse", "where"):
            text = f"(+{text})"
        elif head == "ns" and len(parts) == 4:
            text = f"ns({', '.join(texts[:3])}, False, {texts[3]})"
        self.calls[key] = text
        return key, text

    def _operate(self, operator: ast.AST, *operands: Any) -> tuple[str, str]:
        name, (keys, texts) = type(operator).__name__, zip(*map(self._read, operands), strict=True)
        key = f"{name}({', '.join(keys)})"
        if name in _OLD_OPERATORS:
            text = f"({''.join(texts[:-1])} {_OLD_OPERATORS[name]} {texts[-1]})"
            return key, _STRICT.format(*texts, text) if name in ("And", "Or") else text
        is_text = any(re.match(r"""(c\()?['"]""", each) for each in keys)
        a, b = (f"as.numeric(+{x})" if "`" in x and not is_text else x for x in texts)
        if name != "In" and not keys[1].startswith("c("):
            return key, f"({a} {_OLD_COMPARISONS[name]} {b})"
        return key, _STRICT.format(a, a, f"{'!' * (name == 'NotEq')}({a} %in% {b})")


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
