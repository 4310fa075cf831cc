"""The grammar of model formulas (Wilkinson and Rogers 1973), with R's order of terms."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn, TypeAlias

from likely.data.expressions import (
    COMPARISONS,
    TOKEN,
    Variable,
    column_variable,
    parse_variable,
    with_backticks,
)
from likely.data.factors import quoted
from likely.data.functions.table import CONSTANTS
from likely.errors import InputError

MOST_COEFFICIENTS = 12_000
# A penalised fit in memory needs no matrix of coefficients by coefficients.
MOST_PENALISED = 3_000_000

Term: TypeAlias = tuple[Variable, ...]
_Terms: TypeAlias = list[frozenset[int]]


def spelt(variable: Variable) -> str:
    """A variable as a formula must write it."""
    return quoted(variable.columns[0]) if variable.tree.kind == "column" else variable.text


def term_text(term: Term) -> str:
    return ":".join(map(spelt, term[:1] if is_smooth(term) else term))


def is_smooth(term: Term) -> bool:
    """Such a term is the smooth and then any `by` variable."""
    return bool(term) and term[0].is_smooth


def _with_smooths_last(terms: list[Term]) -> list[Term]:
    smooths = []
    for term in terms:
        for own in (variable for variable in term if variable.is_smooth):
            others = [variable for variable in term if variable != own]
            if len(others) != (own.by is not None):
                raise InputError(
                    f"The smooth {own.text} cannot be part of an interaction. Write s(x, by=g) "
                    "for a curve for each level of g, or te(x, z) for a surface."
                )
            smooths.append((own, *others))
    return [term for term in terms if not any(v.is_smooth for v in term)] + smooths


@dataclass(frozen=True)
class GroupTerm:
    """Random effects such as `(1 + x | g)`, or an absorbed factor after the bar."""

    factors: Term = field(compare=False)
    intercept: bool = True
    terms: tuple[Term, ...] = ()
    random: bool = True
    #: `a:b` and `b:a` make the same groups.
    key: frozenset[Variable] = frozenset()

    @classmethod
    def of(cls, factors: Term, intercept: bool, terms: Iterable[Term], random: bool) -> "GroupTerm":
        return cls(factors, intercept, tuple(terms), random, frozenset(factors))

    @property
    def name(self) -> str:
        """Of its groups."""
        return (":" if self.random else "^").join(variable.label for variable in self.factors)

    @property
    def label(self) -> str:
        """As a formula writes it."""
        if not self.random:
            return "^".join(map(spelt, self.factors))
        effects = " + ".join([str(int(self.intercept)), *map(term_text, self.terms)])
        return f"({effects} | {term_text(self.factors)})"

    @property
    def slopes(self) -> "Formula":
        """The model of one group."""
        return Formula(self.label, None, self.intercept, self.terms, ())


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variable | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]
    #: The columns that a dot stood for.
    others: tuple[str, ...] = ()
    #: For variables that the text alone does not settle, by their text or key, what they mean.
    meanings: tuple[tuple[str, str], ...] = ()
    groups: tuple[GroupTerm, ...] = ()
    #: The terms that a prediction leaves out. They keep their columns, but read no data.
    excluded: frozenset[Term | GroupTerm] = frozenset()

    @functools.cached_property
    def variables(self) -> tuple[Variable, ...]:
        """Those of the terms and of the random slopes."""
        terms = [t for t in self.terms if t not in self.excluded] if self.excluded else self.terms
        slopes = (t for group in self.groups if group not in self.excluded for t in group.terms)
        return tuple({v.key: v for term in (*terms, *slopes) for v in term}.values())

    @functools.cached_property
    def group_variables(self) -> tuple[Variable, ...]:
        """Those that name the groups."""
        groups = (group for group in self.groups if group not in self.excluded)
        return tuple(dict.fromkeys(variable for group in groups for variable in group.factors))

    @property
    def has_smooths(self) -> bool:
        return any(map(is_smooth, self.terms))

    @property
    def absorbed(self) -> tuple[GroupTerm, ...]:
        return tuple(group for group in self.groups if not group.random)

    @property
    def random(self) -> tuple[GroupTerm, ...]:
        return tuple(group for group in self.groups if group.random)

    @functools.cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that prediction reads."""
        used = (*self.variables, *self.group_variables, *self.offsets)
        return tuple(dict.fromkeys(name for variable in used for name in variable.columns))

    @functools.cached_property
    def all_variables(self) -> tuple[Variable, ...]:
        """With the response, the groups and the offsets."""
        response = [self.response] if self.response else []
        return (*response, *self.variables, *self.group_variables, *self.offsets)

    def as_merged(self, term: Term) -> frozenset[Variable]:
        """A term written elsewhere, with the variables that stand for its own here."""
        return frozenset(_merged(variable, dict(self.meanings)) for variable in term)

    def merging(self, factors: Collection[str]) -> "Formula":
        """The formula in which a factor's order or contrasts, if chosen once, hold in every term.

        `factors` has the keys of the variables that are categorical.
        """
        if len(factors) < 2:
            return self
        groups: dict[str, list[Variable]] = {}
        for variable in self.variables:
            if variable.key in factors:
                calls = variable.recodings
                relabels = any(c.arguments[2:] or "labels" in dict(c.keywords) for c in calls)
                groups.setdefault(variable.key if relabels else variable.core.key, []).append(
                    variable
                )
        known, merged = dict(self.meanings), dict[str, str]()
        for group in groups.values():
            chosen = [
                v for v in group if any(c.children[1:] or c.head == "ordered" for c in v.recodings)
            ]
            if len(group) > 1 and len(chosen) <= 1:
                one = (chosen or [v for v in group if v.recodings])[0]
                merged |= {v.key: known.get(one.text, one.text) for v in group if v != one}
        if not merged:
            return self
        return parse_formula(self.text, self.others, (*self.meanings, *merged.items()))


