"""The variables of a formula: columns, arithmetic and known functions, and nothing else.

Python parses an expression, but never runs it: the tree is checked and then walked here.
"""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likely.data.frames import Frame
from likely.data.functions import FUNCTIONS, LEARNT, OPERATORS, apply_operator
from likely.errors import InputError, suggestion

TOKEN = re.compile(
    r"""(?P<ticked>`[^`]+`)|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>(?:[^\W\d]|\.(?=\w))[\w.]*)"
    r"|%in%|%%|%/%|\*\*|//|&&|\|\||[<>=!]=|\S"
)
# R's spellings, and Python's operators that bind as loosely as R's do.
_SPELLINGS = {"^": "**", "%%": "%", "%/%": "//", "%in%": "in", "!": "not", "~": "not"}
_SPELLINGS |= {"&": "and", "&&": "and", "|": "or", "||": "or", "TRUE": "True", "FALSE": "False"}
_SPELLINGS |= {word: word for word in ("True", "False", "None", "and", "or", "not", "in")}
_SYMBOLS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "Pow": "^", "Mod": "%%"}
_SYMBOLS |= {"FloorDiv": "%/%", "USub": "-", "UAdd": "+", "And": "&", "Or": "|", "Not": "!"}
_SYMBOLS |= {"Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">="}
_SYMBOLS |= {"In": "%in%"}


@dataclass(frozen=True)
class Node:
    """A column, a literal, an operator or a call. `key` spells it in one way."""

    kind: str
    head: Any
    arguments: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()
    key: str = ""

    @property
    def text(self) -> str:
        """As a user would write it, for messages."""
        if self.kind == "column":
            return str(self.head)
        if self.kind == "literal":
            return repr(self.head).removesuffix(".0")
        if self.kind == "call":
            parts = [each.text for each in self.arguments]
            parts += [f"{name}={each.text}" for name, each in self.keywords]
            return f"{self.head}({', '.join(parts)})"
        *left, right = (f"({x.text})" if x.kind == "operator" else x.text for x in self.arguments)
        return (" " if left else "").join([*left, _SYMBOLS[self.head], right])

    def walk(self) -> list["Node"]:
        """Every node, each after those that it uses."""
        inner = (*self.arguments, *(node for _, node in self.keywords))
        return [*(node for each in inner for node in each.walk()), self]


@dataclass(frozen=True)
class Variable:
    key: str
    #: As the user wrote it, but a lone column has no backticks.
    text: str = field(compare=False)
    tree: Node = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)

    @property
    def is_offset(self) -> bool:
        return self.tree.kind == "call" and self.tree.head == "offset"

    @property
    def label(self) -> str:
        """The name in coefficients. Declaring a column categorical does not rename it."""
        node = self.tree
        while node.kind == "call" and node.head in ("C", "factor", "relevel") and node.arguments:
            node = node.arguments[0]
        return node.head if node.kind == "column" else self.text


def _node(kind: str, head: Any, *arguments: Node, keywords: Mapping[str, Node] = {}) -> Node:
    parts = [each.key for each in arguments] + [f"{k}={v.key}" for k, v in keywords.items()]
    key = repr(head) if kind == "literal" else f"{head}({', '.join(parts)})"
    return Node(kind, head, arguments, tuple(keywords.items()), key)


def column_variable(name: str) -> Variable:
    node = Node("column", name, key=f"`{name}`")
    return Variable(node.key, name, node, (name,))


def parse_variable(text: str) -> Variable:
    # Every name and string becomes a placeholder, so that any column name is safe to parse.
    held: dict[str, Node] = {}

    def spell(token: re.Match[str]) -> str:
        if token.lastgroup == "number":
            return repr(min(float(token[0]), 1e308))
        if token.lastgroup is None or token[0] in _SPELLINGS:
            return _SPELLINGS.get(token[0], token[0])
        word = token[0] if token.lastgroup == "name" else token[0][1:-1]
        is_text = token.lastgroup == "text"
        held[f"_{len(held)}"] = _node("literal", word) if is_text else column_variable(word).tree
        return f"_{len(held) - 1}"

    try:
        source = " ".join(map(spell, TOKEN.finditer(text)))
        if "#" in source or "\0" in source:
            raise SyntaxError
        tree = _convert(ast.parse(source, mode="eval").body, held)
    except (SyntaxError, KeyError, MemoryError, UnicodeError):
        raise InputError(
            f"Cannot read {text!r:.200} in the formula. It may hold columns, numbers, arithmetic "
            "and known functions. Put names with spaces or symbols inside backticks."
        ) from None
    columns = tuple(dict.fromkeys(node.head for node in tree.walk() if node.kind == "column"))
    if not columns:
        raise InputError(f"{text!r:.200} in the formula uses no column. Remove it.")
    return Variable(tree.key, tree.head if tree.kind == "column" else text, tree, columns)


def _convert(tree: ast.expr, held: Mapping[str, Node]) -> Node:
    def operate(operator: ast.AST, *operands: ast.expr) -> Node:
        OPERATORS[type(operator).__name__]
        return _node("operator", type(operator).__name__, *(_convert(x, held) for x in operands))

    match tree:
        case ast.Name(id=placeholder):
            return held[placeholder]
        case ast.Constant(value=float() | bool() | None as value):
            return _node("literal", value)
        case ast.List(elts=items):
            return _node("call", "c", *(_convert(item, held) for item in items))
        case ast.UnaryOp(op=operator, operand=operand):
            return operate(operator, operand)
        case (
            ast.BinOp(op=operator, left=left, right=right)
            | ast.Compare(ops=[operator], left=left, comparators=[right])
        ):
            return operate(operator, left, right)
        case ast.BoolOp(op=operator, values=[*first, last]):
            return operate(operator, ast.BoolOp(operator, first) if first[1:] else first[0], last)
        case ast.Call(func=ast.Name(id=placeholder), args=arguments, keywords=keywords):
            name = held[placeholder].head.removeprefix("np.").removeprefix("as.")
            if name not in FUNCTIONS and name not in LEARNT:
                raise InputError(
                    f"A formula cannot call {name!r}. {suggestion(name, [*LEARNT, *FUNCTIONS])} "
                    "Compute anything else as a column of the data."
                )
            named = {held[k.arg or ""].head: _convert(k.value, held) for k in keywords}
            return _node("call", name, *(_convert(x, held) for x in arguments), keywords=named)
    raise SyntaxError


def evaluate(node: Node, frame: Frame, states: Mapping[str, Any]) -> Any:
    """The node's value on a frame. `states` has what each basis learnt, by the key of its call."""
    if node.kind == "column":
        return frame.column(node.head)
    if node.kind == "literal":
        return node.head
    if node.key not in frame.memo:
        arguments = [evaluate(each, frame, states) for each in node.arguments]
        names = [each.text for each in node.arguments]
        if node.kind == "operator":
            value = guarded(node, apply_operator, node.head, arguments, names)
        elif node.head in LEARNT:
            value = guarded(node, LEARNT[node.head].evaluate, states[node.key], arguments, names)
        else:
            value = guarded(node, FUNCTIONS[node.head], arguments, names, options(node, frame))
        frame.memo[node.key] = value
    return frame.memo[node.key]


def options(node: Node, frame: Frame) -> dict[str, Any]:
    """A call's keyword arguments, which are constants."""
    for name, value in node.keywords:
        if any(each.kind == "column" for each in value.walk()):
            raise InputError(f"{name}= in {node.head}() must be a constant. Put text in quotes.")
    return {name.replace(".", "_"): evaluate(value, frame, {}) for name, value in node.keywords}


def guarded(node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of the formula, and turns its refusal into a message that names the call."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot compute {node.text:.200} in the formula: {error}.") from error
