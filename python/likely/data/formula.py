"""The grammar of model formulas (Wilkinson and Rogers 1973), with R's order of terms."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from likely.data.expressions import TOKEN, Variable, column_variable, parse_variable
from likely.data.factors import quoted
from likely.errors import InputError

MOST_COEFFICIENTS = 12_000
# A penalised fit in memory needs no matrix of coefficients by coefficients.
MOST_PENALISED = 3_000_000

Term: TypeAlias = tuple[Variable, ...]
_Terms: TypeAlias = list[frozenset[int]]


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variable | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]
    #: The columns that a dot stood for.
    others: tuple[str, ...] = ()

    @functools.cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple({variable.key: variable for term in self.terms for variable in term}.values())

    @functools.cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that prediction reads."""
        used = (*self.variables, *self.offsets)
        return tuple(dict.fromkeys(name for variable in used for name in variable.columns))


@functools.lru_cache(maxsize=4)
def formula_of_columns(names: tuple[str, ...], intercept: bool) -> Formula:
    """Each column as one term, whatever its name holds."""
    text = "~ " + " + ".join(map(quoted, names))
    return Formula(text, None, intercept, tuple((column_variable(n),) for n in names), ())


def has_dot(text: str) -> bool:
    return "." in text and any(token[0] == "." for token in TOKEN.finditer(text))


@functools.lru_cache(maxsize=64)
def parse_formula(text: str, others: tuple[str, ...] = ()) -> Formula:
    """A dot stands for the columns in `others` that the response does not use."""
    try:
        return _Parser(text, others).formula()
    except RecursionError:
        raise InputError("The formula is nested too deeply. Simplify it.") from None


class _Parser:
    """Recursive descent, from the loosest operator to the tightest. The intercept is the term with
    no variables."""

    def __init__(self, text: str, others: tuple[str, ...]) -> None:
        self.text, self.others = text, others
        self.tokens: list[re.Match[str]] = list(TOKEN.finditer(text))
        self.at = 0
        self.variables: dict[Variable, int] = {}
        self.intercept = True

    def formula(self) -> Formula:
        words = [token[0] for token in self.tokens]
        if "~" not in words[1:]:
            raise InputError(f"The formula {self.text!r} needs a response, as in 'y ~ x'.")
        self.at = words.index("~", 1) + 1
        response = parse_variable(self.text[: self.tokens[self.at - 1].start()].strip())
        self.others = tuple(name for name in self.others if name not in response.columns)
        found = self.sum()
        if self.peek():
            self.fail("an operator such as + or :")
        known = list(self.variables)
        terms = [tuple(known[i] for i in sorted(term)) for term in sorted(found, key=len) if term]
        offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0].is_offset)
        terms = [term for term in terms if not (len(term) == 1 and term[0].is_offset)]
        if any(variable.is_offset for term in terms for variable in term):
            raise InputError("An offset cannot be part of an interaction. Add it as its own term.")
        if (response,) in terms:
            raise InputError(f"{response.text} is on both sides of the formula. Remove one.")
        return Formula(self.text, response, self.intercept, tuple(terms), offsets, self.others)

    def peek(self) -> str:
        return self.tokens[self.at][0] if self.at < len(self.tokens) else ""

    def take(self, *words: str) -> str:
        word = self.peek()
        self.at += word in words
        return word if word in words else ""

    def fail(self, wanted: str) -> NoReturn:
        found = repr(self.peek()) if self.peek() else "its end"
        raise InputError(
            f"The formula {self.text!r:.200} has {found} where it needs {wanted}. Put arithmetic "
            "inside I(), and names with spaces or symbols inside backticks."
        )

    def sum(self) -> _Terms:
        terms: dict[frozenset[int], None] = {}
        sign = self.take("+", "-") or "+"
        while sign:
            while inner := self.take("+", "-"):
                sign = "+" if inner == sign else "-"
            if self.take("0"):
                self.intercept = sign == "-"
            else:
                for term in self.product():
                    self.intercept = self.intercept if term else sign == "+"
                    terms.setdefault(term) if sign == "+" else terms.pop(term, None)
            sign = self.take("+", "-")
        return list(terms)

    def product(self) -> _Terms:
        left = self.nesting()
        while operator := self.take("*", "/"):
            right = self.nesting()
            if operator == "*":
                left = _distinct([*left, *right, *_crossed(left, right)])
            else:
                left = _distinct([*left, *_crossed([frozenset().union(*left)], right)])
        return left

    def nesting(self) -> _Terms:
        left = self.interaction()
        while self.take("%in%"):
            left = _crossed(left, [frozenset().union(*self.interaction())])
        return left

    def interaction(self) -> _Terms:
        left = self.power()
        while self.take(":"):
            left = _crossed(left, self.power())
        return left

    def power(self) -> _Terms:
        base = terms = self.atom()
        if self.take("^", "**"):
            if not self.peek().isdecimal() or float(self.peek()) < 1:
                self.fail("a whole power")
            for _ in range(int(min(float(self.take(self.peek())), len(base))) - 1):
                terms = _crossed(base, terms)
        return terms

    def atom(self) -> _Terms:
        if self.take("("):
            terms = self.sum()
            return terms if self.take(")") else self.fail("a closing bracket")
        if self.take("1"):
            return [frozenset()]
        if self.take("."):
            return [self.term_of(column_variable(name)) for name in self.others]
        if not self.peek() or self.tokens[self.at].lastgroup not in ("name", "ticked"):
            self.fail("a column")
        start, depth = self.tokens[self.at].start(), 0
        self.at += 1
        while depth or self.peek() == "(":
            if not self.peek():
                self.fail("a closing bracket")
            depth += {"(": 1, ")": -1}.get(self.take(self.peek()), 0)
        return [self.term_of(parse_variable(self.text[start : self.tokens[self.at - 1].end()]))]

    def term_of(self, variable: Variable) -> frozenset[int]:
        return frozenset([self.variables.setdefault(variable, len(self.variables))])


def _distinct(terms: Iterable[frozenset[int]]) -> _Terms:
    found: dict[frozenset[int], None] = {}
    for term in terms:
        found[term] = None
        if len(found) > MOST_COEFFICIENTS:
            raise InputError(
                f"The formula has more than {MOST_COEFFICIENTS:,} terms. Use fewer interactions."
            )
    return list(found)


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    return _distinct(a | b for a in left for b in right)
