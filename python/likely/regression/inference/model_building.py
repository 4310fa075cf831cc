"""Fits of other formulas to the same data: `update`, `add1` and `step`."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from likely.data.design.naming import term_labels
from likely.data.design.parts import parts_of
from likely.data.expressions import TOKEN
from likely.data.formula import Formula, GroupTerm, Term, read_formula, spelt, term_text
from likely.errors import (
    AliasWarning,
    ConvergenceError,
    DataWarning,
    InputError,
    SeparationWarning,
    warn,
)
from likely.regression.inference import deviances
from likely.regression.inference.submodels import Loss, containers, difference, without
from likely.regression.members import TermFit
from likely.regression.wald_fit import WaldFit

if TYPE_CHECKING:
    import pandas as pd

F = TypeVar("F", bound=WaldFit)


def _right_side(formula: Formula) -> str:
    parts = [*map(term_text, formula.terms), *map(spelt, formula.offsets)]
    parts += [group.label for group in formula.random]
    if formula.intercept or formula.absorbed:
        return " + ".join(parts or ["1"])
    return " + ".join(parts) + " - 1" if parts else "0"


def _formula_of(fit: TermFit, what: str) -> Formula:
    formula = parts_of(fit._model.encoder)[0].encoder.formula
    if not (formula and formula.response):
        raise InputError(f"{what} needs a formula, but the fit was given its predictors directly.")
    return formula


def _updated(old: Formula, text: Any) -> Formula:
    """`text`, with a dot on either side standing for that side of `old`."""
    if not isinstance(text, str):
        raise InputError("The change must be a formula, such as '. ~ . + z'.")
    tokens = list(TOKEN.finditer(text))
    tilde = next((token.start() for token in tokens if token[0] == "~"), None)
    if tilde is None:
        raise InputError(f"{text!r:.200} needs a ~, as in '. ~ . + z'.")
    assert old.response
    response, bare = spelt(old.response), not text[:tilde].strip()
    if bar := next((t for t in _outermost(text) if t[0] == "|" and t.start() > tilde), None):
        text, change = text[: bar.start()], text[bar.end() :]
        tokens = [token for token in tokens if token.start() < bar.start()]
    else:
        # The absorbed factors stay, unless the change has no dot on the right.
        change = "." if any(t[0] == "." and t.start() > tilde for t in tokens) else "0"
    for token in reversed(tokens):
        if token[0] == ".":
            side = response if token.start() < tilde else f"({_right_side(old)})"
            text = text[: token.start()] + side + text[token.end() :]
    columns = (*old.response.columns, *old.predictors)
    new = read_formula(response + text if bare else text, columns, ())
    assert new.response
    sides = f"{spelt(new.response)} ~ {_right_side(new)}"
    absorbed = " + ".join(group.label for group in _absorbed_after(old, change))
    return read_formula(f"{sides} | {absorbed}" if absorbed else sides, columns, ())


def _absorbed_after(old: Formula, change: str) -> list[GroupTerm]:
    """The factors of a change such as `. + year - firm`. A dot is the old ones, and 0 is none."""
    found: dict[GroupTerm, None] = {}
    signs = [token for token in _outermost(change) if token[0] in ("+", "-")]
    starts, ends = [0, *(sign.end() for sign in signs)], [*(s.start() for s in signs), len(change)]
    for sign, start, end in zip(["+", *(s[0] for s in signs)], starts, ends, strict=True):
        part, groups = change[start:end].strip(), old.absorbed
        if part == "0":
            groups = ()
        elif part != ".":
            groups = read_formula(f"`(response)` ~ 1 | {part}", old.predictors, ()).absorbed
        if sign == "+":
            found |= dict.fromkeys(groups)
        else:
            found = {group: None for group in found if group not in groups}
    return list(found)


def _outermost(text: str) -> Iterator[re.Match[str]]:
    """The tokens that are in no brackets."""
    depth = 0
    for token in TOKEN.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if not depth:
            yield token


def _still_named(fit: TermFit, given: Mapping[str, Any], new: Formula) -> dict[str, Any]:
    """A prior or a penalty by term, without the terms that `new` has lost."""
    encoder, kept = fit._model.encoder, set(map(frozenset, new.terms))
    pairs = zip(encoder.terms, _formula_of(fit, "update").terms, strict=True)
    lost = [label for label, term in pairs if frozenset(term) not in kept]
    columns = {encoder.names[j] for label in lost for j in encoder.terms[label]}
    return {
        name: value
        for name, value in given.items()
        if not set(term_labels(encoder, name) or [name]) <= {*lost, *columns}
    }


def update(fit: TermFit, formula: str | None, changes: dict[str, Any]) -> Any:
    call = fit._data.call
    if call is None:
        raise InputError("Only a fit that lk.glm or lk.lm returned can be fitted again.")
    if formula is not None:
        written = _updated(_formula_of(fit, "update"), formula)
        by_term = {
            key: _still_named(fit, given, written)
            for key in ("prior", "penalty")
            if isinstance(given := call.keywords.get(key), Mapping)
        }
        changes = {"formula": written.text, **by_term, **changes}
    elif fit.formula and "data" not in changes:
        # A dot stands for the columns that it stood for, whatever the data have gained.
        changes = {"formula": _updated(_formula_of(fit, "update"), ". ~ .").text, **changes}
    if changes.get("family", fit.family) != fit.family:
        keeps_zeros = changes["family"] in ("poisson", "negative_binomial")
        own = ("link", "power", "theta", *(() if keeps_zeros else ("zero", "hurdle")))
        changes = {key: None for key in own if key in call.keywords} | changes
    if changes.get("zero") or changes.get("hurdle"):
        changes = {"zero": None, "hurdle": None} | changes
    new = call(**changes)
    again = fit._robust_again if isinstance(fit, WaldFit) else None
    return again(new) if again and isinstance(new, WaldFit) else new


@contextmanager
def _quietly() -> Iterator[None]:
    """A candidate's aliasing shows in its degrees of freedom, and its separation is a limit."""
    with warnings.catch_warnings():
        for category in (AliasWarning, SeparationWarning):
            warnings.simplefilter("ignore", category)
        yield


