"""Simulated regression problems, and how each peer is asked to fit them."""

import functools
import timeit

import numpy as np
import pandas as pd
from scipy import sparse, special

LEVELS = (3, 7, 15, 40, 120, 200)
FACTORS = [f"f{j}" for j in range(len(LEVELS))]
NUMBERS = [f"x{j}" for j in range(4)]
FORMULA = "y ~ " + " + ".join(NUMBERS + FACTORS)
# A peer's tolerances, loosest first. It is timed at the first that agrees with us.
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10)

# For each link, a typical predictor and the mean that it gives.
MEANS = {
    "logit": (-0.5, special.expit),
    "probit": (-0.3, special.ndtr),
    "cloglog": (-0.7, lambda eta: -np.expm1(-np.exp(eta))),
    "cauchit": (-0.3, lambda eta: 0.5 + np.arctan(eta) / np.pi),
    "log": (0.5, np.exp),
    "identity": (6, lambda eta: eta),
    "inverse": (6, np.reciprocal),
    "inverse_squared": (6, lambda eta: eta**-0.5),
    "sqrt": (4, np.square),
}


def size(n):
    return f"{n / 10**6:g}M" if n >= 10**6 else f"{n // 1000}k" if n > 1000 else f"{n:,}"


@functools.lru_cache(1)
def design(n, p, correlation=0.7):
    """Normal columns of which every pair has this correlation."""
    rng = np.random.default_rng(p)
    x = rng.standard_normal((n, p))
    x *= np.sqrt(1 - correlation)
    x += np.sqrt(correlation) * rng.standard_normal((n, 1))
    return x


@functools.lru_cache(1)
def words(n, p):
    """Sparse rows of 50 draws from columns whose frequencies follow Zipf's law."""
    rng, shares = np.random.default_rng(p), 1 / np.arange(10, p + 10)
    places = np.repeat(np.arange(n), 50), rng.choice(p, 50 * n, p=shares / shares.sum())
    return sparse.csr_array((rng.random(50 * n), tuple(map(np.int32, places))), shape=(n, p))


def response(x, family, link, spread=0.6):
    rng = np.random.default_rng(1)
    eta = x @ rng.standard_normal(x.shape[1])
    centre, inverse = MEANS[link]
    mean = inverse(centre + spread * eta / eta.std())
    if family.endswith("binomial") and family != "negative_binomial":
        return (rng.random(len(mean)) < mean).astype(float)
    draws = {
        "gaussian": lambda: rng.normal(mean),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "inverse_gaussian": lambda: rng.wald(mean, 4),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, mean / 2)),
        "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
    }
    return draws.get(family, lambda: rng.poisson(mean))().astype(float)


@functools.lru_cache(1)
def policies(n):
    """Counts on four correlated numbers and six factors with levels of uneven size."""
    rng = np.random.default_rng(2)
    x = design.__wrapped__(n, len(NUMBERS))
    frame, eta = pd.DataFrame(x, columns=NUMBERS), x @ [0.1, -0.2, 0.15, 0.05] - 0.7
    for name, count in zip(FACTORS, LEVELS, strict=True):
        shares = rng.uniform(0.2, 1, count)
        codes = rng.choice(count, n, p=shares / shares.sum())
        frame[name] = pd.Categorical.from_codes(codes, [f"{name}_{k:03}" for k in range(count)])
        eta += rng.normal(0, 0.2, count)[codes]
    return frame.assign(y=rng.poisson(np.exp(eta)).astype(float))


def agree(ours, theirs):
    """To 1e-6 of the largest coefficient."""
    coef = getattr(ours, "coef", ours)
    return np.abs(coef - np.ravel(theirs)).max() <= 1e-6 * np.abs(coef).max()


def in_reads(x, gram=False):
    """Our time in plain reads of `x`, and in BLAS's products `x.T @ x`, on equal threads."""
    ones = np.ones(x.shape[1], x.dtype)
    units = {"reads of X": lambda: x @ ones} | ({"products X'X": lambda: x.T @ x} if gram else {})
    times = {name: min(timeit.repeat(job, number=1, repeat=4)) for name, job in units.items()}
    return lambda seconds: " or ".join(f"{seconds / t:.1f} {name}" for name, t in times.items())


