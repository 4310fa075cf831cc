"""What cannot be fitted together with absorbed effects."""

from collections.abc import Mapping

from likely.errors import InputError
from likely.regression.preparation import Prepared


def check_absorbed(prepared: Prepared, others: Mapping[str, object]) -> None:
    """`others` are the call's arguments by their words, true where they were given."""
    model, family = prepared.model, prepared.family
    if all(each.term.random for each in model.groups):
        return
    labels = [each.term.label for each in model.groups if not each.term.random]
    remedy = "Write the factors as C() terms."
    found = {name: remedy for name, given in others.items() if given}
    if family.is_multivariate:
        kind = f"{family.zeros}=" if family.zeros else f"family={family.name!r}"
        found[kind] = f"They need a family of one linear predictor. {remedy}"
    if model.responses:
        found["several responses"] = "Fit each response on its own."
    if len(labels) < len(model.groups):
        found["random effects"] = remedy
    if len(labels) > 1 and not model.in_memory:
        found["data read in batches"] = (
            "Batches allow one absorbed factor. Load the columns into memory, or write the "
            "smaller factors as C() terms."
        )
    for name, words in found.items():
        raise InputError(
            f"A fit cannot have both absorbed effects (| {' + '.join(labels)}) and {name}. {words}"
        )