def _with(fit: F, terms: Iterable[Term]) -> F:
    """The fit with more terms. As in R's `add1`, theta stays where it was."""
    held = {"theta": fit.theta} if fit._family.holds_theta else {}
    held |= {"power": fit.power} if fit._family.estimates_power else {}
    with _quietly():
        added = " + ".join(map(term_text, terms))
        larger: F = update(fit, f". ~ . + {added}", held)
    return larger


def _name_in(fit: WaldFit, term: Term) -> str:
    formula = _formula_of(fit, "add1")
    return dict(zip(map(frozenset, formula.terms), fit.terms, strict=False))[
        formula.as_merged(term)
    ]


def _candidates(current: Formula, scope: Sequence[Term], hierarchy: bool = True) -> list[Term]:
    """The terms of the scope that the model lacks, but none before the terms that it holds."""
    present = set(map(frozenset, current.terms))
    absent = [term for term in scope if current.as_merged(term) not in present]
    if not hierarchy:
        return absent
    return [term for term in absent if not any(set(other) < set(term) for other in absent)]


def _same_rows(first: WaldFit, second: WaldFit) -> bool:
    fingerprints = {each._maximum.response_fingerprint for each in (first, second)}
    return len(fingerprints) == 1 and first.nobs == second.nobs


def _aic(fit: WaldFit, loss: Loss, k: float = 2) -> float:
    """Of a model that falls short of the fit by `loss`, with the same theta."""
    deviance = fit.deviance + loss.deviance
    deviance = deviance if fit._family.fixed_dispersion else max(deviance, 0.0)
    return k * (fit._parameters - loss.df) - 2 * fit._loglik_at(deviance)


