"""Distributions against SciPy. Our fits include standard errors, and SciPy's fix `loc` at 0 where
our family has none."""

from functools import cache, partial

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

import conftest
import likely as lk

CONTINUOUS = {
    "Normal": (lk.Normal(3, 2), stats.norm, {}),
    "LogNormal": (lk.LogNormal(1, 0.6), stats.lognorm, {"floc": 0}),
    "Logistic": (lk.Logistic(3, 2), stats.logistic, {}),
    "StudentT": (lk.StudentT(4, 1, 2), stats.t, {}),
    "Cauchy": (lk.Cauchy(1, 2), stats.cauchy, {}),
    "Exponential": (lk.Exponential(3), stats.expon, {"floc": 0}),
    "Gamma": (lk.Gamma(2.5, 3), stats.gamma, {"floc": 0}),
    "ChiSquared": (lk.ChiSquared(5, 2), stats.chi2, {"floc": 0}),
    "InverseGamma": (lk.InverseGamma(4, 2), stats.invgamma, {"floc": 0}),
    "Weibull": (lk.Weibull(1.7, 3), stats.weibull_min, {"floc": 0}),
    "Beta": (lk.Beta(2, 5), stats.beta, {"floc": 0, "fscale": 1}),
}
DISCRETE = {
    "Bernoulli": (lk.Bernoulli(0.3), stats.bernoulli, {"p": (0, 1)}),
    "Binomial": (lk.Binomial(40, 0.3), stats.binom, {"n": (40, 40), "p": (0, 1)}),
    "Poisson": (lk.Poisson(7), stats.poisson, {"mu": (0, 50)}),
    "NegativeBinomial": (lk.NegativeBinomial(7, 2), stats.nbinom, {"n": (0.1, 50), "p": (0, 1)}),
}
COV = np.array([[2, 0.6, 0.2], [0.6, 1, -0.3], [0.2, -0.3, 0.5]])
DISTRIBUTIONS = {
    **{name: entry[0] for name, entry in (CONTINUOUS | DISCRETE).items()},
    "Categorical": lk.Categorical([0.2, 0.1, 0.3, 0.15, 0.25]),
    "Multinomial": lk.Multinomial(20, [0.2, 0.5, 0.3]),
    "Dirichlet": lk.Dirichlet([2, 3.5, 1.5]),
    "MultivariateNormal": lk.MultivariateNormal([1, -2, 0], COV),
}
UNIVARIATE = [name for name, dist in DISTRIBUTIONS.items() if not hasattr(dist, "dim")]
#: Calls of under a millisecond are not raced against a peer that does less.
SIZES = [100, 1_000_000]
CLOSED_FORM = ("Normal", "LogNormal", "Exponential", "Gamma")
#: The size and floor of fits that stand in for the larger of `SIZES`.
HEADLINES = {
    "Gamma": (5_000_000, 3),
    "Beta": (5_000_000, 10),
    "StudentT": (200_000, 50),
    "Weibull": (200_000, 20),
}


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    """The races here are many, and most take microseconds."""
    monkeypatch.setattr(conftest, "SECONDS", 0.05)


@cache
def sample(name, size):
    return DISTRIBUTIONS[name].sample(size, rng=0)


def rows(size):
    return f"{size // 10**6}M" if size >= 10**6 else f"{size // 1000}k" if size >= 1000 else size


def close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def race_fit(race, name, size, floor, headline=False):
    (dist, peer, held), x = CONTINUOUS[name], sample(name, size)
    peers = {"SciPy": lambda: peer.fit(x, **held)}
    family = type(dist)

    # SciPy's optimisers stop early, so its fit counts if it is nearly as high as ours.
    def agree(fit, theirs):
        return abs(fit.loglik - peer.logpdf(x, *theirs).sum()) < 0.01

    race(f"{name} fit, {rows(size)}", lambda: family.fit(x), peers, agree, floor, None, headline)


