"""Slow, obvious twins of the GLM code, and simulated data."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

#: The mean and its slope.
LINKS = {
    "identity": (lambda e: e, np.ones_like),
    "log": (np.exp, np.exp),
    "logit": (special.expit, lambda e: special.expit(e) * special.expit(-e)),
    "probit": (special.ndtr, stats.norm.pdf),
    "cloglog": (lambda e: -np.expm1(-np.exp(e)), lambda e: np.exp(e - np.exp(e))),
    "cauchit": (stats.cauchy.cdf, stats.cauchy.pdf),
    "inverse": (lambda e: 1 / e, lambda e: -1 / e**2),
    "inverse_squared": (lambda e: e**-0.5, lambda e: -0.5 * e**-1.5),
    "sqrt": (np.square, lambda e: 2 * e),
}
#: A predictor at which the mean is well inside (0, 1).
CENTRES = {"identity": 0.4, "log": -1, "inverse": 2.5, "inverse_squared": 6, "sqrt": 0.6}
THETA, POWER = 2.0, 1.4
VARIANCES = {
    "gaussian": np.ones_like,
    "binomial": lambda m: m * (1 - m),
    "poisson": lambda m: m,
    "gamma": np.square,
    "inverse_gaussian": lambda m: m**3,
    "tweedie": lambda m: m**POWER,
    "negative_binomial": lambda m: m + m**2 / THETA,
}
OPTIONS = {"tweedie": {"power": POWER}, "negative_binomial": {"theta": THETA}}


def simulate(family, link, n, p, rng):
    X = rng.uniform(-1, 1, (n, p))
    centre = CENTRES.get(link, 0.0)
    mean = LINKS[link][0](centre + X @ rng.uniform(-1, 1, p) * 0.4 * (abs(centre) or 2) / p)
    draws = {
        "gaussian": lambda: rng.normal(mean, 0.05),
        "binomial": lambda: rng.random(n) < mean,
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(4, mean / 4),
        "inverse_gaussian": lambda: rng.wald(mean, 5),
        "tweedie": lambda: rng.gamma(rng.poisson(3 * mean) * 1.5, 1 / 4.5),
        "negative_binomial": lambda: rng.poisson(rng.gamma(THETA, mean / THETA)),
    }
    return X, draws[family]().astype(float)


def with_intercept(X):
    return np.column_stack([np.ones(len(X)), X])


def scoring(X, y, family, link, start, weights=1.0, offset=0.0, steps=40):
    """Fisher scoring from a nearby start: the coefficients, their errors, and the means."""
    mean, slope = LINKS[link]
    coef = np.array(start, dtype=float)
    for _ in range(steps):
        eta = X @ coef + offset
        precision = weights / VARIANCES[family](mean(eta))
        information = X.T @ (X * (precision * slope(eta) ** 2)[:, None])
        coef += np.linalg.solve(information, X.T @ (precision * slope(eta) * (y - mean(eta))))
    fixed = family in ("binomial", "poisson", "negative_binomial")
    dispersion = 1 if fixed else np.sum(precision * (y - mean(eta)) ** 2) / (len(y) - len(coef))
    return coef, np.sqrt(dispersion * np.linalg.inv(information).diagonal()), mean(eta)


def deviance(y, mean, family, weights=1.0):
    """Twice the integral of (y - t) / V(t) from the mean to y, by Gauss-Legendre quadrature."""
    nodes, rule = special.roots_legendre(200)
    # The power crowds the nodes towards y, where the variance may vanish.
    share = ((nodes + 1) / 2) ** 5
    apart = (mean - y)[:, None] * share
    t = y[:, None] + apart
    variance = t * ((1 - y)[:, None] - apart) if family == "binomial" else VARIANCES[family](t)
    return np.sum(weights * (mean - y) * ((apart / variance) @ (rule * 5 * ((nodes + 1) / 2) ** 4)))


def separating_rows(X, y, family):
    """Rows a with a . d >= 0, and rows e with e . d = 0, for every separating direction d."""
    if family == "binomial":
        return X * (2 * y - 1)[:, None], X[:0]
    if family == "poisson":
        return -X[y == 0], X[y > 0]
    classes = np.eye(int(y.max()) + 1)[:, 1:]
    rows = [
        np.kron(classes[int(own)] - other, x)
        for x, own in zip(X, y, strict=True)
        for other in classes
    ]
    return np.array(rows), np.zeros((0, len(rows[0])))


def limit_by_lp(target, at_least, equal):
    """Where `target @ coef` goes as the likelihood nears its supremum: 0 if it stays finite."""

    def reaches(sign):
        found = optimize.linprog(
            -sign * target,
            -at_least,
            np.zeros(len(at_least)),
            equal,
            np.zeros(len(equal)),
            bounds=(-1, 1),
        )
        return -found.fun > 1e-7

    return [[0, -np.inf], [np.inf, np.nan]][int(reaches(1))][int(reaches(-1))]


def policies(n, rng):
    """A frame with two numbers, two factors, an exposure and several responses."""
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n),
            "value": rng.lognormal(size=n),
            "region": rng.choice(["east", "north", "south", "west"], n),
            "cover": rng.choice(["basic", "full"], n),
            "years": rng.uniform(0.5, 3, n),
            "broker": rng.integers(0, 25, n),
        }
    )
    eta = (
        0.01 * (frame["age"] - 50)
        + 0.3 * (frame["region"] == "north")
        + 0.2 * np.log(frame["value"])
    )
    frame["claims"] = rng.poisson(np.exp(eta) * frame["years"] * rng.gamma(3, 1 / 3, n))
    frame["lapsed"] = (rng.random(n) < special.expit(eta)).astype(int)
    frame["cost"] = rng.gamma(2, np.exp(eta) / 2)
    frame["plan"] = np.array(["a", "b", "c"])[np.digitize(eta + rng.logistic(size=n), [-0.5, 0.8])]
    return frame