@np.errstate(all="ignore")
def add1(fit: WaldFit, terms: Any, test: str | None) -> "pd.DataFrame":
    formula = _formula_of(fit, "add1")
    test, by_wald = deviances.choose_test(fit, test, "add1")
    texts = [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise InputError("terms must be a list of terms, or a formula such as '~ . + z'.")
    is_scope = len(texts) == 1 and any(token[0] == "~" for token in TOKEN.finditer(texts[0]))
    scope = _updated(formula, texts[0] if is_scope else f"~ {' + '.join(texts)}")
    if not (new := _candidates(formula, scope.terms, is_scope)):
        raise InputError("There is no term to add: the model has them all.")

    larger: dict[Term, WaldFit | None] = {}
    for term in new:
        try:
            larger[term] = _with(fit, [term])
        except ConvergenceError:
            larger[term] = None
    names = {
        term: _name_in(each, term) if each else term_text(term) for term, each in larger.items()
    }
    if by_wald:
        tests = {
            names[t]: deviances.term_test(each, names[t]) for t, each in larger.items() if each
        }
        return deviances.wald_table(tests, test).reindex(names.values()).assign(aic=math.nan)

    base, lost = fit, Loss(0, 0.0)
    if all(_same_rows(fit, each) for each in larger.values() if each):
        # Each larger model, as a loss from `base` that is negative.
        models = {names[t]: _gain(fit, each, names[t]) for t, each in larger.items()}
    else:
        base = _with(fit, new)
        warn(
            DataWarning(
                f"The table is of the {base.nobs:,} observations that have all the new terms, "
                f"and not of the fit's {fit.nobs:,}."
            )
        )
        added = [_name_in(base, term) for term in new]
        lost = without(base, added)
        models = {name: without(base, [each for each in added if each != name]) for name in added}
    gains = {name: difference(lost, model) for name, model in models.items()}
    decrease, (df, rise) = deviances.columns_of(gains)[1], np.array(list(models.values())).T
    left = np.where(base.deviance + rise > base._pearson_floor, base.deviance + rise, np.nan)
    df_resid = base.df_resid + df if test == "f" else math.inf
    if test == "f":
        statistics = decrease / (left / df_resid)
    elif fit.family == "gaussian":
        statistics = base.nobs * np.log1p(decrease / left)
    else:
        statistics = decrease / fit._scale
    table = deviances.likelihood_table(fit, gains, statistics, df_resid, test)
    firth = fit._settings.get("firth")
    return table.assign(aic=[math.nan if firth else _aic(base, each) for each in models.values()])


def _gain(fit: WaldFit, larger: WaldFit | None, name: str) -> Loss:
    """What `larger` loses against `fit`, which is negative."""
    if larger is None:
        return Loss(-1, math.nan)
    if fit._settings.get("firth"):
        # Both models must have the penalty of the larger.
        return difference(Loss(0, 0.0), without(larger, [name]))
    return Loss(fit._rank - larger._rank, larger.deviance - fit.deviance)


def step(fit: F, scope: str | None, k: float) -> F:
    formula = _formula_of(fit, "step")
    if fit._is_robust or fit._settings.get("firth"):
        kind = "robust errors" if fit._is_robust else "firth=True"
        raise InputError(f"step chooses by AIC, which does not go with {kind}. Step the plain fit.")
    if not (isinstance(k, Real) and 0 <= k < math.inf):
        raise InputError(f"k must be a number >= 0, such as 2 for AIC, but it is {k!r:.60}.")
    if not math.isfinite(fit.aic) or fit._is_perfect:
        cause = "a perfect fit" if fit._is_perfect else f"family={fit.family!r}"
        raise InputError(f"step chooses by AIC, which {cause} does not have.")
    upper = () if scope is None else _updated(formula, scope).terms
    first, unchanged = fit, Loss(0, 0.0)
    floors: dict[Any, float] = {}
    while move := _best_move(fit, upper, k, floors):
        with _quietly():
            new = update(fit, f". ~ . {move}", {})
        _require_same_rows(fit, new)
        if _aic(new, unchanged, k) > _aic(fit, unchanged, k) + 1e-7:
            break
        if move.startswith("+") or (new.theta, new.power) != (fit.theta, fit.power):
            floors.clear()
        fit = new
    # The last fit is made again only to say what is wrong with it.
    flawed = fit is not first and (fit.aliased or fit.infinite)
    return update(fit, None, {}) if flawed else fit


def _require_same_rows(fit: WaldFit, other: WaldFit) -> None:
    if not _same_rows(fit, other):
        raise InputError(
            f"step needs the same rows in every model, but {fit.formula!r:.80} has {fit.nobs:,} "
            f"and {other.formula!r:.80} has {other.nobs:,} or other ones. Drop the rows with "
            "missing values first, and leave the data unchanged."
        )


def _best_move(fit: WaldFit, upper: Sequence[Term], k: float, floors: dict[Any, float]) -> str:
    """The change of one term that lowers the criterion most, or nothing if none does.

    `floors` holds the deviance of larger models without each term. Without it this model can do no
    better, which rules out most terms with no fit.
    """
    formula = _formula_of(fit, "step")
    # Any terms of a second part come last, and stay.
    terms = dict(zip(fit.terms, formula.terms, strict=False))

    def bound(name: str) -> float:
        floor = max(floors.get(frozenset(terms[name]), -math.inf) - fit.deviance, 0.0)
        return _aic(fit, Loss(len(fit._term_places(name)), floor), k)

    best, move = _aic(fit, Loss(0, 0.0), k) - 1e-7, ""
    droppable = [name for name, higher in containers(fit).items() if not higher and name in terms]
    # As in R, a term that adds nothing to the rank goes first.
    for name in droppable[::-1] if fit.aliased else ():
        if not without(fit, [name]).df:
            return f"- {term_text(terms[name])}"
    for name in sorted(droppable, key=bound):
        if bound(name) >= best:
            break
        loss = without(fit, [name])
        if not math.isnan(loss.deviance):
            floors[frozenset(terms[name])] = fit.deviance + loss.deviance
            if (value := _aic(fit, loss, k)) < best:
                best, move = value, f"- {term_text(terms[name])}"
    for term in _candidates(formula, upper):
        try:
            larger = _with(fit, [term])
        except ConvergenceError:
            continue
        _require_same_rows(fit, larger)
        gain = _gain(fit, larger, "")
        if gain.df and (value := _aic(fit, gain, k)) < best:
            best, move = value, f"+ {term_text(term)}"
    return move