@pytest.mark.parametrize("name", HEADLINES)
def test_headline_fit(race, name):
    race_fit(race, name, *HEADLINES[name], headline=name in ("Gamma", "Weibull"))


def test_headline_logpdf(race):
    dist, x = DISTRIBUTIONS["Gamma"], sample("Gamma", 5_000_000)
    peers = {"SciPy": lambda: stats.gamma.logpdf(x, dist.shape, scale=dist.scale)}
    race("Gamma logpdf, 5M", lambda: dist.logpdf(x), peers, close, 5)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        (n, s)
        for n in CONTINUOUS
        for s in SIZES
        if n not in (CLOSED_FORM if s == 100 else HEADLINES)
    ],
)
def test_continuous_fit(race, name, size):
    race_fit(race, name, size, 2)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_fit(race, name, size):
    (dist, peer, bounds), x = DISCRETE[name], sample(name, size)
    family, fixed = type(dist), {"n": dist.n} if name == "Binomial" else None
    start = np.array(dist.to_scipy().args[-len(dist.free_parameters) :]) * 1.1

    # scipy.stats.fit holds the size of a negative binomial to whole numbers, and is slower.
    def minimised():
        held = [dist.n] if fixed else []
        return optimize.minimize(
            lambda free: -peer.logpmf(x, *held, *free).mean(),
            start,
            bounds=[(low + 1e-6, high - 1e-6) for low, high in bounds.values() if low < high],
            tol=1e-10,
        ).fun

    def agree(fit, theirs):
        return abs(fit.loglik + size * theirs) < 0.01

    peers = {"SciPy's minimize": minimised}
    race(f"{name} fit, {rows(size)}", lambda: family.fit(x, fixed=fixed), peers, agree, 2)


@pytest.mark.parametrize(
    ("size", "dim", "floor"),
    [(1_000_000, 3, 2), (2000, 500, None), (3000, 1500, None)],
)
def test_multivariate_fit(race, size, dim, floor):
    x = np.random.default_rng(0).normal(size=(size, dim))
    race(
        f"MultivariateNormal fit, {rows(size)} x {dim}",
        lambda: lk.MultivariateNormal.fit(x),
        {"SciPy": lambda: stats.multivariate_normal.fit(x)},
        lambda fit, theirs: close(fit.dist.cov, theirs[1]),
        floor,
    )


@pytest.mark.parametrize("kind", ["list", "array of objects"])
def test_fit_of_python_numbers(race, kind):
    size = 100_000
    x = sample("Normal", size).astype(object)
    x = x.tolist() if kind == "list" else x
    race(
        f"Normal fit, {rows(size)} in a{'n' * (kind != 'list')} {kind}",
        lambda: lk.Normal.fit(x),
        {"SciPy": lambda: stats.norm.fit(np.asarray(x, dtype=float))},
        lambda fit, theirs: close(fit.coef, theirs),
        1,
    )


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal"])
def test_censored_fit(race, name):
    (dist, peer, held), times = CONTINUOUS[name], sample(name, 20_000)
    limits = dist.sample(len(times), rng=1) * 1.5
    x, censored = np.minimum(times, limits), times > limits
    data = stats.CensoredData.right_censored(x, censored)

    def agree(fit, theirs):
        loglik = peer.logpdf(x[~censored], *theirs).sum() + peer.logsf(x[censored], *theirs).sum()
        return abs(fit.loglik - loglik) < 0.01

    peers = {"SciPy": lambda: peer.fit(data, **held)}
    race(f"{name} fit, 20k censored", lambda: type(dist).fit(x, censored=censored), peers, agree, 2)


