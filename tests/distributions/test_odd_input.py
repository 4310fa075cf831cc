"""Every entry point, with one argument at a time replaced by something odd.

The outcome must be an `InputError` or an answer, which equals that for the same numbers as clean
floats. Any other exception, and any warning from NumPy, fails.
"""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from distribution_oracles import PARAMETRIC, UNIVARIATE, VECTOR, given
from numpy.testing import assert_allclose

import likely as lk

X = np.array([0.3, 0.9, 0.5, 0.2, 0.6, 0.8])
COUNTS = np.array([1.0, 0, 3, 2, 2, 5])
COV = np.array([[2.0, 0.5], [0.5, 1]])
EXTREMES = [np.nan, np.inf, -np.inf, 0.0, -1.0, 5e-324, 1e-300, 1e300, 1.7e308]
STRANGERS = [
    None,
    "a",
    ["a", "b"],
    [],
    [[]],
    {},
    {"a": 1},
    [[1], [1, 2]],
    1j,
    lambda *_: None,
    10**400,
    True,
]
STRANGERS += [np.ones((2, 2, 2)), np.array(["2020"], "M8[D]"), pd.NA, 2.5, -3, [0.5] * 7]


def odd(value, rng):
    """Pairs of a replacement and its clean form, or None where it has none."""
    yield from ((each, None) for each in STRANGERS)
    if isinstance(value, dict):
        key = next(iter(value))
        yield from (({**value, key: each}, None) for each in STRANGERS + EXTREMES)
    if not isinstance(value, float | int | np.ndarray):
        return
    value = np.array(value, dtype=float)
    for extreme in EXTREMES:
        one = value.copy()
        one.flat[rng.integers(one.size)] = extreme
        yield one[()], None
    if value.ndim:
        yield from ((each, None) for each in (value[:0], value[:1], value[None], value * 0 + 1))
        yield from ((value * unit, None) for unit in (1e-305, 1e305))
        yield value[::-1].repeat(2, axis=0)[::-2], value
        yield np.ma.masked_invalid(value), value
        for kind in (np.float16, np.float32, np.int8, np.uint64, ">f8", object):
            yield value.astype(kind), value.astype(kind).astype(float)


def numbers(result):
    repr(result)
    if isinstance(result, lk.Fit):
        assert not np.isnan([*result.coef, result.loglik]).any()
        return [*result.coef, result.loglik]
    if isinstance(result, lk.ConjugateModel):
        assert not np.isnan(result.log_evidence)
        return result.log_evidence
    if isinstance(result, lk.Distribution):
        result.var(), result.logpdf(result.sample(rng=0))
        return result.mean()
    for name in ("value", "prob", "fitted"):
        result = getattr(result, name, result)
    return numbers(result.best) if isinstance(result, lk.Ranking) else result


