"""Reads the variables of a formula: columns, constants and the functions of one table.

Nothing here is handed to Python's own parser or evaluator, so a formula cannot run code.
"""

import difflib
import functools
import inspect
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from likely.data.functions.base import Node
from likely.data.functions.table import CONSTANTS, ENTRIES, FUNCTIONS, KEYWORDS
from likely.errors import InputError

TOKEN = re.compile(
    r"""(?P<ticked>`[^`]+`)|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?)"
    r"|(?P<name>(?:\w+::)?(?:[^\W\d]|\.(?=\w))[\w.]*)"
    r"|%in%|%%|%/%|\*\*|//|&&|\|\||[<>=!]=|\S"
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
# From the loosest to the tightest. R's operators bind as in R, and Python's as in Python.
_LEVELS = (
    ("|", "||", "or"),
    ("&", "&&", "and"),
    (),
    COMPARISONS,
    ("+", "-"),
    ("*", "/", "%", "//"),
    ("%%", "%/%", "%in%"),
    (":",),
    (),
    ("^", "**"),
)
_BINDING = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_PREFIX_BINDING = {"!": 2, "not": 2, "-": 8, "+": 8, "~": 8}
_PACKAGES = re.compile(r"^(base|stats|splines|MASS|dplyr)::")
_MODULES = {"numpy.": "np.", "pandas.": "pd."}
_METHOD = re.compile(r"(.*?)((?:\.str)?\.\w+)?")
_CONTRASTS = {name: name for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")}
_CONTRASTS |= {
    spelling: f"contr.{name}"
    for name in ("treatment", "SAS", "sum", "helmert", "sdif", "poly")
    for spelling in (name, f"contr.{name}")
}
_DEEPEST = 250
#: The functions that give a factor another order or contrast, but no other meaning.
_RECODINGS = ("C", "factor", "as.factor", "relevel", "ordered", "droplevels")


@dataclass(frozen=True)
class Variable:
    key: str
    #: As the user wrote it, but a lone column has no backticks.
    text: str = field(compare=False)
    tree: Node = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    #: What multiplies a smooth, or splits it by level. Its key has this, but not its tree.
    by: "Variable | None" = field(default=None, compare=False)

    @property
    def is_smooth(self) -> bool:
        return _is_smooth(self.tree)

    @property
    def is_offset(self) -> bool:
        return self.tree.kind == "call" and self.tree.head == "offset"

    @functools.cached_property
    def recodings(self) -> list[Node]:
        """The calls around it that only recode a factor, from the outside in."""
        calls, node = [], self.tree
        while node.kind == "call" and node.head in _RECODINGS:
            calls.append(node)
            node = node.arguments[0]
        return calls

    @property
    def core(self) -> Node:
        """What is inside those calls."""
        return calls[-1].arguments[0] if (calls := self.recodings) else self.tree

    @functools.cached_property
    def label(self) -> str:
        """The name in coefficients. Declaring a column categorical does not rename it."""
        return core.head if (core := self.core).kind == "column" else self.text

    @property
    def learns_numbers(self) -> bool:
        """Whether its values depend on a statistic of the fit's rows, such as a mean or knots."""
        learnt = [node for node in self.tree.walk() if node.key in self.tree.learnt]
        return any(FUNCTIONS[node.head].scan is None for node in learnt)


def _is_smooth(node: Node) -> bool:
    return node.kind == "call" and FUNCTIONS[node.head].penalised


def _column(name: str) -> Node:
    return Node("column", name, f"`{name}`", name, per_row=True)


def _literal(value: Any) -> Node:
    return Node("literal", value, repr(value), repr(value).removesuffix(".0"))


def column_variable(name: str) -> Variable:
    node = _column(name)
    return Variable(node.key, name, node, (name,))


def parse_variable(text: str) -> Variable:
    tree = _Parser(text).whole()
    if not tree.per_row:
        raise InputError(f"{text!r:.200} in the formula has no value for each row. Remove it.")
    keywords = dict(tree.keywords)
    if _is_smooth(tree) and (by := keywords.pop("by", None)):
        if not by.per_row:
            raise InputError(f"by= in {text:.200} must be a column. Leave out any quotes.")
        own = _call(tree.head, list(tree.arguments), keywords)
        return Variable(tree.key, text, own, own.columns, Variable(by.key, by.text, by, by.columns))
    return Variable(tree.key, tree.head if tree.kind == "column" else text, tree, tree.columns)


def with_backticks(text: str, names: Collection[str]) -> str:
    """The text with these names in backticks, so that they cannot be taken for constants."""
    return TOKEN.sub(lambda token: f"`{token[0]}`" if token[0] in names else token[0], text)


def _refuse_unknown(name: str) -> NoReturn:
    folded = {known.casefold(): known for known in ENTRIES if known not in _CONTRASTS}
    # Another package's spelling of a known function, or a slip of one letter in a long name.
    bare = re.sub(r"^(.*::|(np|pd|math|scipy|special|stats|patsy)\.)+", "", name).casefold()
    near = [bare] if bare in folded else []
    close = difflib.get_close_matches(name.casefold(), folded, 1, 0.85)
    # A letter or digit more at either end makes another function, as with gamma and digamma.
    near = [k for k in close if k == name.casefold() or not _extends(k, name.casefold())] or near
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    raise InputError(
        f"A formula cannot call {name!r:.80}, which is not in the manual's table of functions."
        f"{hint} Compute anything else as a column of the data."
    )


def _extends(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return long.endswith(short) or long.rstrip("0123456789") == short


def _check_arguments(
    text: str, name: str, arguments: Sequence[Node], keywords: Mapping[str, Node]
) -> None:
    entry = ENTRIES[name]
    function, usage = entry.function, f"Write {name}({entry.arguments})."
    if function.penalised:
        keywords = {key: node for key, node in keywords.items() if key != "by"}
        if name == "s" and sum(each.per_row for each in arguments) > 1:
            raise InputError(f"s() takes one column. For a surface write te{text[1:]:.200}.")
    taker = function.learn if function.learn and function.numeric else function.apply
    assert taker is not None
    try:
        inspect.signature(taker).bind(*[None] * (not function.numeric), *arguments, **keywords)
    except TypeError as error:
        raise InputError(f"Cannot compute {text:.200} in the formula: {error}. {usage}") from None
    if function.columns and not (arguments and (function.apply or arguments[0].per_row)):
        raise InputError(f"The first argument of {name}() must be a column. {usage}")
    for node in (*arguments[function.columns :], *keywords.values()):
        if node.per_row:
            raise InputError(
                f"{name}() needs a constant where it has the column {node.text:.80}. {usage} "
                "Put text in quotes."
            )


def _call(name: str, arguments: list[Node], written: Mapping[str, Node] = {}) -> Node:
    function, head = FUNCTIONS[name], ENTRIES[name].names.split()[0]
    keywords = {keyword.replace(".", "_"): node for keyword, node in written.items()}
    for each in filter(_is_smooth, (*arguments, *keywords.values())):
        raise InputError(f"The smooth {each.text:.200} must be a term of its own.")
    for parameter in function.named[len(arguments) :]:
        if parameter not in keywords:
            break
        arguments = [*arguments, keywords.pop(parameter)]
    if function.stands_for:
        # Summaries leave out missing values anyway.
        if keywords.keys() - {"na_rm"} or len(arguments) != len(function.named):
            raise InputError(f"Write {name}({ENTRIES[name].arguments}) in the formula.")
        bound = dict(zip(function.named, arguments, strict=True))
        return _Parser(function.stands_for, bound).whole()
    if name in _BINDING or name in _PREFIX_BINDING:
        *left, right = (f"({x.text})" if _is_operator(x) else x.text for x in arguments)
        text = (" " if left else "").join([*left, head, right])
        if any(each.per_row for each in arguments[function.columns :]):
            raise InputError(f"{name} in {text:.200} needs constants. Put text in quotes.")
    else:
        parts = [x.text for x in arguments] + [f"{k}={x.text}" for k, x in keywords.items()]
        owner = parts.pop(0) if name.startswith(".") else ""
        owner = f"({owner})" if owner and _is_operator(arguments[0]) else owner
        text = f"{owner}{name.removeprefix('np.')}({', '.join(parts)})"
        _check_arguments(text, name, arguments, keywords)
    parts = [x.key for x in arguments] + [f"{k}={x.key}" for k, x in keywords.items()]
    key = f"{head}({', '.join(parts)})"
    varies = any(each.per_row for each in arguments)
    learnt = frozenset().union(*(each.learnt for each in (*arguments, *keywords.values())))
    if function.learn and function.scan is None and not arguments[0].per_row:
        raise InputError(f"The first argument of {name}() must be a column.")
    if function.learn and varies and function.learns_if(arguments, keywords):
        learnt |= {key}
    per_row = varies and function.apply is not None
    return Node("call", head, key, text, tuple(arguments), tuple(keywords.items()), per_row, learnt)


def _is_operator(node: Node) -> bool:
    return node.kind == "call" and (node.head in _BINDING or node.head in _PREFIX_BINDING)


class _Parser:
    """Precedence climbing. The names that are `bound` stand for those nodes."""

    def __init__(self, text: str, bound: Mapping[str, Node] = {}) -> None:
        self.text, self.at, self.bound = text, 0, bound
        self.tokens = [(token[0], token.lastgroup) for token in TOKEN.finditer(text)]

    def whole(self) -> Node:
        if len(self.tokens) == 1 and self.peek() in CONSTANTS:
            return _column(self.peek())
        tree = self.expression()
        if self.peek():
            self.fail()
        layer = [tree]
        for _ in range(_DEEPEST):
            if not (layer := [child for node in layer for child in node.children]):
                return tree
        raise RecursionError

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead][0] if self.at + ahead < len(self.tokens) else ""

    def next(self) -> tuple[str, str | None]:
        if not self.peek():
            self.fail()
        self.at += 1
        return self.tokens[self.at - 1]

    def take(self, word: str) -> bool:
        found = self.peek() == word
        self.at += found
        return found

    def fail(self) -> NoReturn:
        raise InputError(
            f"Cannot read {self.text!r:.200} in the formula. It may hold columns, numbers, "
            "arithmetic and known functions. Put names with spaces or symbols inside backticks."
        )

    def expression(self, loosest: int = 0) -> Node:
        if self.peek() in _PREFIX_BINDING:
            symbol = self.next()[0]
            left = _call(symbol, [self.expression(_PREFIX_BINDING[symbol])])
        else:
            left = self.operand()
        while True:
            negated = (self.peek(), self.peek(1)) == ("not", "in")
            symbol = self.peek(negated)
            if (level := _BINDING.get(symbol, -1)) < loosest:
                return left
            self.at += 1 + negated
            # Only a power groups from the right.
            left = _call(symbol, [left, self.expression(level + (symbol not in ("^", "**")))])
            left = _call("!", [left]) if negated else left
            if symbol in COMPARISONS and self.peek() in COMPARISONS:
                raise InputError(f"Join the comparisons in {self.text!r:.200} with &.")

    def operand(self) -> Node:
        node = self.atom()
        if node.kind == "call" and node.head == "scale" and self.take("["):
            # R's scale gives a matrix of one column.
            node = node if all(map(self.take, ",1]")) else self.fail()
        while self.peek().startswith(".") and self.peek(1) == "(":
            node = self.call(self.next()[0], node)
        return node

    def atom(self) -> Node:
        word, kind = self.next()
        if word in ("(", "["):
            items, keywords = self.arguments(")" if word == "(" else "]")
            if keywords:
                self.fail()
            bracketed = word == "(" and len(items) == 1 and self.peek(-2) != ","
            return items[0] if bracketed else _call("c", items)
        if kind == "number":
            digits = word.removesuffix("L")
            # An identifier of many digits would not survive as a float.
            exact = digits.isdecimal() and 2**53 <= float(digits) < 2**128
            return _literal(int(digits) if exact else float(digits))
        if kind == "text":
            return _literal(word[1:-1])
        if kind == "ticked":
            return _column(word[1:-1])
        if kind != "name" or word in _BINDING:
            self.fail()
        if self.peek() == "(":
            package, dot, name = _PACKAGES.sub("", word).partition(".")
            return self.call(_MODULES.get(package + dot, package + dot) + name)
        if word in KEYWORDS or word in CONSTANTS:
            return _literal(KEYWORDS.get(word, CONSTANTS.get(word)))
        return self.named(word)

    def named(self, name: str) -> Node:
        return self.bound.get(name) or _column(name)

    def call(self, name: str, owner: Node | None = None) -> Node:
        """The call that starts at this bracket. A method has an `owner`."""
        self.at += 1
        if name == "Q" and owner is None:
            word, kind = self.next()
            return _column(word[1:-1]) if kind == "text" and self.take(")") else self.fail()
        column, method = _METHOD.fullmatch(name).groups("")  # type: ignore[union-attr]
        if name not in ENTRIES and column not in ("", "np", "pd") and method in ENTRIES:
            name, owner = method, self.named(column)
        if name not in ENTRIES or name.startswith(".") != (owner is not None):
            _refuse_unknown(name)
        if name == ".astype":
            word, kind = self.next()
            dtype = _literal(word[1:-1] if kind == "text" else word)
            return _call(name, [owner, dtype]) if owner and self.take(")") else self.fail()
        if name in (".map", ".replace") and owner:
            lists = self.pairs()
            return _call(name, [owner, *lists]) if self.take(")") else self.fail()
        arguments, keywords = self.arguments(")", name == "C")
        return _call(name, [owner, *arguments] if owner else arguments, keywords)

    def pairs(self) -> list[Node]:
        """A dict in braces, as the list of its keys and that of its values."""
        keys: list[Node] = []
        values: list[Node] = []
        if not self.take("{"):
            self.fail()
        while not (keys and self.take("}")):
            keys.append(self.expression(_BINDING[":"] + 1))
            values.append(self.expression() if self.take(":") else self.fail())
            if not self.take(",") and self.peek() != "}":
                self.fail()
        return [_call("c", keys), _call("c", values)]

    def arguments(self, end: str, contrasts: bool = False) -> tuple[list[Node], dict[str, Node]]:
        """With `contrasts`, an argument after the first may be the bare name of some."""
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while not self.take(end):
            keyword = None
            if self.peek(1) == "=":
                keyword = self.next()[0].strip("`")
                self.at += 1
            word = _PACKAGES.sub(
                "", self.peek().strip("\"'") if "contr." in self.peek() else self.peek()
            )
            if contrasts and arguments and word in _CONTRASTS and self.peek(1) in (",", end):
                node, self.at = _call(_CONTRASTS[word], []), self.at + 1
            else:
                node = self.expression()
            if keyword is None:
                arguments.append(node)
            elif keywords.setdefault(keyword, node) is not node:
                self.fail()
            if not self.take(",") and self.peek() != end:
                self.fail()
        return arguments, keywords
