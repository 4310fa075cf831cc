"""Pickles one small result of every kind, with what each answers once it is opened.

Run this once with each release installed: `python tests/released/record_pickles.py 0.2.0`. The
inputs are arrays and dicts, as a pickle of a pandas object is tied to its version of pandas.
"""

import contextlib
import inspect
import lzma
import pickle
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import likely as lk
from likely.results.report import Result

STEPS = np.arange(24)
X = np.column_stack([np.sin(STEPS), np.cos(1.7 * STEPS)])
Y = 3 + X @ [1, -0.5] + np.sin(STEPS**2) / 2
COUNTS, FLAGS, GROUPS = np.round(Y**2 / 3), STEPS % 5 < 2, np.array(list("abc"))[STEPS % 3]
DATA = {"x": X[:, 0], "z": X[:, 1], "y": Y, "count": COUNTS, "flag": FLAGS, "g": GROUPS}
DATA["w"] = 1.0 + STEPS % 4
SHARES = np.exp(np.column_stack([X, Y / 4]))
SHARES /= SHARES.sum(axis=1, keepdims=True)


#: How to make one of each class that no release has had yet, by a label.
UNRELEASED = {
    "model table": lambda: lk.model_table(lk.Poisson.fit([2, 4, 3])),
    "Pareto": lambda: lk.Pareto(3, 2),
    "GeneralizedPareto": lambda: lk.GeneralizedPareto(0.2, 2),
    "GeneralizedExtremeValue": lambda: lk.GeneralizedExtremeValue(0.2, 1, 2),
    "InverseGaussian": lambda: lk.InverseGaussian(2, 3),
    "Tweedie": lambda: lk.Tweedie(2, 1.5, 1),
    "Uniform": lambda: lk.Uniform(1, 3),
    "goodness of fit": lambda: lk.Gamma.fit(Y).goodness_of_fit(resamples=9, rng=0),
    "estimates": lambda: lk.lm("y ~ g + x", DATA).avg_comparisons("g"),
    "marginal means": lambda: lk.lm("y ~ g + x", DATA).marginal_means("g"),
    "evaluation": lambda: lk.glm("flag ~ x", DATA, "binomial").evaluate(DATA),
    "mantel haenszel": lambda: lk.mantel_haenszel([[[8, 2], [4, 6]], [[5, 5], [2, 8]]]),
    "fits by group": lambda: lk.lm("y ~ x", DATA, by="g"),
    "bootstrap": lambda: lk.lm("y ~ x", DATA).bootstrap(9, rng=0),
    "random effects": lambda: lk.lm("y ~ x + (1 | g)", DATA),
    "absorbed glm": lambda: lk.glm("count ~ x | g + w", DATA, "poisson"),
    "absorbed lm": lambda: lk.lm("y ~ x | g", DATA),
    "absorbed smooth": lambda: lk.lm("y ~ s(x, k=4) | g", DATA),
    "shrinkage": lambda: lk.shrink([1, 4, 10], [1, 1, 4]),
    "matched sets": lambda: lk.glm("flag ~ x", DATA, "binomial", strata="g"),
}


def laws():
    return [
        lk.Bernoulli(0.3),
        lk.Beta(2, 3),
        lk.BetaBinomial(9, 2, 3.5),
        lk.Binomial(9, 0.3),
        lk.Categorical([0.2, 0.3, 0.5]),
        lk.Cauchy(1, 2),
        lk.ChiSquared(3),
        lk.Dirichlet([2, 3, 4]),
        lk.DirichletMultinomial(6, [2, 3, 4]),
        lk.Empirical(Y),
        lk.Exponential(2),
        lk.Gamma(2, 3),
        lk.InverseGamma(5, 3),
        lk.LogNormal(0, 0.5),
        lk.Logistic(1, 2),
        lk.Lomax(6, 2),
        lk.Multinomial(6, [0.2, 0.3, 0.5]),
        lk.MultivariateNormal([0, 1], [[2, 0.5], [0.5, 1]]),
        lk.NegativeBinomial(3, 2),
        lk.Normal(1, 2),
        lk.NormalInverseGamma(1, 2, 3, 4),
        lk.Poisson(3),
        lk.StudentT(5, 1, 2),
        lk.Weibull(2, 3),
        lk.smooth_density(COUNTS, df=2),
    ]


