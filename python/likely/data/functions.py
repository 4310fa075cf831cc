"""The operators and functions that a formula may use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from likely._types import Floats
from likely.data import bases
from likely.data.dates import respelt
from likely.data.factors import Factor, Level, factorize, logical, plain_levels
from likely.data.frames import numbers_of

#: Takes the arguments, their names for messages, and the keyword arguments.
Function: TypeAlias = Callable[[Sequence[Any], Sequence[str], dict[str, Any]], Any]

_ARITHMETIC: dict[str, Any] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Pow": lambda base, power: base**power,
    "Mod": np.mod,
    "FloorDiv": np.floor_divide,
    "USub": np.negative,
    "UAdd": np.positive,
}
_LOGICAL: dict[str, Any] = {
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "In": np.isin,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
}
OPERATORS = _ARITHMETIC | _LOGICAL


def doubles(value: Any, name: str) -> Floats:
    """Arithmetic is in float64, so that small integers cannot overflow."""
    if isinstance(value, str | bases.Columns | None):
        raise TypeError(f"{name} is not a number")
    return np.asarray(numbers_of(value, name) if isinstance(value, Factor) else value, dtype=float)


def apply_operator(operator: str, operands: Sequence[Any], names: Sequence[str]) -> Any:
    if operator in ("Eq", "NotEq", "In"):
        factor, other = operands[::-1] if isinstance(operands[0], str) else operands
        text = any(isinstance(each, str) for each in (other if type(other) is list else [other]))
        if text and isinstance(factor, np.ndarray) and np.isnan(factor).all():
            # A column of nothing but gaps may have come as numbers.
            factor = Factor(np.full(len(factor), -1), ())
        if isinstance(factor, Factor) and not isinstance(other, Factor | np.ndarray):
            wanted = list(map(respelt, other if isinstance(other, list) else [other]))
            matches = [
                (respelt(level) in wanted) == (operator != "NotEq") for level in factor.levels
            ]
            return logical(factor.look_up(np.array(matches, bool), False), factor.missing())
    values = list(map(doubles, operands, names))
    result = OPERATORS[operator](*values)
    if operator in _ARITHMETIC or np.ndim(result) == 0:
        return result
    gaps = np.zeros(len(result), dtype=bool)
    for value in values[: 1 if operator == "In" else 2]:
        gaps |= np.isnan(value)
    return logical(result, gaps)


def _numeric(function: Callable[..., Any], most: int = 1) -> Function:
    def call(arguments: Sequence[Any], names: Sequence[str], options: dict[str, Any]) -> Any:
        # NumPy would take one argument more as the place to write to.
        if len(arguments) > most or (options and isinstance(function, np.ufunc)):
            raise TypeError("it has too many arguments")
        return function(*map(doubles, arguments, names), **options)

    return call


def _log(x: Floats, base: Floats | None = None) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _cbind(*columns: Floats) -> bases.Columns:
    if not (columns and all(map(is_column, columns))):
        raise TypeError("it takes columns only")
    return bases.Columns(np.array(columns).T)


def _ifelse(test: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


@dataclass(frozen=True)
class _Treatment:
    reference: Level | None


def _treatment(reference: Level | None = None, base: Level | None = None) -> _Treatment:
    return _Treatment(base if reference is None else reference)


def _categorical(
    name: str,
    /,
    x: Any,
    ref: Any = None,
    *,
    reference: Level | None = None,
    base: Level | None = None,
    levels: list[Level] | None = None,
) -> Factor:
    if not isinstance(x, Factor | np.ndarray) or (isinstance(x, np.ndarray) and x.ndim != 1):
        raise TypeError("its first argument must be a column")
    own = x if isinstance(x, Factor) else factorize(x)
    factor = Factor(own.codes, own.levels, own.ordered, True, own.reference)
    if levels is not None:
        order = plain_levels(levels)
        codes = factor.look_up(factor.positions(name, order, None, "which levels= leaves out"), -1)
        factor = replace(factor, codes=codes, levels=order, ordered=True)
    asked = [ref.reference if isinstance(ref, _Treatment) else ref, reference, base]
    first = plain_levels([level for level in asked if level is not None])
    return replace(factor, reference=first[0]) if first else factor


def _list(*items: Any) -> list[Any]:
    if any(isinstance(item, Factor) or np.ndim(item) for item in items):
        raise TypeError("it takes constants only")
    return list(items)


def _plain(function: Callable[..., Any]) -> Function:
    return lambda arguments, names, options: function(*arguments, **options)


_ELEMENTWISE = ("log1p", "log2", "log10", "exp", "expm1", "sqrt", "abs", "sign", "floor", "ceil")
_TRIGONOMETRIC = ("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh")

FUNCTIONS: dict[str, Function] = {
    "I": _plain(lambda x: x),
    **dict.fromkeys(
        ("C", "factor", "relevel"),
        lambda arguments, names, options: _categorical("".join(names[:1]), *arguments, **options),
    ),
    "offset": _numeric(lambda x: x),
    "log": _numeric(_log, 2),
    **{name: _numeric(getattr(np, name)) for name in (*_ELEMENTWISE, *_TRIGONOMETRIC)},
    **{f"a{name}": _numeric(getattr(np, f"arc{name}")) for name in ("sin", "tan", "sinh")},
    "ceiling": _numeric(np.ceil),
    "numeric": _numeric(lambda x: x),
    **dict.fromkeys(("pmin", "minimum"), _numeric(np.minimum, 2)),
    **dict.fromkeys(("pmax", "maximum"), _numeric(np.maximum, 2)),
    **dict.fromkeys(("ifelse", "where"), _numeric(_ifelse, 3)),
    "cbind": _numeric(_cbind, 10_000),
    "c": _plain(_list),
    **dict.fromkeys(("Treatment", "contr.treatment"), _plain(_treatment)),
}


@dataclass(frozen=True)
class Learnt:
    """A function whose meaning is fixed by the rows of the fit, and then applied to any rows."""

    learn: Callable[..., dict[str, Any]]
    apply: Callable[..., Any]

    def evaluate(
        self, state: dict[str, Any], arguments: Sequence[Any], names: Sequence[str]
    ) -> Any:
        columns = [
            doubles(x, name) for x, name in zip(arguments, names, strict=True) if is_column(x)
        ]
        return self.apply(*columns, **state)


def is_column(value: object) -> bool:
    return isinstance(value, Factor) or (isinstance(value, np.ndarray) and value.ndim == 1)


LEARNT = {
    "poly": Learnt(bases.learn_poly, bases.poly),
    "bs": Learnt(bases.learn_bs, bases.bs),
    "ns": Learnt(bases.learn_ns, bases.ns),
    "cr": Learnt(lambda *a, **k: bases.learn_cr(False, *a, **k), bases.cr),
    "scale": Learnt(bases.learn_scale, bases.scale),
    "center": Learnt(lambda x: bases.learn_scale(x) | {"spread": 1.0}, bases.scale),
}
