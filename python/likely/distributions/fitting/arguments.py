"""The parameters of a user's log-likelihood: numbers and arrays by name, and one flat vector."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import as_numbers
from likely.distributions.parameters import REAL
from likely.errors import InputError, listing, suggestion

#: The last step takes about the square of this many evaluations.
_MOST_PARAMETERS = 500


def _entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}[{','.join(map(str, i))}]" for i in np.ndindex(shape)] if shape else [name]


@dataclass(frozen=True)
class Arguments:
    """The shape of each argument, and the fixed values by entry, such as "beta[0]"."""

    shapes: Mapping[str, tuple[int, ...]]
    fixed: Mapping[str, float]

    @cached_property
    def entries(self) -> dict[str, list[str]]:
        return {name: _entry_names(name, shape) for name, shape in self.shapes.items()}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the entries that are estimated."""
        return tuple(e for own in self.entries.values() for e in own if e not in self.fixed)

    @cached_property
    def _template(self) -> tuple[Floats, Indices]:
        values = np.array(
            [self.fixed.get(e, math.nan) for own in self.entries.values() for e in own]
        )
        return values, np.flatnonzero(np.isnan(values))

    def of(self, coef: Floats) -> dict[str, Any]:
        """What the log-likelihood is called with."""
        values, places = self._template[0].copy(), self._template[1]
        values[places] = coef
        arguments, numbers, at = {}, values.tolist(), 0
        for name, shape in self.shapes.items():
            size = math.prod(shape)
            arguments[name] = values[at : at + size].reshape(shape) if shape else numbers[at]
            at += size
        return arguments

    def by_entry(
        self, given: Mapping[str, Any], role: str, read: Callable[[str, Any], Any]
    ) -> dict[str, Any]:
        """Values that were given for whole arguments or for entries, by entry."""
        known = [e for own in self.entries.values() for e in own]
        found: dict[str, Any] = {}
        for name, value in sorted(given.items(), key=lambda item: item[0] not in self.shapes):
            if name not in self.shapes and name not in known:
                raise InputError(
                    f"{role} names {name!r}, but start does not. "
                    f"{suggestion(name, [*self.shapes, *known])}"
                )
            shape, array = self.shapes.get(name, ()), read(f"{role}[{name!r}]", value)
            if array.shape not in ((), shape):
                raise InputError(
                    f"{role}[{name!r}] has shape {array.shape}, but start's is {shape}."
                )
            found.update(
                zip(
                    _entry_names(name, shape),
                    np.broadcast_to(array, shape).ravel().tolist(),
                    strict=True,
                )
            )
        return found


class Named(Mapping[str, Any]):
    """Entries by name, which also answers for whole arrays and for fixed values."""

    def __init__(self, arguments: Arguments, values: Mapping[str, float]) -> None:
        self._arguments, self._values = arguments, values

    def __getitem__(self, name: str) -> Any:
        fixed = self._arguments.fixed
        if shape := self._arguments.shapes.get(name):
            return np.reshape([self[entry] for entry in self._arguments.entries[name]], shape)
        return fixed[name] if name in fixed else self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arguments.shapes)

    def __len__(self) -> int:
        return len(self._arguments.shapes)


def parse(
    start: Mapping[str, Any], bounds: Any, fixed: Any
) -> tuple[Arguments, Floats, Floats, Floats]:
    """The arguments, and the first values and bounds of those that are estimated."""
    if not all(isinstance(name, str) for name in start):
        raise InputError(f"The names in start must be text, but they are {listing(start)}.")
    if not isinstance(bounds, Mapping):
        raise InputError(f'bounds must map names to pairs, as in {{"a": (0, None)}}: {bounds!r}.')
    if not (isinstance(fixed, Mapping) and all(isinstance(name, str) for name in fixed)):
        raise InputError(f"fixed must map names to values, as in {{'scale': 1}}, not {fixed!r}.")
    shapes = {name: REAL.check(f"start[{name!r}]", value).shape for name, value in start.items()}
    if (count := sum(map(math.prod, shapes.values()))) > _MOST_PARAMETERS + 100 * len(fixed):
        raise InputError(f"start has {count:,} parameters, past the limit of {_MOST_PARAMETERS}.")
    for name in fixed:
        if name not in shapes and name.partition("[")[0] not in shapes:
            shapes[name] = _not_missing(f"fixed[{name!r}]", fixed[name]).shape
    every = Arguments(shapes, {})
    if len(set(every.names)) < len(every.names):
        raise InputError("start names an array and one of its entries too. Give one of them.")
    arguments = Arguments(shapes, every.by_entry(fixed, "fixed", _not_missing))
    if len(arguments.names) > _MOST_PARAMETERS:
        raise InputError(f"start has {count:,} parameters, past the limit of {_MOST_PARAMETERS}.")
    for name, pair in bounds.items():
        if not (
            isinstance(pair, tuple | list | np.ndarray) and np.iterable(pair) and len(pair) == 2
        ):
            raise InputError(f"bounds[{name!r}] must be a pair (low, high), but it is {pair!r}.")
    first = every.by_entry(start, "start", REAL.check)
    low, high = (
        dict.fromkeys(every.names, end)
        | every.by_entry(
            {n: end if p[k] is None else p[k] for n, p in bounds.items()}, "bounds", _not_missing
        )
        for k, end in enumerate((-math.inf, math.inf))
    )
    for name, value in (first | arguments.fixed).items():  # type: ignore[operator]
        if not low[name] <= value <= high[name]:
            raise InputError(
                f"{'fixed' if name in arguments.fixed else 'start'}[{name!r}] is {value:g}, "
                f"outside its bounds ({low[name]:g}, {high[name]:g})."
            )
    x, floor, ceiling = (
        np.array([each[n] for n in arguments.names], float) for each in (first, low, high)
    )
    return arguments, x, floor, ceiling


def _not_missing(name: str, value: object) -> Floats:
    numbers = as_numbers(value, name)
    if np.isnan(numbers).any():
        raise InputError(f"{name} must hold numbers, but it is {value!r:.60}.")
    return numbers