def designs():
    return {
        "complete design": lk.randomize(24, rng=0),
        "stratified design": lk.randomize(24, {"a": 2, "b": 1}, strata=FLAGS, rng=0),
        "blocked design": lk.randomize(24, block_size=[2, 4], rng=0),
        "stratified blocks": lk.randomize(24, 3, strata=GROUPS, block_size=[3, 6], rng=0),
    }


def results():
    from likely import sklearn as sk

    fit = lk.glm("count ~ x + g", DATA, family="poisson")
    drawn = lk.permutation_test(Y[:9], Y[9:], resamples=19, rng=0)
    separated = {**DATA, "flag": X[:, 0] > 0.1}
    return {
        **{type(law).__name__: law for law in laws()},
        "many gammas": lk.Gamma([2, 3], 3),
        "gamma fit": lk.Gamma.fit(Y),
        "censored fit": lk.Weibull.fit(Y, censored=FLAGS),
        "categorical fit": lk.Categorical.fit(STEPS % 3),
        "multinomial fit": lk.Multinomial.fit([[1, 2, 3], [0, 5, 1]]),
        "dirichlet fit": lk.Dirichlet.fit(SHARES),
        "multivariate fit": lk.MultivariateNormal.fit(X),
        "mle": lk.mle(lambda p: lk.Normal(p["loc"], 1).logpdf(Y), {"loc": 1}),
        "ranking": lk.fit_distributions(Y, [lk.Normal, lk.Gamma, lk.Beta]),
        "conjugate": lk.conjugate(lk.Poisson, lk.Gamma(2, 1)).update(COUNTS),
        "conjugate normal": lk.conjugate(lk.Normal, lk.NormalInverseGamma(1, 2, 3, 4)).update(Y),
        "monotone": lk.monotone_binomial(Y, COUNTS, 9),
        "smooth counts": lk.smooth_counts(STEPS, COUNTS, df=3),
        "smooth rates": lk.smooth_counts(STEPS, COUNTS, df=3, exposure=DATA["w"]),
        **designs(),
        **{label: make() for label, make in UNRELEASED.items()},
        "fisher": lk.fisher_exact([[3, 1], [1, 4]]),
        "wide fisher": lk.fisher_exact([[3, 1, 2], [1, 4, 0]]),
        "drawn test": drawn,
        "exact test": lk.permutation_test(Y[:3], Y[3:7], resamples="exact"),
        "energy test": lk.energy_test(X[:9], X[9:], resamples=19, rng=0),
        "glm": fit,
        "robust": fit.robust(),
        "estimate": fit.estimate(lambda p: 2 * p["x"]),
        "hypothesis": fit.test("x"),
        "report": fit.summary(),
        "spline": lk.glm("y ~ ns(x, df=2) + poly(z, 2) * g", DATA, family="gamma", weights="w"),
        "theta": lk.glm(X, COUNTS**2, family="negative_binomial"),
        "classes": lk.glm("g ~ x", DATA, family="multinomial"),
        "separated": lk.glm("flag ~ x + z", separated, family="binomial"),
        "firth": lk.glm("flag ~ x", separated, family="binomial", firth=True),
        "lm": lk.lm("y ~ x + z", DATA),
        "many lm": lk.lm(X, np.column_stack([Y, COUNTS])),
        "penalised": lk.glm("y ~ x + g", DATA, penalty=0.1, l1_ratio=0.5),
        "path": lk.glm_path(X, FLAGS, family="binomial", penalties=3),
        "validated path": lk.glm_path("y ~ x + g", DATA, penalties=3, folds=3, rng=0),
        "quantile loss": lk.Loss("quantile", q=0.8),
        "deviance loss": lk.Loss("deviance", family="poisson"),
        "cost loss": lk.Loss([[0, 1], [5, 0]]),
        "validation": lk.validate("y ~ x", DATA, folds=3, rng=0),
        "selection": lk.select(["y ~ x", "y ~ x + z"], DATA, folds=3, rng=0),
        "learning curve": lk.learning_curve("y ~ x", DATA, sizes=[8, 16], folds=3, rng=0),
        "bootstrap errors": lk.bias_variance(lk.lm, X, Y, repeats=9, rng=0),
        "errors": lk.bias_variance(lk.lm, X, truth=lambda x: x[:, 0], noise=1, repeats=9, rng=0),
        "sampling": lk.sampling_distribution(np.mean, lk.Normal(), 5, 0.0, repeats=20, rng=0),
        "tree": lk.KDTree(X),
        "knn regressor": lk.knn_regressor(X, Y, max_k=4, standardize=True),
        "knn classifier": lk.knn_classifier(X, GROUPS, k=3, weights="distance"),
        "tied knn": lk.knn_classifier(np.round(X), GROUPS, max_k=4),
        "distances": lk.distance_summary(X, bins=4),
        "concentration": lk.distance_concentration(X),
        "curse": lk.curse_of_dimensionality(dimensions=[1, 3], n=9, rng=0),
        "GLMRegressor": sk.GLMRegressor(family="poisson").fit(X, COUNTS),
        "penalised GLMRegressor": sk.GLMRegressor(penalty=0.1, l1_ratio=1).fit(X, Y),
        "GLMClassifier": sk.GLMClassifier().fit(X, GROUPS),
        "KNNRegressor": sk.KNNRegressor(k=3).fit(X, Y),
        "KNNClassifier": sk.KNNClassifier().fit(X, GROUPS),
    }