#: The distribution, SciPy's, and what SciPy's fit is given: a start where its own is poor.
TAILS = {
    "Pareto": (lk.Pareto(2.5, 3), stats.pareto, (), {"floc": 0}),
    "Lomax": (lk.Lomax(3, 2), stats.lomax, (), {"floc": 0}),
    "GeneralizedPareto": (lk.GeneralizedPareto(0.3, 2), stats.genpareto, (), {"floc": 0}),
    "GeneralizedExtremeValue": (
        lk.GeneralizedExtremeValue(0.2, 1, 2),
        stats.genextreme,
        (-0.1,),
        {},
    ),
    "InverseGaussian": (lk.InverseGaussian(2, 5), stats.invgauss, (), {"floc": 0}),
    "Uniform": (lk.Uniform(1, 4), stats.uniform, (), {}),
}
FLOORS = [(1000, 1), (200_000, 5)]


@pytest.mark.parametrize(("size", "floor"), FLOORS)
@pytest.mark.parametrize("name", TAILS)
def test_fit_of_a_tail(race, name, size, floor):
    dist, peer, start, held = TAILS[name]
    x = dist.sample(size, rng=0)
    race(
        f"{name} fit, {rows(size)}",
        lambda: type(dist).fit(x),
        {"SciPy": lambda: peer.fit(x, *start, **held)},
        lambda fit, theirs: abs(fit.loglik - peer.logpdf(x, *theirs).sum()) < 0.01,
        # SciPy takes the least and greatest value alone, in microseconds.
        None if name == "Uniform" else floor,
    )


def race_minimize(race, problem, ours, loglik, start, floor):
    """Where SciPy has no fit, its optimiser runs on the logs of the parameters."""

    def minimised(tol):
        return -optimize.minimize(
            lambda u: -loglik(*np.exp(u)), np.log(start), tol=tol, method="L-BFGS-B"
        ).fun

    peers = {"SciPy's minimize": [partial(minimised, tol) for tol in (None, 1e-12)]}
    race(problem, ours, peers, lambda fit, theirs: abs(fit.loglik - theirs) < 0.01, floor)


@pytest.mark.parametrize(("size", "floor"), FLOORS)
def test_beta_binomial_fit(race, size, floor):
    x = lk.BetaBinomial(30, 2, 5).sample(size, rng=0)
    race_minimize(
        race,
        f"BetaBinomial fit, {rows(size)}",
        lambda: lk.BetaBinomial.fit(x, fixed={"n": 30}),
        lambda a, b: stats.betabinom.logpmf(x, 30, a, b).sum(),
        [1, 1],
        floor,
    )


@pytest.mark.parametrize(("size", "floor"), FLOORS)
def test_tweedie_fit(race, size, floor):
    x = lk.Tweedie(2, 1.4, 1.5).sample(size, rng=0)
    y, mean = x[x > 0], x.mean()

    def loglik(shape, scale):
        """By Wright's function, as statsmodels has it. The mean is known to be the sample's."""
        rate = mean / (shape * scale)
        series = special.log_wright_bessel(shape, 0, rate * (y / scale) ** shape)
        return (series - np.log(y) - y / scale).sum() - size * rate

    race_minimize(
        race, f"Tweedie fit, {rows(size)}", lambda: lk.Tweedie.fit(x), loglik, [1, 1], floor
    )


@pytest.mark.parametrize(("size", "floor"), FLOORS)
def test_truncated_fit(race, size, floor):
    dist, peer = lk.LogNormal(1, 0.6), stats.lognorm
    x = dist.isf(dist.sf(2) * np.random.default_rng(0).random(size))

    def loglik(s, scale):
        return peer.logpdf(x, s, 0, scale).sum() - size * peer.logsf(2, s, 0, scale)

    race_minimize(
        race,
        f"LogNormal fit, {rows(size)} truncated",
        lambda: lk.LogNormal.fit(x, truncated=2),
        loglik,
        [1, 3],
        floor,
    )


