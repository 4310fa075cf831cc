"""Pickles and saves the rarer forms of each kind: other families, options and formulas.

Run this once with each release installed: `python tests/released/record_more.py 0.2.0`.
"""

import sys
import warnings

import numpy as np
from record_files import write_files
from record_pickles import COUNTS, DATA, FLAGS, GROUPS, SHARES, STEPS, X, Y, write_pickles

import likely as lk


def regressions():
    incomplete = {**DATA, "x": np.where(STEPS == 20, np.nan, DATA["x"])}
    empty = {**DATA, "count": COUNTS * (GROUPS != "a")}
    wide = np.sin(np.outer(STEPS + 1, np.arange(1, 9)) ** 1.5)
    formulas = {
        "arithmetic": "y ~ log(w) + sqrt(w + 1):x + I(x**2) + center(z) + offset(z / 9)",
        "conditions": "y ~ ifelse(x > 0, z, 0) + I((x > 0) & (z < 0)) + pmin(w, 3)",
        "flags": "y ~ 0 + flag + C(w) + g:x",
        "nested": "y ~ g / x + bs(z, degree=2)",
        "every column": "y ~ . - count",
    }
    return {label: lk.lm(formula, DATA) for label, formula in formulas.items()} | {
        "columns": lk.glm({name: DATA[name] for name in "xg"}, COUNTS, "poisson"),
        "no intercept": lk.lm(X, Y, intercept=False),
        "dropped rows": lk.lm("y ~ x", incomplete, missing="drop", frequencies="w"),
        "trials": lk.glm("w ~ x", DATA | {"n": 5 + 0 * Y}, "binomial", "probit", trials="n"),
        "failures": lk.glm("cbind(count, w) ~ x", DATA, "quasibinomial", "cloglog"),
        "quasipoisson": lk.glm("count ~ x", DATA, "quasipoisson", offset="z").robust("hc3"),
        "inverse gaussian": lk.glm("y ~ x", DATA, "inverse_gaussian"),
        "boundary": lk.glm("count ~ g", empty, "poisson", "identity"),
        "empty level": lk.glm("count ~ g + x", empty, "poisson"),
        "separated classes": lk.glm("g ~ flag", DATA | {"flag": GROUPS == "b"}, "multinomial"),
        "unsaved boundary": lk.glm(wide, wide.sum(axis=1) > 0, "binomial"),
        "collinear": lk.lm("y ~ I(x + 1000) + I((x + 1000)**2) + I((x + 1000)**3)", DATA),
        "lasso": lk.glm("count ~ x + g", DATA, "poisson", exposure="w", penalty=0.1, l1_ratio=1),
        "several responses": lk.lm("cbind(y, count) ~ x + g", DATA),
        "path of classes": lk.glm_path("g ~ x + z", DATA, family="multinomial", penalties=3),
    }


def distribution_fits():
    positive = "Cauchy ChiSquared Exponential InverseGamma LogNormal Logistic Normal StudentT"
    return {f"{name} fit": getattr(lk, name).fit(Y) for name in positive.split()} | {
        "Beta fit": lk.Beta.fit(SHARES[:, 0]),
        "Bernoulli fit": lk.Bernoulli.fit(FLAGS),
        "Binomial fit": lk.Binomial.fit(COUNTS, fixed={"n": 12}),
        "Poisson fit": lk.Poisson.fit(COUNTS, weights=DATA["w"]),
        "NegativeBinomial fit": lk.NegativeBinomial.fit(COUNTS**2),
        "fit with a given value": lk.Gamma.fit(Y, fixed={"shape": 9}),
        "fit on a boundary": lk.Poisson.fit(0 * COUNTS),
        "bounded mle": lk.mle(
            lambda p: lk.Normal(p["loc"], p["scale"]).logpdf(Y),
            {"loc": 1, "scale": 1},
            bounds={"scale": (0, None)},
        ),
    }


def more_results():
    from likely import sklearn as sk

    return {
        **regressions(),
        **distribution_fits(),
        "beta prior": lk.conjugate(lk.Bernoulli, lk.Beta(1, 2)).update(FLAGS),
        "dirichlet prior": lk.conjugate(lk.Categorical, lk.Dirichlet([1, 1, 1])).update(STEPS % 3),
        "known scale": lk.conjugate(lk.Normal, lk.Normal(0, 5), scale=2).update(Y),
        "polynomial counts": lk.smooth_counts(STEPS, COUNTS, df=2, basis="poly"),
        "paired test": lk.permutation_test(Y[:8], Y[8:16], paired=True, resamples="exact"),
        "several samples": lk.k_sample_test(Y, GROUPS, resamples=19, rng=0),
        "correlation": lk.correlation_test(Y, COUNTS, resamples=19, rng=0),
        "independence": lk.independence_test(X, Y, resamples=19, rng=0),
        "squared loss": lk.Loss("squared"),
        "function loss": lk.Loss(np.hypot),
        "chosen function": lk.select({"line": lk.lm}, X, Y, folds=3, rng=0),
        "manhattan tree": lk.KDTree(X.astype(np.float32), metric="manhattan"),
        "unfitted GLMRegressor": sk.GLMRegressor(family="gamma", penalty=0.5),
        "binary GLMClassifier": sk.GLMClassifier(penalty=0.1).fit(X, np.where(FLAGS, "a", "b")),
        "input error": lk.InputError("the cause"),
        "no maximum": lk.NoMaximumError("the cause"),
        "warning": lk.SeparationWarning("the cause"),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name = f"{sys.argv[1]}-more"
    write_pickles(name, more_results())
    write_files(name, {k: each for k, each in more_results().items() if isinstance(each, lk.Fit)})
