"""Finds the terms of a model that a user names, however they are spelt."""

from contextlib import suppress
from typing import Any

from likely.data.encoding import FormulaEncoder
from likely.data.formula import Formula, GroupTerm, Term, parse_formula
from likely.data.matrices import MatrixEncoder
from likely.errors import InputError, listing


def _read(text: str, before: str = "") -> Formula | None:
    with suppress(InputError):
        return parse_formula(f"`(response)` ~ {before}{text}")
    return None


def term_labels(encoder: FormulaEncoder | MatrixEncoder, name: Any) -> list[str]:
    """The terms of the design that a name stands for, or none if the model lacks any of them."""
    if not isinstance(name, str) or name in encoder.terms:
        return [name] if isinstance(name, str) else []
    formula, written = encoder.formula, _read(name)
    if formula is None or written is None or written.groups:
        return []
    # Of two parts that have a term, the first keeps its plain name.
    labels = dict([*zip(map(frozenset, formula.terms), encoder.terms, strict=True)][::-1])
    found = [labels.get(formula.as_merged(term), "") for term in written.terms]
    return found if all(found) else []


def groups_named(formula: Formula, name: Any) -> list[GroupTerm]:
    """The grouped terms that are written so, as "(1 | a/b)" is; or all those of a factor."""
    if not isinstance(name, str):
        return []
    if found := [group for group in formula.groups if name in (group.name, group.label)]:
        return found
    if "|" not in name and (written := _read(name, "1 | ")) and len(written.absorbed) == 1:
        return [group for group in formula.groups if group.key == written.absorbed[0].key]
    written = _read(name if name.lstrip().startswith("(") else f"({name})")
    if written is None or written.terms:
        return []

    def key(group: GroupTerm) -> object:
        return group.key, group.intercept, frozenset(map(formula.as_merged, group.terms))

    own = {key(group): group for group in formula.random}
    wanted = list(map(key, written.random))
    return [own[each] for each in wanted] if all(each in own for each in wanted) else []


def terms_named(encoder: FormulaEncoder | MatrixEncoder, names: Any) -> list[Term | GroupTerm]:
    """The argument `exclude`: a name or a list of them."""
    names = () if names is None else names
    names = names if isinstance(names, list | tuple | set) else [names]
    if not names:
        return []
    if (formula := encoder.formula) is None:
        raise InputError("exclude= needs a formula, but the fit was given a matrix.")
    terms: list[Term | GroupTerm] = []
    by_label = dict(zip(encoder.terms, formula.terms, strict=True))
    for name in names:
        found = [by_label[label] for label in term_labels(encoder, name)]
        if not (own := found or groups_named(formula, name)):
            known = [*encoder.terms, *(group.label for group in formula.groups)]
            raise InputError(f"The model has no term {name!r:.80}. It has {listing(known)}.")
        terms += own
    return terms