@pytest.mark.parametrize(("size", "floor"), FLOORS)
def test_interval_fit(race, size, floor):
    times, peer = sample("Weibull", size), stats.weibull_min
    shares = np.random.default_rng(0).random((2, size))
    x, upper = times * shares[0], times * (1 + shares[1])

    def loglik(c, scale):
        return np.log(peer.sf(x, c, 0, scale) - peer.sf(upper, c, 0, scale)).sum()

    race_minimize(
        race,
        f"Weibull fit, {rows(size)} intervals",
        lambda: lk.Weibull.fit(x, upper=upper),
        loglik,
        [1.5, 3],
        floor,
    )


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_logpdf(race, name, size):
    dist, x = DISTRIBUTIONS[name], sample(name, size)
    peer = dist.to_scipy()
    logpdf, points = (
        peer.logpmf if dist.discrete else peer.logpdf,
        x.T if name == "Dirichlet" else x,
    )
    peers = {"SciPy": lambda: logpdf(points)}
    race(f"{name} logpdf, {rows(size)}", lambda: dist.logpdf(x), peers, close, 2)


# A floor of 0.85 asks only that we are not slower by more than noise: many of these end in the same
# routine of NumPy or SciPy. On 100 values one race covers every distribution.
def tail_jobs(name, method, size):
    dist = DISTRIBUTIONS[name]
    x = sample(name, size) if method == "cdf" else np.random.default_rng(1).random(size)
    return partial(getattr(dist, method), x), partial(getattr(dist.to_scipy(), method), x)


def sample_jobs(name, size):
    dist, rng = DISTRIBUTIONS[name], np.random.default_rng(2)
    return partial(dist.sample, size, rng), partial(
        dist.to_scipy().rvs, size=size, random_state=rng
    )


def race_jobs(race, problem, pairs, agree):
    ours, theirs = (lambda side=side: [job() for job in side] for side in zip(*pairs, strict=True))
    race(problem, ours, {"SciPy": theirs}, lambda a, b: all(map(agree, a, b)), 0.85)


@pytest.mark.parametrize("method", ["cdf", "ppf"])
@pytest.mark.parametrize("name", [*UNIVARIATE, "Every"])
def test_tails(race, name, method):
    names, size = (UNIVARIATE, 100) if name == "Every" else ([name], 200_000)
    pairs = [tail_jobs(each, method, size) for each in names]
    race_jobs(race, f"{name} {method}, {rows(size)}", pairs, close)


@pytest.mark.parametrize("name", [*DISTRIBUTIONS, "Every"])
def test_sample(race, name):
    names, size = (DISTRIBUTIONS, 100) if name == "Every" else ([name], 200_000)
    pairs = [sample_jobs(each, size) for each in names]
    race_jobs(race, f"{name} sample, {rows(size)}", pairs, lambda a, b: a.shape == b.shape)


def varied(value, size=100):
    return value * np.linspace(1, 2, size)


#: The distribution and its parameters, SciPy's distribution and its own, the method, and how many
#: values it gets.
NEW_DISTRIBUTIONS = {
    "Gamma cdf, 100 shapes": (lk.Gamma, [varied(2)], stats.gamma, None, "cdf", 100),
    "Gamma cdf, 3k tiny shapes": (lk.Gamma, [varied(3e-3, 3000)], stats.gamma, None, "cdf", 3000),
    "Gamma cdf, shape 1e5, 3k": (lk.Gamma, [1e5], stats.gamma, None, "cdf", 3000),
    "Beta ppf, 100 shapes": (lk.Beta, [varied(2), 5], stats.beta, None, "ppf", 100),
    "StudentT ppf, 100k dfs": (lk.StudentT, [varied(5, 10**5)], stats.t, None, "ppf", 10**5),
    "Poisson ppf, 100 rates": (lk.Poisson, [varied(7)], stats.poisson, None, "ppf", 100),
    "Binomial ppf, 1M trials, 3": (lk.Binomial, [10**6, 0.2], stats.binom, None, "ppf", 3),
    "NegativeBinomial ppf, mean 1e4, 3": (
        *(lk.NegativeBinomial, [1e4 - 1, 1], stats.nbinom, [1, 1e-4], "ppf", 3),
    ),
    "BetaBinomial cdf, 30 trials, 3": (
        lk.BetaBinomial,
        [30, 2, 3],
        stats.betabinom,
        None,
        "cdf",
        3,
    ),
}