@functools.lru_cache(maxsize=4)
def formula_of_columns(names: tuple[str, ...], intercept: bool) -> Formula:
    """Each column as one term, whatever its name holds."""
    text = "~ " + " + ".join(map(quoted, names))
    return Formula(text, None, intercept, tuple((column_variable(n),) for n in names), ())


def has_dot(text: str) -> bool:
    return "." in text and any(token[0] == "." for token in TOKEN.finditer(text))


def read_formula(text: str, names: Collection[str], others: tuple[str, ...]) -> Formula:
    """A formula for data with the columns `names`, which come before constants such as pi."""
    shadowing = tuple(name for name in CONSTANTS if name in text and name in names)
    return parse_formula(text, others if has_dot(text) else (), (), shadowing)


@functools.lru_cache(maxsize=64)
def parse_formula(
    text: str,
    others: tuple[str, ...] = (),
    meanings: tuple[tuple[str, str], ...] = (),
    shadowing: tuple[str, ...] = (),
) -> Formula:
    """A dot stands for the columns in `others` that the response and the groups do not use."""
    try:
        formula = _Parser(text, others, dict(meanings), shadowing).formula()
        taken = {name for variable in formula.group_variables for name in variable.columns}
        if taken.isdisjoint(others):
            return formula
        others = tuple(name for name in others if name not in taken)
        return _Parser(text, others, dict(meanings), shadowing).formula()
    except RecursionError:
        raise InputError("The formula is nested too deeply. Simplify it.") from None


