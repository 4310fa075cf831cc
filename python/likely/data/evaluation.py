"""The derivatives of a formula's variables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.expressions import Node, evaluate, options
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.data.functions import LEARNT, doubles, is_column

_PARTIALS: dict[str, Any] = {
    **dict.fromkeys(("I", "offset", "numeric", "UAdd", "Add"), lambda *_: (1, 1)),
    **dict.fromkeys(("sign", "floor", "ceil", "ceiling", "FloorDiv"), lambda *_: (0, 0)),
    "USub": lambda x: (-1,),
    "Sub": lambda a, b: (1, -1),
    "Mult": lambda a, b: (b, a),
    "Div": lambda a, b: (1 / b, -a / b**2),
    "Pow": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "Mod": lambda a, b: (1, -(a // b)),
    "log": lambda x, base=np.e: (1 / x / np.log(base), -np.log(x) / base / np.log(base) ** 2),
    "log1p": lambda x: (1 / (1 + x),),
    "log2": lambda x: (1 / x / np.log(2),),
    "log10": lambda x: (1 / x / np.log(10),),
    **dict.fromkeys(("exp", "expm1"), lambda x: (np.exp(x),)),
    "sqrt": lambda x: (0.5 / np.sqrt(x),),
    "abs": lambda x: (np.sign(x),),
    "sin": lambda x: (np.cos(x),),
    "cos": lambda x: (-np.sin(x),),
    "tan": lambda x: (np.cos(x) ** -2,),
    "tanh": lambda x: (np.cosh(x) ** -2,),
    **dict.fromkeys(("asin", "arcsin"), lambda x: ((1 - x * x) ** -0.5,)),
    **dict.fromkeys(("atan", "arctan"), lambda x: (1 / (1 + x * x),)),
    **dict.fromkeys(("asinh", "arcsinh"), lambda x: ((1 + x * x) ** -0.5,)),
    **dict.fromkeys(("pmin", "minimum"), lambda a, b: np.heaviside([b - a, a - b], 0.5)),
    **dict.fromkeys(("pmax", "maximum"), lambda a, b: np.heaviside([a - b, b - a], 0.5)),
    **dict.fromkeys(("ifelse", "where"), lambda test, a, b: (0, test != 0, test == 0)),
    "cbind": lambda *columns: np.eye(len(columns))[:, None],
}


def differentiate(
    node: Node, frame: Frame, states: Mapping[str, Any], column: str
) -> Floats | None:
    """The node's derivative with respect to a column, or None where that is 0 in every row."""
    if node.kind == "column":
        return np.ones(len(frame.numbers(column))) if node.head == column else None
    if node.kind == "literal" or isinstance(evaluate(node, frame, states), Factor):
        return None
    inner = [differentiate(each, frame, states, column) for each in node.arguments]
    if all(each is None for each in inner):
        return None
    values = [evaluate(each, frame, states) for each in node.arguments]
    with np.errstate(all="ignore"):
        if node.head in LEARNT:
            apply, state = LEARNT[node.head].apply, states[node.key]
            columns = [doubles(x, "") for x in values if is_column(x)]
            if "spread" in state:
                partials = [1 / state["spread"]]
            elif node.head == "poly":
                partials = [apply(*columns, **state, along=j).values for j in range(len(columns))]
            else:
                partials = [apply(*columns, **state, nu=1).values]
        else:
            numbers = [doubles(x, "") for x in values]
            partials = _PARTIALS[node.head](*numbers, **options(node, frame))
        total: Any = 0
        for partial, slope in zip(partials, inner, strict=False):
            if slope is not None:
                slope = slope[:, None] if np.ndim(partial) == 2 else slope
                total = total + np.where((partial == 0) | (slope == 0), 0.0, partial * slope)
    return np.asarray(total)