@pytest.mark.parametrize("problem", NEW_DISTRIBUTIONS)
def test_tails_of_a_new_distribution(race, problem):
    family, own, peer, theirs, method, size = NEW_DISTRIBUTIONS[problem]
    x = np.random.default_rng(1).random(size)
    x = x if method == "ppf" else family(*own).ppf(x)
    peers = {"SciPy": lambda: getattr(peer, method)(x, *(theirs or own))}
    race(
        f"{problem}, with the constructor",
        lambda: getattr(family(*own), method)(x),
        peers,
        close,
        0.85,
    )


@pytest.mark.parametrize("size", [100_000, 3_000_000])
def test_monotone_curve(race, size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    hits = (x > rng.logistic(size=size)).astype(float)

    def sorted_and_pooled():
        order = np.argsort(x)
        return x[order], optimize.isotonic_regression(hits[order]).x

    race(
        f"Monotone binomial curve, {rows(size)}",
        lambda: lk.monotone_binomial(x, hits),
        {"a sort and SciPy's isotonic_regression": sorted_and_pooled},
        lambda curve, theirs: close(curve.prob, theirs[1]),
        1,
    )


def test_own_likelihood_with_errors(race):
    from statsmodels.base.model import GenericLikelihoodModel
    from statsmodels.tools.numdiff import approx_hess

    x = sample("Gamma", 1000)

    def terms(p):
        return stats.gamma.logpdf(x, p[0], scale=p[1])

    def minimised(tol):
        bounds = [(1e-6, None)] * 2
        coef = optimize.minimize(lambda p: -terms(p).mean(), [1, 1], bounds=bounds, tol=tol).x
        return coef, np.sqrt(np.diag(linalg.inv(-approx_hess(coef, lambda p: terms(p).sum()))))

    class Model(GenericLikelihoodModel):
        def loglikeobs(self, params):
            return terms(params)

    def modelled(method, **options):
        fit = Model(x, extra_params_names=["shape", "scale"]).fit([1, 1], method, disp=0, **options)
        return fit.params, fit.bse

    race(
        "mle of a gamma likelihood with standard errors, 1k",
        lambda: lk.mle(lambda p: terms([p["shape"], p["scale"]]), {"shape": 1, "scale": 1}),
        {
            "SciPy's minimize and a numerical Hessian": [
                partial(minimised, tol) for tol in (None, 1e-11, 1e-13)
            ],
            "statsmodels": [partial(modelled, "bfgs", gtol=tol) for tol in (1e-5, 1e-7)],
        },
        lambda fit, theirs: np.allclose([fit.coef, fit.se], theirs, rtol=1e-5),
    )


def test_own_likelihood_of_fifty_parameters(race):
    from statsmodels.tools.numdiff import approx_hess

    rng = np.random.default_rng(0)
    design = rng.normal(size=(2000, 50))
    y = rng.poisson(np.exp(design @ rng.normal(0, 0.1, 50)))

    def loglik(beta):
        eta = design @ beta
        return y @ eta - np.exp(eta).sum()

    def minimised():
        coef = optimize.minimize(lambda beta: -loglik(beta) / len(y), np.zeros(50), tol=1e-7).x
        return coef, np.sqrt(np.diag(linalg.inv(-approx_hess(coef, loglik))))

    race(
        "mle of 50 parameters with standard errors, 2k",
        lambda: lk.mle(lambda p: loglik(p["beta"]), {"beta": np.zeros(50)}),
        {"SciPy's minimize and a numerical Hessian": minimised},
        lambda fit, theirs: np.allclose([fit.coef, fit.se], theirs, rtol=1e-3, atol=1e-6),
        1,
    )