class _Parser:
    """Recursive descent, from the loosest operator to the tightest. The intercept is the term with
    no variables, and each random term stands in as a variable with a negative number."""

    def __init__(
        self,
        text: str,
        others: tuple[str, ...],
        meanings: Mapping[str, str],
        shadowing: Collection[str],
    ) -> None:
        self.text, self.others = text, others
        self.meanings, self.shadowing = dict(meanings), shadowing
        self.tokens: list[re.Match[str]] = list(TOKEN.finditer(text))
        self.at = 0
        self.variables: dict[Variable, int] = {}
        self.intercept = True
        self.random: dict[GroupTerm, int] = {}

    def formula(self) -> Formula:
        words = [token[0] for token in self.tokens]
        if "~" not in words[1:]:
            raise InputError(f"The formula {self.text!r} needs a response, as in 'y ~ x'.")
        self.at = words.index("~", 1) + 1
        response = self.variable(self.text[: self.tokens[self.at - 1].start()].strip())
        self.others = tuple(name for name in self.others if name not in response.columns)
        found = self.comparison() or self.sum()
        absorbed = self.absorbed() if self.take("|") else []
        if self.peek():
            self.fail("an operator such as + or :")
        random = [group for group, k in self.random.items() if frozenset([k]) in found]
        if self.random:
            found = [term for term in found if len(term) != 1 or min(term) >= 0]
        terms = self.in_order(found, self.meanings)
        if any(variable.is_smooth for variable in self.variables):
            written = {variable: k for k, variable in enumerate(self.variables)}
            terms = _with_smooths_last(terms)
            terms.sort(key=lambda term: written[term[0]] if is_smooth(term) else -1)
        if response.is_smooth:
            raise InputError(f"The smooth {response.text} cannot be the response.")
        offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0].is_offset)
        terms = [term for term in terms if not (len(term) == 1 and term[0].is_offset)]
        if any(variable.is_offset for term in terms for variable in term):
            raise InputError("An offset cannot be part of an interaction. Add it as its own term.")
        if (response,) in terms:
            raise InputError(f"{response.text} is on both sides of the formula. Remove one.")
        meanings = tuple(self.meanings.items())
        # Absorbed effects hold the intercept.
        intercept, groups = self.intercept and not absorbed, (*random, *absorbed)
        for group in groups:
            if response in group.factors or (response,) in group.terms:
                raise InputError(f"{response.text} is on both sides of the formula. Remove one.")
            if any(v.is_offset for term in (group.factors, *group.terms) for v in term):
                raise InputError(f"An offset cannot be in {group.label}. Add it as its own term.")
            if any(v.is_smooth for term in (group.factors, *group.terms) for v in term):
                raise InputError(f"A smooth cannot be in {group.label}. Write s(x, by=g).")
        return Formula(
            self.text, response, intercept, tuple(terms), offsets, self.others, meanings, groups
        )

    def in_order(self, found: _Terms, meanings: Mapping[str, str]) -> list[Term]:
        """By their number of variables, and without the intercept."""
        if self.random and any(k < 0 for term in found for k in term):
            raise InputError(
                "A random term cannot be part of another term. Write (0 + x | g) for a slope, and "
                "(1 | a:b) for the groups of two columns."
            )
        known = list(self.variables)
        if meanings:
            known = [_merged(variable, meanings) for variable in known]
            firsts = {variable: k for k, variable in reversed(list(enumerate(known)))}
            found = _distinct(frozenset(firsts[known[k]] for k in term) for term in found)
        return [tuple(known[i] for i in sorted(term)) for term in sorted(found, key=len) if term]

    def apart(self, meanings: Mapping[str, str]) -> tuple[bool, list[Term]]:
        """A sum with its own intercept and its own order of variables."""
        outer = self.variables, self.intercept
        self.variables, self.intercept = {}, True
        terms = self.in_order(self.sum(), meanings)
        intercept, (self.variables, self.intercept) = self.intercept, outer
        return intercept, terms

    def random_terms(self) -> _Terms:
        """What stands between the brackets of `(1 + x | g)`. Two bars split its effects."""
        intercept, terms = self.apart(self.meanings)
        bar = self.take("|", "||") or self.fail("a bar, as in (1 | g)")
        if not (intercept or terms):
            raise InputError("A random term needs an intercept or a slope, as in (1 + x | g).")
        parts = [(intercept, terms)]
        if bar == "||":
            parts = [(True, [])] * intercept + [(False, [term]) for term in terms]
        groups = [
            GroupTerm.of(factors, *part, True)
            for factors in self.apart({})[1] or self.fail("a column that names the groups")
            for part in parts
        ]
        return [frozenset([self.random.setdefault(g, -1 - len(self.random))]) for g in groups]

    def comparison(self) -> _Terms:
        """A whole right side such as `x > 3`. Beside other terms, R would compare their sum."""
        depth, words = 0, list[str]()
        for token in self.tokens[self.at :]:
            depth += (token[0] == "(") - (token[0] == ")")
            is_sign = token[0] == "-" and bool(words) and words[-1] in COMPARISONS
            words += [token[0]] * (depth == 0 and not is_sign)
        if set(words).isdisjoint(COMPARISONS) or not set(words).isdisjoint("+-*/:|"):
            return []
        text, self.at = self.text[self.tokens[self.at].start() :], len(self.tokens)
        return [self.term_of(self.variable(f"({text.strip()})"))]

    def absorbed(self) -> list[GroupTerm]:
        """The factors after the bar, where `a^b` has a level for each combination."""
        groups: dict[GroupTerm, None] = {}
        while not groups or self.take("+"):
            factors = [self.named()]
            while self.take("^", ":"):
                factors.append(self.named())
            groups[GroupTerm.of(tuple(dict.fromkeys(factors)), True, (), False)] = None
        if self.peek():
            self.fail("a + or ^ between absorbed factors")
        return list(groups)

    def variable(self, text: str) -> Variable:
        if self.shadowing and (spelt := with_backticks(text, self.shadowing)) != text:
            self.meanings.update({} if text in self.shadowing else {text: spelt})
        variable = parse_variable(self.meanings.get(text, text))
        return variable if variable.tree.kind == "column" else replace(variable, text=text)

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
            "and comparisons inside I(), and names with spaces or symbols inside backticks."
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
        if self.peek() == "(" and not self.opens_expression() and self.take("("):
            is_random = not self.closing(self.at - 1)[1].isdisjoint(("|", "||"))
            terms = self.random_terms() if is_random else self.sum()
            return terms if self.take(")") else self.fail("a closing bracket")
        if self.take("1"):
            return [frozenset()]
        if self.take("."):
            return [self.term_of(column_variable(name)) for name in self.others]
        return [self.term_of(self.named())]

    def named(self) -> Variable:
        """A column, a call or an expression in brackets."""
        first, negated = self.at, bool(self.take("!"))
        if self.peek() != "(":
            if not self.peek() or self.tokens[self.at].lastgroup not in ("name", "ticked"):
                self.fail("a column")
            self.at += 1
        while self.peek() == "(" or self.is_method(self.at):
            self.at = self.closing(self.at + self.is_method(self.at))[0]
        if self.at > first + 1 and self.take("["):
            # As in scale(x)[, 1].
            while self.take(",", "1", "]") not in ("]", ""):
                pass
        if negated and self.peek() not in ("", ")"):
            # In R the ! would reach over all the terms that follow.
            self.fail("brackets around the term that starts with !")
        text = self.text[self.tokens[first].start() : self.tokens[self.at - 1].end()]
        return self.variable(f"({text})" if negated else text)

    def is_method(self, at: int) -> bool:
        words = [token[0] for token in self.tokens[at : at + 2]]
        return words[1:] == ["("] and words[0].startswith(".")

    def closing(self, at: int) -> tuple[int, set[str]]:
        """The place after the bracket that closes this one, and the words directly inside."""
        depth, words = 0, set[str]()
        for place in range(at, len(self.tokens)):
            word = self.tokens[place][0]
            depth += (word == "(") - (word == ")")
            if depth == 0:
                return place + 1, words
            if depth == 1:
                words.add(word)
        self.at = len(self.tokens)
        self.fail("a closing bracket")

    def opens_expression(self) -> bool:
        """Whether this bracket holds one variable, such as (x > 3), and not terms."""
        end, words = self.closing(self.at)
        is_test = not words.isdisjoint(("&", *COMPARISONS)) or {"%in%", "["} <= words
        is_test |= "%in%" in words and ("c" in words or any(w[0] in "'\"" for w in words))
        return is_test or self.is_method(end)

    def term_of(self, variable: Variable) -> frozenset[int]:
        own = frozenset([self.variables.setdefault(variable, len(self.variables))])
        return own if variable.by is None else own | self.term_of(variable.by)


def _merged(variable: Variable, meanings: Mapping[str, str]) -> Variable:
    """The variable that this one was merged with, or else itself."""
    is_merged = variable.key in meanings and variable.key != variable.text
    return parse_variable(meanings[variable.key]) if is_merged else variable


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