def arguments(result):
    """What to pass for each parameter, by its name."""
    given = {"X": X[:3], "queries": X[:3], "r": 0.5, "q": [0.1, 0.6], "index": 0, "x": [0, 1, 2]}
    given |= {"outcome": Y, "covariates": {"y": Y}, "column": "x", "hypothesis": "x"}
    given |= {"g": lambda p: sum(p.values()), "y": GROUPS[:3], "prediction": [1, 1], "rng": 0}
    given["data"] = X if "x1" in getattr(result, "names", ()) else DATA
    if isinstance(result, lk.Loss):
        given["y"] = [0, 1]
    if "Regressor" in type(result).__name__:
        given["y"] = Y[:3]
    if isinstance(result, lk.Distribution) and hasattr(result, "dim"):
        given["x"] = [1, 2, 3][: result.dim] if result.discrete else SHARES[0, : result.dim]
    if isinstance(result, lk.Design):
        given["resamples"] = "exact"
    if isinstance(result, lk.DistributionFit):
        given["params"] = result.params
    return given


def plain(value):
    """As nested dicts and lists of numbers and text."""
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("split"))
    if isinstance(value, pd.Series | np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, Result):
        return repr(value)
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def answer(result, name):
    member = getattr(result, name)
    if not inspect.ismethod(member):
        return plain(member)
    given, wanted = arguments(result), inspect.signature(member).parameters
    passed = {key: given[key] for key in wanted if key in given}
    found = member(given["data"]) if name == "predict" and not passed else member(**passed)
    # A seed need not give the same draws in another release.
    return list(np.shape(found)) if name in ("sample", "redraw") else plain(found)


def answers(result):
    """Of every public member that has one for these arguments."""
    special = ["__repr__", "__len__", "__call__"] + ["_repr_html_"] * isinstance(result, Result)
    skipped = ["plot", "save", "get_metadata_routing"] + ["fit"] * hasattr(result, "get_params")
    found = {}
    for name in dir(result):
        if name in special or not (name.startswith(("_", "set_")) or name in skipped):
            with contextlib.suppress(lk.InputError, AttributeError, TypeError):
                found[name] = answer(result, name)
    return found


def plots(result):
    try:
        return hasattr(result, "plot") and result.plot(ax=Figure().subplots()).has_data()
    except lk.InputError:
        return False


def write_pickles(name, samples):
    record = {}
    for label, made in samples.items():
        fresh = pickle.dumps(made)
        answered = answers(pickle.loads(fresh))
        answers(made)
        # Use fills the caches of a result, which its pickle then holds.
        record[label] = {"fresh": fresh, "used": pickle.dumps(made), "answers": answered}
        record[label]["plots"] = plots(pickle.loads(fresh))
    with lzma.open(Path(__file__).with_name(f"{name}.pickle.xz"), "xb") as file:
        pickle.dump(record, file)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_pickles(sys.argv[1], results())
