"""The inputs of a model, and rows in which some of them are set to chosen values."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from likely._types import Array
from likely.data.columns import Column, missing_rows, read_column
from likely.data.design.model import OFFSETS, Model
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.expressions import Variable
from likely.data.factors import Factor, Level
from likely.data.frames import Frame
from likely.data.labels import in_order
from likely.errors import InputError, listing, suggestion

_DECLARING = ("C", "factor", "relevel", "ordered")


class Inputs:
    """What a user may name: a column that the model reads, or a factor that its formula derives.

    The columns of a matrix go by the names of their coefficients. An offset or exposure that came
    as an array goes by "offset" or "exposure".

    Attributes:
        columns: The predictors, and then the offset and the exposure.
        derived: Factors such as `cut(age, ...)`, by their text.
        roles: The offset and the exposure, by the name of their input.
    """

    def __init__(self, model: Model) -> None:
        self.model, encoder = model, model.encoder
        self.roles = {model.roles.label(r): r for r in OFFSETS if r in model.roles.places}
        own = encoder.columns if encoder.formula else encoder.terms
        self.columns = list(dict.fromkeys([*own, *self.roles]))
        self.derived: dict[str, Variable] = {}
        self._levels: dict[str, Sequence[Level]] = {}
        self._holders: dict[str, list[Variable]] = defaultdict(list)
        if not isinstance(encoder, FormulaEncoder):
            return
        formula = encoder.formula
        for variable in dict.fromkeys(
            (*formula.variables, *formula.group_variables, *formula.offsets)
        ):
            for name in variable.columns:
                self._holders[name].append(variable)
        for variable in encoder.formula.variables:
            if (levels := encoder.codings[variable.key].levels) is None:
                continue
            if _keeps_values(variable):
                self._levels.setdefault(variable.columns[0], levels)
            else:
                self.derived[variable.text] = variable
                self._levels[variable.text] = levels

    @classmethod
    def typical(cls, model: Model, named: Collection[Any] = ()) -> "Inputs":
        """Those of a typical group, whose random effects are 0, unless its column is `named`."""
        random = [each.term for each in model.groups if each.term.random]
        kept = [t for t in random if all(c in named for v in t.factors for c in v.columns)]
        return cls(model.without([term for term in random if term not in kept]))

    def in_groups(self, name: str) -> bool:
        """Whether a random or absorbed term changes with an input."""
        terms, holders = [each.term for each in self.model.groups], set(self.holders(name))
        return any(not holders.isdisjoint(own) for t in terms for own in (t.factors, *t.terms))

    def require_coefficients(self, name: str) -> None:
        """Raises if an input only names groups, whose effects are not among the coefficients."""
        formula, holders = self.model.encoder.formula, self.holders(name)
        if (
            formula
            and holders
            and all(v not in formula.variables and not v.is_offset for v in holders)
        ):
            raise InputError(
                f"{name!r} names the groups of a random or absorbed term, which have no "
                f"coefficients to compare. Use group_effects, or avg_predictions(by={name!r})."
            )

    def resolve(self, name: object) -> str:
        """The input that `name` stands for. `C(g)` is `g`, and spaces in a term do not matter."""
        if isinstance(name, str):
            if name in self.columns or name in self.derived:
                return name
            for variable in (v for holders in self._holders.values() for v in holders):
                if "".join(variable.text.split()) == "".join(name.split()):
                    if variable.text in self.derived:
                        return variable.text
                    if _keeps_values(variable):
                        return variable.columns[0]
        known = [*self.columns, *self.derived]
        hint = suggestion(name, known) if known else "It has no predictor."
        raise InputError(f"The model does not use {name!r:.60}. {hint}")

    def levels(self, name: str) -> Sequence[Level] | None:
        """Those that the model knows, if it takes the input as a factor."""
        return self._levels.get(name)

    def bands(self, name: str) -> str | None:
        """The derived factor through which alone a column enters, if it holds no other column."""
        holders = self._holders.get(name, [])
        alone = len(holders) == 1 and holders[0].columns == (name,) and name not in self.roles
        return holders[0].text if alone and holders[0].text in self.derived else None

    def holders(self, name: str) -> list[Variable]:
        """The variables and offsets of the formula that change with an input."""
        return [self.derived[name]] if name in self.derived else self._holders.get(name, [])

    def in_offset(self, name: str) -> bool:
        return name in self.roles or any(v.is_offset for v in self.holders(name))

    def in_derived(self, name: str) -> bool:
        """Whether a column helps to make a factor, so that a new value may give no known level."""
        return name not in self.derived and any(v.text in self.derived for v in self.holders(name))

    def terms(self, name: str) -> list[str]:
        """The terms that change with an input."""
        encoder = self.model.encoder
        if encoder.formula is None:
            return [] if name in self.roles else [name]
        holders = set(self.holders(name))
        pairs = zip(encoder.terms, encoder.formula.terms, strict=True)
        return [label for label, term in pairs if not holders.isdisjoint(term)]

    def beside(self, names: Collection[str]) -> set[str]:
        """These inputs, and all columns of the terms and offsets that change with them."""
        formula, holders = self.model.encoder.formula, {v for n in names for v in self.holders(n)}
        terms = [term for term in formula.terms if holders & set(term)] if formula else []
        variables = holders.union(*terms)
        return {*names, *(name for variable in variables for name in variable.columns)}

    def chosen(self, at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
        """The argument `at`, as a list of values for each input."""
        if not isinstance(at, Mapping | None):
            raise InputError(f"at= must be a dict of values by column, but it is {at!r:.60}.")
        chosen = {}
        for given, value in (at or {}).items():
            name, value = self.resolve(given), in_order(value)
            single = isinstance(value, str | bytes) or not np.iterable(value)
            values = [_plain(each) for each in ([value] if single else value)]
            if not values or any(np.ndim(each) for each in values):
                raise InputError(f"at= needs a value or a list of values for {name!r}.")
            column = as_column(values, name)
            if missing_rows(column) is not None:
                raise InputError(f"at= has a missing value for {name!r}.")
            band = self.bands(name)
            if band and isinstance(column, Factor) and set(values) <= set(self._levels[band]):
                name = band
            elif (known := self.levels(name)) is not None:
                _require_known(name, values, column, known)
            chosen[name] = values
        return chosen

    def read(self, frame: Frame, name: str) -> Column:
        """An input, or any other column of the frame."""
        encoder = self.model.encoder
        if name in self.derived and isinstance(encoder, FormulaEncoder):
            return value_of(self.derived[name], frame, encoder.states)  # type: ignore[no-any-return]
        if name in frame.given and name not in frame.names:
            return frame.given[name]  # type: ignore[no-any-return]
        if encoder.formula is None and name in self.columns:
            values = frame.given["X"][:, [self.columns.index(name)]]
            return np.ravel(values.toarray() if hasattr(values, "toarray") else values)
        return frame.column(name)

    def frame(
        self,
        values: Mapping[str, Column],
        rows: int,
        base: Frame | None = None,
        only: Collection[str] | None = None,
    ) -> Frame:
        """Rows with these inputs, and the other columns, or `only` some, as in `base`."""
        places, is_matrix = self.model.roles.places, self.model.encoder.formula is None
        given = {} if base is None else dict(base.given)
        names = [] if base is None else [n for n in base.names if only is None or n in only]
        columns = {name: base.column(name) for name in names} if base else {}
        fixed = dict(getattr(base, "fixed", {}))
        for name, column in values.items():
            if name in self.derived:
                fixed[self.derived[name].key] = column
            elif name in self.roles and places[self.roles[name]] is None:
                given[name] = column
            else:
                columns[name] = column
        if is_matrix:
            given["X"] = self._matrix(given.get("X"), Frame(columns), rows)
        frame = _SetFrame({} if is_matrix else columns, fixed, rows)
        for role, column in given.items():
            frame.give(role, column)
        return frame

    def _matrix(self, matrix: Any, columns: Frame, rows: int) -> Any:
        if matrix is None:
            matrix = np.zeros((rows, len(self.columns) - len(self.roles)))
        elif columns.names:
            matrix = matrix.astype(float)
            matrix = matrix.tolil() if hasattr(matrix, "tolil") else matrix
        changed = set(columns.names)
        for j, name in enumerate(self.columns):
            if name in changed:
                matrix[:, [j]] = columns.numbers(name)[:, None]
        return matrix


class _SetFrame(Frame):
    """A frame in which some derived factors are `fixed`, by key, whatever their columns hold."""

    def __init__(self, columns: Mapping[str, Column], fixed: dict[str, Column], rows: int) -> None:
        super().__init__(columns)
        self.rows, self.fixed = rows, fixed
        self.read(self.names)
        self.memo |= fixed

    def take(self, rows: Any) -> Frame:
        part = super().take(rows)
        part.memo |= {key: column[rows] for key, column in self.fixed.items()}
        return part


def as_column(values: Sequence[Any] | Array, name: str) -> Column:
    """A few values as a column, from which rows are then taken."""
    if isinstance(values, np.ndarray):
        return read_column(values, name)
    return read_column(np.fromiter(values, dtype=object, count=len(values)), name)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _keeps_values(variable: Variable) -> bool:
    """Whether it is a column, at most declared to be a factor of the column's own values."""
    node = variable.tree
    while node.kind == "call" and node.head in _DECLARING and node.arguments:
        relabels = node.head != "C" and len(node.arguments) > 2
        if relabels or any(name == "labels" for name, _ in node.keywords):
            return False
        node = node.arguments[0]
    return node.kind == "column"


def _require_known(name: str, values: list[Any], column: Column, known: Sequence[Level]) -> None:
    factor = column if isinstance(column, Factor) else Factor(np.arange(len(values)), values)
    for k in np.flatnonzero(factor.find(known)[factor.codes] < 0)[:1]:
        raise InputError(
            f"at= gives {name} the level {values[k]!r:.60}, which the fit has not seen. "
            f"Choose from {listing(known)}."
        )
