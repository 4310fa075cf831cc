"""Random arrays, formulas and saved files: each gives the right answer or a named error."""

import contextlib
import json
import os

import glm_oracles as oracles
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import likely as lk

SEEDS = int(os.environ.get("LIKELY_FUZZ_SEEDS", "150"))
EXTREMES = [0, -1, 0.5, 5e-324, 1e-200, 1e-30, 1e15, 1e30, -1e100, 1e300, np.inf, np.nan]
REFUSALS = (lk.InputError, lk.ConvergenceError)
ODD = [None, "x", -1, 0, 1.5, np.nan, [], [[1, 2], [3]], {}, {"x0": "a"}, np.ones((2, 2, 2)), 1j]

pytestmark = pytest.mark.filterwarnings(
    *(f"ignore::likely.{kind}Warning" for kind in ("Separation", "Alias", "Data"))
)


def each_seed(check):
    """The mean of what the check returns, which is how much of it could be carried out."""
    total = 0
    for seed in range(SEEDS):
        try:
            total += check(np.random.default_rng(seed)) or 0
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    return total / SEEDS


def pick(rng, items):
    return list(items)[rng.integers(len(items))]


def spoil(rng, values):
    """The values in another type or layout, and at times with extremes or of the wrong shape."""
    values = values.copy()
    if values.size and rng.random() < 0.2:
        values.flat[rng.integers(values.size, size=2)] = pick(rng, EXTREMES)
    with np.errstate(all="ignore"):
        values = values.astype(pick(rng, ["f8"] * 12 + ["f4", "f2", ">f8", "i1", "u8", "?", "O"]))
    layouts = [values, np.asfortranarray(values), np.repeat(values[::-1], 2, axis=0)[::-2]]
    wrong = [values[1:], values[:0], values[..., None, None], values.astype(str), pick(rng, ODD)]
    return pick(rng, wrong if rng.random() < 0.04 else layouts)


def random_fit(rng):
    family, link = pick(rng, oracles.VARIANCES), pick(rng, oracles.LINKS)
    n, p = pick(rng, [1, 2, 5, 12, 40, 300]), pick(rng, [1, 2, 5])
    X, y = oracles.simulate(family, link, n, p, rng)
    X = X * pick(rng, [1, 1, 100, 1e-50, 1e50]) + pick(rng, [0, 0, 0, 1e6])
    X, y = spoil(rng, X), spoil(rng, y)
    options = dict(oracles.OPTIONS.get(family, {}))
    for role, values in (("weights", rng.integers(0, 4, n) * 1.0), ("offset", rng.random(n) / 9)):
        if rng.random() < 0.3:
            options[role] = spoil(rng, values)
    thin = getattr(X, "dtype", None) == np.float64 and X.ndim == 2 and rng.random() < 0.1
    return lk.glm(sparse.coo_array(X) if thin else X, y, family, link, **options), X, y, options


def solves_the_score_equations(rng):
    try:
        fit, X, y, options = random_fit(rng)
    except REFUSALS:
        return False
    if fit.status != "converged" or fit.df_resid == 0:
        return False

    def used(values):
        return np.asarray(values, dtype=float)[fit.rows]

    X, coef = oracles.with_intercept(used(X)), np.nan_to_num(fit.coef)
    weights, offset = (options.get(role) for role in ("weights", "offset"))
    weights, offset = 1 if weights is None else used(weights), 0 if offset is None else used(offset)
    eta, rounding = fit.predict(scale="link"), 1e-12 * (np.abs(X) @ np.abs(coef) + np.abs(offset))
    assert np.all(np.abs(eta - X @ coef - offset) <= rounding + 1e-300)
    with np.errstate(all="ignore"):
        mean, slope = (function(eta) for function in oracles.LINKS[fit.link])
        gain = weights * slope / oracles.VARIANCES[fit.family](mean)
        scores = gain * (used(y) - mean)
        slack = 1e-6 * np.abs(scores) + np.abs(gain) * (
            np.abs(slope) * rounding + 1e-9 * np.abs(mean)
        )
        if np.isfinite(slack).all():
            assert np.all((np.abs(scores @ X) <= slack @ np.abs(X))[np.isfinite(fit.coef)])
            return True
    return False


def test_a_converged_fit_solves_the_score_equations():
    assert each_seed(solves_the_score_equations) > 0.2


def answers_or_refuses(rng):
    try:
        fit, X, _, options = random_fit(rng)
    except REFUSALS:
        return False
    odd, offset = pick(rng, ODD), options.get("offset")
    calls = [
        lambda: (str(fit), fit._repr_html_(), fit.table()),
        lambda: fit.predict_interval(X, offset=offset),
        lambda: fit.residuals(pick(rng, ["deviance", "pearson", "working", "quantile"]), rng=0),
        lambda: (fit.leverage(), fit.cooks_distance()),
        lambda: fit.robust(pick(rng, ["hc0", "hc1", "hc3"])).summary(),
        lambda: fit.test("x0", method=pick(rng, ["wald", "score", "lrt"])),
        lambda: fit.confint(method="profile") if len(fit.coef) < 4 else fit.drop1(),
        fit.anova,
        lambda: fit.predict(odd),
        lambda: fit.predict_interval(X, odd, offset=offset),
        lambda: fit.residuals("quantile", rng=odd),
        lambda: fit.confint(odd),
        lambda: fit.robust(cluster=odd),
        lambda: fit.test(odd),
        lambda: fit.test("x0", odd),
        lambda: fit.information(odd),
        lambda: fit.dose("x0", odd, pick(rng, ODD)),
        lambda: fit.estimate(odd),
        lambda: lk.compare(fit, odd),
    ]
    answered = 0
    for call in calls:
        with contextlib.suppress(*REFUSALS):
            call()
            answered += 1
    return answered


