"""Awkward models, judged by a plain Newton twin.

The tests run a small part. For more: `python tests/regression/campaign.py 6000 300`, which are the
numbers of small and of large models.
"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
from glm_oracles import CENTRES, LINKS, OPTIONS, POWER, THETA, VARIANCES
from scipy.special import log_expit, log_ndtr, xlogy

import likely as lk

MODELS = [
    *[("binomial", link) for link in ("logit",) * 3 + ("probit", "cloglog", "cauchit")],
    *[("binomial", link) for link in ("log", "identity")],
    *[("poisson", link) for link in ("log", "log", "identity", "sqrt")],
    *[("gamma", link) for link in ("log", "inverse", "identity")],
    *[("gaussian", link) for link in ("identity", "log", "inverse")],
    *[("inverse_gaussian", link) for link in ("log", "inverse_squared")],
    ("tweedie", "log"),
    ("negative_binomial", "log"),
]
#: Where the likelihood can have several maxima, or none.
NOT_CONCAVE = {("binomial", "cauchit"), ("gamma", "identity"), ("inverse_gaussian", "log")}
NOT_CONCAVE |= {("gaussian", "log"), ("gaussian", "inverse")}
#: The logs of a probability and of its complement, which keep their digits in the tails.
LOG_TAILS = {
    "logit": lambda e: (log_expit(e), log_expit(-e)),
    "probit": lambda e: (log_ndtr(e), log_ndtr(-e)),
    "cloglog": lambda e: (np.where(e < -30, e, np.log(-np.expm1(-np.exp(e)))), -np.exp(e)),
}
STEPS = (-1, -1e-3, 1e-3, 1)


class Case(NamedTuple):
    family: str
    link: str
    formula: str
    data: dict
    options: dict

    def fit(self):
        return lk.glm(self.formula, self.data, self.family, self.link, **self.options)

    def deviance(self, eta):
        """From the textbook's formulas; infinite outside the range of the means."""
        y, mean, family = self.data["y"], LINKS[self.link][0](eta), self.family
        if family == "binomial":
            logs = LOG_TAILS.get(self.link, lambda _: (np.log(mean), np.log1p(-mean)))(eta)
            halves = -np.where(y == 1, *logs) + 0 * np.sqrt(mean * (1 - mean))
        elif family == "gaussian":
            halves = (y - mean) ** 2 / 2
        else:
            log_mean = eta if self.link == "log" else np.log(eta if self.link == "sqrt" else mean)
            log_mean = log_mean * (2 if self.link == "sqrt" else 1)
            own, one, two = xlogy(y, y) - np.where(y > 0, y * log_mean, 0), 1 - POWER, 2 - POWER
            halves = {
                "poisson": lambda: own - y + mean + 0 * np.sqrt(eta if self.link != "log" else 1),
                "gamma": lambda: y * np.exp(-log_mean) - 1 - np.log(y) + log_mean,
                "inverse_gaussian": lambda: (y * np.exp(-log_mean) - 1) ** 2 / (2 * y),
                "tweedie": lambda: (
                    y**two / one / two - y * np.where(y > 0, mean**one, 0) / one + mean**two / two
                ),
                "negative_binomial": lambda: (
                    own + (y + THETA) * (np.logaddexp(np.log(THETA), log_mean) - np.log(y + THETA))
                ),
            }[family]()
        total = 2 * np.sum(self.data["w"] * halves)
        return total if np.isfinite(total) else np.inf

    def twin(self, X, offset):
        """Damped scoring from a constant mean: the deviance, and whether the steps died out."""
        (mean, slope), y, w = LINKS[self.link], self.data["y"], self.data["w"]
        X = X / np.maximum(np.abs(X).max(axis=0), 1e-300)
        eta = offset + X @ np.linalg.lstsq(X, CENTRES.get(self.link, 0.0) - offset)[0]
        best = self.deviance(eta)
        for _ in range(60 if best < np.inf else 0):
            root = np.sqrt(w / VARIANCES[self.family](mean(eta)))
            root = np.nan_to_num(root, posinf=0)
            weighted = X * np.nan_to_num(root * slope(eta), posinf=0, neginf=0)[:, None]
            residuals = np.nan_to_num(root * (y - mean(eta)), posinf=0, neginf=0)
            move = X @ np.linalg.lstsq(weighted, residuals, rcond=1e-14)[0]
            if np.abs(move).max(initial=0) < 1e-7 * np.abs(eta).max(initial=0):
                return best, bool(np.abs(eta).max() < 30)
            for share in 0.5 ** np.arange(25):
                if (value := self.deviance(eta + share * move)) < best:
                    eta, best = eta + share * move, value
                    break
            else:
                break
        return best, False