def by_tolerance(fit, tolerances=TOLERANCES):
    return [functools.partial(fit, tolerance) for tolerance in tolerances]


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def glum_jobs(x, y, family, link, **options):
    import glum

    names = {"gaussian": "normal", "inverse_gaussian": "inverse.gaussian"}
    special_families = {
        "tweedie": glum.TweedieDistribution(1.5),
        "negative_binomial": glum.NegativeBinomialDistribution(0.5),
    }
    powers = {"inverse": 2, "inverse_squared": 3}
    if link in ("probit", "cauchit", "sqrt"):
        return None
    options |= {
        "family": special_families.get(family) or names.get(family, family),
        "link": glum.TweedieLink(powers[link]) if link in powers else link,
    }
    make = functools.partial(glum.GeneralizedLinearRegressor, alpha=0, **options)
    return by_tolerance(lambda tol: coefficients(make(gradient_tol=tol).fit(x, y)))


def sklearn_jobs(x, y, family, link, solver):
    from sklearn import linear_model

    powers = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}
    if (family, link) == ("binomial", "logit"):
        make = functools.partial(linear_model.LogisticRegression, C=np.inf)
    elif (family, link) == ("poisson", "log"):
        make = functools.partial(linear_model.PoissonRegressor, alpha=0)
    elif (family, link) == ("gamma", "log"):
        make = functools.partial(linear_model.GammaRegressor, alpha=0)
    elif family in powers and (link == "log" or (family, link) == ("gaussian", "identity")):
        make = functools.partial(
            linear_model.TweedieRegressor, alpha=0, power=powers[family], link=link
        )
    else:
        return None
    tolerances = TOLERANCES[4:] if solver == "lbfgs" else TOLERANCES
    return by_tolerance(
        lambda tol: coefficients(make(solver=solver, tol=tol, max_iter=1000).fit(x, y)), tolerances
    )


def statsmodels_family(family, link):
    from statsmodels.genmod import families

    links = {"cloglog": "CLogLog", "cauchit": "Cauchy", "inverse": "InversePower"}
    options = {"tweedie": {"var_power": 1.5}, "negative_binomial": {"alpha": 0.5}}

    def camel(name):
        return name.title().replace("_", "")

    chosen = getattr(families.links, links.get(link) or camel(link))()
    return getattr(families, camel(family))(link=chosen, **options.get(family, {}))


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def array_peers(x, y, family, link, skip=()):
    """Every peer that has this model. Each gets the data in its own form, off the clock."""
    import edi_kernels
    import polars as pl
    import rustystats
    import statsmodels.api as sm

    family, full, frame = family.removeprefix("quasi"), with_ones(x), pl.DataFrame(x)
    terms, frame = {name: {"type": "linear"} for name in frame.columns}, frame.with_columns(y=y)

    def statsmodels(rtol):
        model = sm.GLM(y, full, statsmodels_family(family, link))
        return model.fit(atol=0, rtol=rtol).params

    def by_terms(tol):
        name, theta = ("negbinomial", 2.0) if family == "negative_binomial" else (family, None)
        model = rustystats.glm_dict("y", terms, frame, family=name, link=link, theta=theta)
        return model.fit(tol=tol, compute_covariance=False).params

    def by_kernel(tol):
        return edi_kernels.fast_logistic_regression(columns, y, tol=tol, estimate_only=True)["b"]

    columns = np.asfortranarray(full) if (family, link) == ("binomial", "logit") else None
    in_rustystats = family != "inverse_gaussian" and link in ("identity", "log", "logit")
    peers = {
        "edi-kernels": columns is not None and by_tolerance(by_kernel, (10, 1, 0.1, *TOLERANCES)),
        "scikit-learn newton-cholesky": sklearn_jobs(x, y, family, link, "newton-cholesky"),
        "rustystats": in_rustystats and by_tolerance(by_terms),
        "glum": glum_jobs(x, y, family, link),
        "scikit-learn lbfgs": sklearn_jobs(x, y, family, link, "lbfgs"),
        "statsmodels": by_tolerance(statsmodels, (1e-4, 1e-6, 1e-9, 1e-12)),
    }
    return {name: jobs for name, jobs in peers.items() if jobs and name not in skip}