def test_every_method_answers_or_refuses():
    assert each_seed(answers_or_refuses) > 4


KEYWORDS = "family link weights frequencies trials offset exposure power theta missing penalty"


@pytest.mark.parametrize("keyword", [*KEYWORDS.split(), "l1_ratio", "formula", "data"])
def test_odd_arguments_are_refused_or_harmless(keyword):
    X, y = oracles.simulate("poisson", "log", 30, 2, np.random.default_rng(0))
    wanted = lk.glm(X, y, "poisson").coef
    for odd in ODD:
        with contextlib.suppress(lk.InputError):
            fit = lk.glm(**{"formula": X, "data": y, "family": "poisson", keyword: odd})
            meant = keyword == "penalty" or fit.names == ["Intercept"]
            assert meant or np.allclose(fit.coef, wanted)


FRAME = oracles.policies(60, np.random.default_rng(0))
ATOMS = ["age", "value", "region", "cover", "broker", "`years`", "1", "0", "2", "-1", "1e400"]
ATOMS += [
    "'east'",
    "[30, 50]",
    "df=4",
    "degree=2",
    "knots=40",
    "ref='west'",
    "nothing",
    ".",
    "TRUE",
]
CALLS = [
    "C",
    "I",
    "log",
    "poly",
    "bs",
    "ns",
    "cr",
    "scale",
    "offset",
    "pmin",
    "ifelse",
    "cbind",
    "",
]
SIGNS = ["+"] * 6 + list("-*:/^>|~,=(`") + ["==", "%in%", "**", ".__class__", " if ", "\0", "é"]


def expression(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.3:
        return pick(rng, ATOMS[:6] if rng.random() < 0.7 else ATOMS)
    if kind < 0.65:
        return f"{expression(rng, depth - 1)} {pick(rng, SIGNS)} {expression(rng, depth - 1)}"
    rest = [pick(rng, ATOMS) for _ in range(pick(rng, [0, 0, 1, 1, 2]))]
    return f"{pick(rng, CALLS)}({', '.join([expression(rng, depth - 1), *rest])})"


def formula_is_fitted_or_refused(rng):
    try:
        fit = lk.lm(f"cost ~ {expression(rng, 3)}", FRAME)
    except lk.InputError:
        return False
    fitted = fit.predict(FRAME[::-1])[::-1]
    assert_allclose(fitted, fit.predict(), rtol=1e-6, atol=1e-6)
    assert fit.deviance == pytest.approx(np.square(FRAME["cost"] - fitted).sum(), 1e-6, 1e-6)
    return True


def test_random_formulas():
    assert each_seed(lambda rng: sum(formula_is_fitted_or_refused(rng) for _ in range(4))) > 1


def places(value):
    """Each container in a document, with each of its keys."""
    for key in value if isinstance(value, dict) else range(min(len(value), 2)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


DAMAGE = [None, "x", -1, 0, 10**30, 1e300, True, [], [1], {}, {"$array": [1], "shape": [1]}]


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("claims ~ bs(age, df=4) + region + poly(value, 2) + I(2 * age)", "negative_binomial"),
        ("I(lapsed | region == 'east') ~ region + I(age^2) + I(age^2 + age / 1e6)", "binomial"),
        ("plan ~ scale(age) + ns(value, df=2)", "multinomial"),
    ],
)
def test_a_damaged_file_is_refused_or_unchanged(formula, family, tmp_path, monkeypatch):
    path = tmp_path / "fit.json"
    lk.glm(formula, FRAME, family).save(path)
    text, wanted = path.read_text(), lk.load(path).predict_interval(FRAME)

    def check(rng):
        document = json.loads(text)
        container, key = pick(rng, list(places(document)))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = pick(rng, DAMAGE)
        path.write_text(json.dumps(document, indent=1, sort_keys=True))
        with contextlib.suppress(lk.InputError):
            assert lk.load(path).predict_interval(FRAME).equals(wanted)
        # With its checksum forged, a file may raise anything, but must not crash the process.
        with contextlib.suppress(Exception), monkeypatch.context() as patch:
            patch.setattr("likely.results.saving.checksum", lambda _: document["sha256"])
            lk.load(path).predict_interval(FRAME)

    each_seed(check)
    path.write_text(json.dumps(json.loads(text), indent=1, sort_keys=True))
    assert lk.load(path).predict_interval(FRAME).equals(wanted)