def draw(seed, large):
    rng = np.random.default_rng([seed, large])

    def pick(*items):
        return items[rng.integers(len(items))]

    family, link = pick(*MODELS)
    n = pick(9000, 20_000, 40_000) if large else pick(10, 15, 20, 30, 60, 200)
    x = pick(rng.normal, rng.normal, rng.exponential, rng.standard_cauchy, rng.lognormal)(size=n)
    x = x ** pick(1, 1, 2) if (x > 0).all() else x
    z, g, centre = rng.uniform(-1, 1, n), rng.integers(0, pick(2, 3, 4), n), CENTRES.get(link, 0.0)
    signal = pick(0, 0.3, 1) * np.tanh(x) + pick(0, 0.5) * z + pick(0, 0.3) * (g == 1)
    if link in ("identity", "sqrt", "inverse", "inverse_squared") or family + link == "binomiallog":
        eta = centre * (1 + 0.5 * signal)
    else:
        eta = pick(1, 1, 3) * signal + pick(0, 0, 1, -2, -6 if large else -3)
    mean = LINKS[link][0](eta)
    y = {
        "gaussian": lambda: rng.normal(mean, pick(0.05, 0.5) * mean.mean()),
        "binomial": lambda: rng.random(n) < mean,
        "poisson": lambda: rng.poisson(pick(1, 1, 30) * mean),
        "gamma": lambda: rng.gamma(shape := pick(0.5, 4), mean / shape),
        "inverse_gaussian": lambda: rng.wald(mean, 5),
        "tweedie": lambda: rng.gamma(rng.poisson(3 * mean) * 1.5, 1 / 4.5),
        "negative_binomial": lambda: rng.poisson(rng.gamma(THETA, mean / THETA)),
    }[family]().astype(float)
    if rng.random() < 0.3:
        x[rng.choice(n, pick(1, 1, 3))] = pick(50, -999, 9999, 99_999_999)
    w = pick(np.ones(n), np.ones(n), rng.integers(1, 5, n) * 1.0)
    offset = pick(0, 0, 0, 0.2) * (abs(centre) or 2) * rng.uniform(-1, 1, n)
    order = np.argsort(pick(np.arange(n), np.arange(n), x, y, g), kind="stable")
    data = {"x": x, "z": z + pick(0, 0, 0, 1e4), "g": g, "y": y, "w": w, "o": offset}
    terms = pick(
        "x",
        "x + z",
        "x + z + C(g)",
        "0 + C(g) + x",
        "x * C(g)",
        "ns(z, df=4)",
        "x + bs(z, df=4)",
        "x + poly(z, 3)",
    )
    options = {"weights": "w"} | OPTIONS.get(family, {}) | ({"offset": "o"} if offset.any() else {})
    return Case(family, link, f"y ~ {terms}", {k: v[order] for k, v in data.items()}, options)


def design_of(case):
    plain = lk.lm(case.formula, case.data)
    return np.asarray(plain.model_matrix())[:, np.isfinite(plain.coef)], plain


