"""When an answer of today counts as the one that a release recorded."""

import math
import re
from decimal import Decimal
from fnmatch import fnmatchcase

from changes import CHANGED
from record_pickles import answer

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
STYLE = re.compile(r"<style.*?</style>|</?[a-z][^<>\n]*>", re.S)


def changed_answers(label, result, recorded):
    """Each difference that `changes.py` does not list, by the key that would list it."""
    found = {}
    for name, old in recorded.items():
        if not listed(key := f"{label} :: {name}"):
            found |= dict(differences(key, old, answer(result, name)))
    return {key: what for key, what in found.items() if not listed(key)}


def listed(key):
    # Names hold brackets, which are not patterns here.
    return any(fnmatchcase(key, pattern.replace("[", "[[]")) for pattern in CHANGED)


def differences(key, old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        old, new = by_label(old), by_label(new)
        for name, each in old.items():
            yield from differences(f"{key}/{name}", each, new.get(name, "<absent>"))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(f"{key}/{at}", *pair)
    elif isinstance(old, str) and isinstance(new, str) and is_printout(key, old):
        if lost := lost_numbers(old, new):
            yield key, f"no longer prints {lost}"
    elif not same(old, new):
        yield key, f"was {old!r:.200}, is {new!r:.200}"


def by_label(members):
    """The cells of a table by column and row, so that a new column moves none."""
    if members.keys() != {"index", "columns", "data"}:
        return members
    rows = list(zip(members["index"], members["data"], strict=True))
    return {
        str(column): {str(label): cells[at] for label, cells in rows}
        for at, column in enumerate(members["columns"])
    }


def is_printout(key, text):
    return "\n" in text or key.endswith(("__repr__", "_repr_html_"))


def lost_numbers(old, new):
    """Those of the old text that the new one lacks, to the digits that both print."""

    def numbers(text):
        found = NUMBER.findall(STYLE.sub(" ", text))
        return [Decimal(each.replace(",", "")) for each in found]

    def agree(a, b):
        last_digit = max(a.as_tuple().exponent, b.as_tuple().exponent)
        # Or any 0 or 1 in the text would stand for a whole range of numbers.
        return abs(a - b) <= min(Decimal("0.55").scaleb(last_digit), abs(a) / 10)

    printed = numbers(new)
    return [str(a) for a in numbers(old) if not any(agree(a, b) for b in printed)]


def same(old, new):
    if type(old) is float and isinstance(new, int | float):
        both_nan = math.isnan(old) and math.isnan(new)
        return both_nan or math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12)
    return old == new