def entry_points():
    others = [lk.DirichletMultinomial(4, [1, 2, 3]), lk.NormalInverseGamma(1, 2, 3, 4)]
    dists = [*UNIVARIATE, *VECTOR, *others, lk.smooth_density(X)]
    for family, dist in {type(dist): dist for dist in dists[::-1]}.items():
        name, x = family.__name__, dist.sample(6, rng=0).astype(float)
        if family is not lk.SmoothDensity:
            yield name, family, *dist.params.values()
        yield f"{name}.loglik", dist.loglik, x, COUNTS
        yield (
            f"{name}.sample",
            lambda size, rng, dist=dist: dist.sample(size, rng) is None,
            (2,),
            None,
        )
        for method in ("pdf", "logsf") if x.ndim == 1 else ("pdf",):
            yield f"{name}.{method}", getattr(dist, method), x
        yield (
            f"{name}.ppf" if x.ndim == 1 else f"{name}.marginal",
            dist.ppf if x.ndim == 1 else dist.marginal,
            X if x.ndim == 1 else 0,
        )
        if dist in PARAMETRIC or family is lk.Uniform:
            fixed = (
                dict([next(iter(dist.params.items()))])
                if "n" in dist.params or (x.ndim == 1 and len(dist.params) > 1)
                else None
            )
            yield (
                f"{name}.fit",
                family.fit,
                x,
                COUNTS,
                np.arange(6) == 3
                if x.ndim == 1 and family not in (lk.Bernoulli, lk.Categorical)
                else None,
                fixed,
            )
            yield (
                f"{name}.fit alone",
                lambda x, f=family, dist=dist: f.fit(
                    x, fixed=given(dist) or ({"shape": 2} if f is lk.Lomax else None)
                ),
                x,
            )
            yield f"{name}.score", dist.score, x, COUNTS
        if dist.is_exponential_family:
            known = {key: dist.params[key] for key in dist._known}
            yield (
                f"{name}.from_natural",
                lambda eta, f=family, k=known: f.from_natural(eta, **k),
                dist.natural_parameters(),
            )
            yield (
                f"{name}.statistics",
                lambda x, d=dist: (d.sufficient_statistics(x), d.log_carrier(x))[1],
                x,
            )
    for likelihood, prior, x, known in [
        (lk.Binomial, lk.Beta(1, 2), COUNTS, {"n": 6.0}),
        (lk.Poisson, lk.Gamma(2), COUNTS, {"exposure": 2.0}),
        (lk.Exponential, lk.Gamma(2), X, {}),
        (lk.Categorical, lk.Dirichlet(X), COUNTS, {}),
        (lk.Multinomial, lk.Dirichlet([1, 2]), np.column_stack([COUNTS, 6 - COUNTS]), {}),
        (lk.Normal, lk.Normal(), X, {"scale": 2.0}),
        (lk.Normal, lk.InverseGamma(2), X, {"loc": 2.0}),
        (lk.Normal, lk.NormalInverseGamma(0, 1, 2, 3), X, {}),
    ]:

        def update(x, weights, known, likelihood=likelihood, prior=prior):
            return lk.conjugate(likelihood, prior, known).update(x, weights)

        yield f"conjugate {likelihood.__name__} {prior!r:.12}", update, x, COUNTS, known or None
    curve, smooth = lk.monotone_binomial(X, COUNTS, 6), lk.smooth_counts(X, COUNTS)
    yield "conjugate", lk.conjugate, lk.Poisson, lk.Gamma(2)
    yield "from_rate", lk.Gamma.from_rate, 2.0, 3.0
    yield "from_wishart", lk.Gamma.from_wishart, 2.0, 3.0
    yield "from_poisson", lk.Multinomial.from_poisson, X, 3.0
    yield "conditional", lk.MultivariateNormal([0, 1], COV).conditional, {0: 1.0}
    yield "schur_complement", lk.schur_complement, COV, [0]
    yield "block_inverse", lk.block_inverse, COV, [0]
    for function in (lk.kl_divergence, lk.cross_entropy, lk.deviance):
        yield function.__name__, function, lk.Gamma(2), lk.Gamma(3)
    yield "kl of gammas", lambda a, b: lk.kl_divergence(lk.Gamma(a, b), lk.Gamma(3)), 2.0, 3.0
    yield "kl across", lambda a: lk.kl_divergence(lk.Normal(0, a), lk.Logistic()), 2.0
    yield "fit_distributions", lk.fit_distributions, X, [lk.Gamma, lk.Normal], COUNTS, None, None
    yield "data", lambda x, data: lk.Gamma.fit(x, data=data), "a", {"a": X}
    yield "mle", lk.mle, lambda p: -((p["a"] - 2) * (p["a"] - 2)), {"a": 1.0}, {"a": (0, 5)}
    yield "at", lk.Gamma.fit(X).at, {"shape": 1.0, "scale": 2.0}
    yield "monotone_binomial", lk.monotone_binomial, X, COUNTS, COUNTS + 1, True
    yield "crossing", curve.crossing, 0.3, 0.9
    yield "monotone predict", curve.predict, X
    yield (
        "smooth_counts",
        lambda *a, e=X: lk.smooth_counts(*a[:4], exposure=a[4]),
        X,
        COUNTS,
        2,
        "spline",
        X,
    )
    yield "smooth predict", smooth.predict, X
    yield "smooth predict_interval", smooth.predict_interval, X, 0.9
    yield (
        "smooth_density",
        lambda x, df, w, s: lk.smooth_density(x, df, weights=w, support=s),
        X,
        2,
        COUNTS,
        None,
    )
    yield (
        "bootstrap",
        lambda x, f, level: lk.Empirical(x).estimate(f, level, resamples=9, rng=0),
        X,
        np.min,
        0.9,
    )


def attempt(function, arguments):
    try:
        return numbers(function(*arguments))
    except (lk.InputError, lk.ConvergenceError):
        return None


@pytest.mark.parametrize("entry", list(entry_points()), ids=lambda entry: entry[0])
def test_an_answer_or_a_clear_refusal(entry):
    _, function, *arguments = entry
    rng = np.random.default_rng(0)
    assert attempt(function, arguments) is not None
    for j, value in enumerate(arguments):
        for replacement, clean in odd(value, rng):
            result = attempt(function, [*arguments[:j], replacement, *arguments[j + 1 :]])
            if clean is not None:
                expected = attempt(function, [*arguments[:j], clean, *arguments[j + 1 :]])
                assert (result is None) == (expected is None)
                if result is not None:
                    assert_allclose(result, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "hold",
    [list, tuple, lambda v: np.array(v, dtype=object), lambda v: np.array(v[::-1], "O")[::-1]],
)
def test_python_objects_read_as_their_numbers(hold):
    dist = lk.Normal(1, 2)
    values = [0.5, -1, True, np.float32(0.25), np.int8(3), Decimal("1.5"), Fraction(1, 8), 2**70]
    expected = dist.logpdf(np.array([float(value) for value in values]))
    np.testing.assert_array_equal(dist.logpdf(hold(values)), expected)
    rows = [values[:4], values[4:]]
    np.testing.assert_array_equal(dist.logpdf(hold(rows)), expected.reshape(2, 4))
    np.testing.assert_array_equal(dist.logpdf(np.array(rows, "O").T), expected.reshape(2, 4).T)
    for missing in (None, pd.NA, Decimal("NaN")):
        assert np.isnan(dist.logpdf(hold([1.0, missing]))).tolist() == [False, True]
    for bad, words in (("2", r"x\[1\] is '2'"), (1j, "numbers"), (10**400, "too large")):
        with pytest.raises(lk.InputError, match=words):
            lk.Normal.fit(hold([1.0, bad, 3.0]))