def judge(case, profiles):
    """Yields a verdict on the fit and on each of its sub-fits."""
    (X, plain), offset = design_of(case), case.data["o"]
    concave = (case.family, case.link) not in NOT_CONCAVE
    best, settled = case.twin(X, offset)
    try:
        fit = case.fit()
    except lk.ConvergenceError:
        yield "needless error" if settled or (concave and best < np.inf) else "no maximum"
        return
    slack = 1e-6 * (abs(best) + 1e-3)
    own = case.deviance(fit.predict(scale="link")) if fit.status == "converged" else fit.deviance
    # Where the likelihood is not concave, the twin may have found another maximum.
    worse = (
        fit.deviance > (best if concave else np.nan_to_num(fit.null_deviance, nan=np.inf)) + slack
    )
    yield "wrong" if worse or not abs(own - fit.deviance) <= slack else "right"
    if fit._maximum.passes > 100 and len(X) > 1000 and fit.status == "converged":
        yield "slow"
    if not (fit.df_resid > 0 and fit.dispersion > 0):
        return

    columns = np.array(plain.names)[np.isfinite(plain.coef)]
    for term, rise in fit.drop1()["deviance"].items():
        gone = [plain.names[j] for j in plain._model.encoder.terms[term]]
        value, done = case.twin(X[:, ~np.isin(columns, gone)], offset)
        if np.isnan(rise):
            yield "needless error" if done or (concave and value < np.inf) else "no maximum"
        else:
            yield (
                "wrong"
                if concave and fit.deviance + rise > value + 1e-5 * (value + 1e-3)
                else "right"
            )
    if "0 +" not in case.formula and concave:
        yield from np.where(fit.anova()["deviance"].isna(), "needless error", "right")
    if profiles and fit.status == "converged" and not fit.aliased and fit.family != "gaussian":
        try:
            limits = fit.confint(method="profile", names=fit.names[-1:])[0]
        except lk.ConvergenceError:
            yield "needless error"
            return
        for limit in limits[np.isfinite(limits)]:
            # The twin's profile is an upper bound, so it may not put the limit inside the interval.
            rise = case.twin(X[:, :-1], offset + limit * X[:, -1])[0] - fit.deviance
            inside = concave and rise / fit.dispersion < 3.8414 * (1 - 1e-4)
            yield "wrong" if inside else "right"


def judge_variants(case, seed):
    """The same rows under a penalty, Firth's correction, or with theta estimated."""
    X, offset, w = design_of(case)[0], case.data["o"], case.data["w"]
    if (case.family, case.link) in NOT_CONCAVE or not 0 < case.data["y"].mean() != 1:
        return
    if case.link == "logit" and seed % 2:
        options = {"firth": True}

        def value(eta, _):
            weights = w * np.exp(log_expit(eta) + log_expit(-eta))
            triangle = np.linalg.qr(X * np.sqrt(weights)[:, None], "r")
            return case.deviance(eta) - 2 * np.log(np.abs(triangle.diagonal())).sum()
    elif case.family == "negative_binomial" and seed % 2:
        options = {"theta": None}
    else:
        options = {"penalty": 10.0 ** -(seed % 5), "l1_ratio": seed % 3 / 2}
        X, ratio = np.asarray(design_of(case)[1].model_matrix()), options["l1_ratio"]

        def value(eta, coef):
            shrunk = np.abs(coef["0 +" not in case.formula :])
            size = ratio * shrunk.sum() + (1 - ratio) * shrunk @ shrunk / 2
            return case.deviance(eta) + 2 * w.sum() * options["penalty"] * size

    try:
        fit = case._replace(options=case.options | options).fit()
    except lk.ConvergenceError:
        yield "needless error" if case.twin(X, offset)[0] < np.inf else "no maximum"
        return
    if "theta" in options:
        yield "right" if fit.loglik >= case.fit().loglik - 1e-6 else "wrong"
        return
    # No step along a coefficient, short or long, may lower the objective.
    coef, eta = fit.coef[np.isfinite(fit.coef)], fit.predict(scale="link")
    steps = [(j, s / np.abs(X[:, j]).max(initial=1e-9)) for j in range(len(coef)) for s in STEPS]
    least = min(value(eta + s * X[:, j], coef + s * np.eye(len(coef))[j]) for j, s in steps)
    own = value(eta, coef)
    yield "wrong" if least < own - 1e-6 * (abs(own) + 1) < np.inf else "right"


def run(seeds, large, verbose=False):
    verdicts = Counter()
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for seed in seeds:
            case = draw(seed, large)
            for number, verdict in enumerate(
                [*judge(case, not large), *judge_variants(case, seed)]
            ):
                verdicts[str(verdict)] += 1
                if verbose and verdict not in ("right", "no maximum"):
                    print(seed, number, verdict, *case[:3], len(case.data["y"]), flush=True)
    return verdicts


if __name__ == "__main__":
    for is_large, count in enumerate(map(int, sys.argv[1:])):
        print("large" if is_large else "small", dict(run(range(count), is_large, verbose=True)))
