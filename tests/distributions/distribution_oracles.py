"""Each distribution's textbook log-density in mpmath, with members to try it on."""

import itertools
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import likely as lk

mp.mp.dps = 40
log, lgamma, pi = mp.log, mp.loggamma, mp.pi


def binomial(x, n, p):
    return log(mp.binomial(n, x)) + x * log(p) + (n - x) * log(1 - p)


def negative_binomial(x, mu, theta):
    ways = lgamma(x + theta) - lgamma(theta) - lgamma(x + 1)
    return ways + theta * log(theta / (theta + mu)) + x * log(mu / (theta + mu))


def normal(x, loc, scale):
    return -(((x - loc) / scale) ** 2) / 2 - log(scale) - log(2 * pi) / 2


def logistic(x, loc, scale):
    z = (x - loc) / scale
    return -z - 2 * log(1 + mp.exp(-z)) - log(scale)


def student(x, df, loc, scale):
    peak = lgamma((df + 1) / 2) - lgamma(df / 2) - log(df * pi) / 2 - log(scale)
    return peak - (df + 1) / 2 * mp.log1p(((x - loc) / scale) ** 2 / df)


def gamma(x, shape, scale):
    return (shape - 1) * log(x) - x / scale - shape * log(scale) - lgamma(shape)


def weibull(x, shape, scale):
    return log(shape / scale) + (shape - 1) * log(x / scale) - (x / scale) ** shape


def reduced(z, shape):
    return mp.log1p(shape * z) / shape if shape else z


def extreme_value(x, shape, loc, scale):
    y = reduced((x - loc) / scale, shape)
    return -log(scale) - (1 + shape) * y - mp.exp(-y)


def beta_binomial(x, n, a, b):
    return log(mp.binomial(n, x) * mp.beta(x + a, n - x + b) / mp.beta(a, b))


def compound(mean, power, dispersion):
    """The Poisson mean, and the shape and scale of each gamma amount."""
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    return rate, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def log_sum(term, centre):
    """Of exp(term(j)) over j >= 1, outwards from near the largest."""
    centre, total = max(int(centre), 1), 0
    top = term(centre)
    for counts in (itertools.count(centre), range(centre - 1, 0, -1)):
        for j in counts:
            total += (share := mp.exp(term(j) - top))
            if share < 1e-30 * total:
                break
    return top + log(total)


def tweedie(x, mean, power, dispersion):
    rate, shape, scale = compound(mean, power, dispersion)
    if x == 0:
        return -rate
    centre = compound(x, power, dispersion)[0]
    return log_sum(
        lambda j: j * log(rate) - rate - lgamma(j + 1) + gamma(x, j * shape, scale), centre
    )


def dirichlet(x, *alpha):
    terms = ((a - 1) * log(share) - lgamma(a) for a, share in zip(alpha, x, strict=True))
    return lgamma(sum(alpha)) + sum(terms)


def multinomial(x, *p):
    terms = (k * log(q) - lgamma(k + 1) for k, q in zip(x, (*p, 1 - sum(p)), strict=True))
    return lgamma(sum(x) + 1) + sum(terms)


def bivariate_normal(x, loc0, loc1, var0, cov, var1):
    u, v, determinant = x[0] - loc0, x[1] - loc1, var0 * var1 - cov**2
    form = (var1 * u * u - 2 * cov * u * v + var0 * v * v) / determinant
    return -form / 2 - log(determinant) / 2 - log(2 * pi)


#: The arguments after x are the parameters that a fit estimates, after any that it must be given.
LOGPDF = {
    lk.Bernoulli: lambda x, p: binomial(x, 1, p),
    lk.Binomial: binomial,
    lk.Categorical: lambda x, *p: log((*p, 1 - sum(p))[int(x)]),
    lk.Multinomial: multinomial,
    lk.Poisson: lambda x, rate: x * log(rate) - rate - lgamma(x + 1),
    lk.NegativeBinomial: negative_binomial,
    lk.Normal: normal,
    lk.LogNormal: lambda x, loc, scale: normal(log(x), loc, scale) - log(x),
    lk.Logistic: logistic,
    lk.StudentT: student,
    lk.Cauchy: lambda x, loc, scale: student(x, mp.mpf(1), loc, scale),
    lk.Exponential: lambda x, scale: -x / scale - log(scale),
    lk.Gamma: gamma,
    lk.ChiSquared: lambda x, df, scale: gamma(x, df / 2, 2 * scale),
    lk.InverseGamma: lambda x, shape, scale: gamma(1 / x, shape, 1 / scale) - 2 * log(x),
    lk.Weibull: weibull,
    lk.Beta: lambda x, a, b: dirichlet((x, 1 - x), a, b),
    lk.Lomax: lambda x, shape, scale: log(shape / scale) - (shape + 1) * mp.log1p(x / scale),
    lk.Pareto: lambda x, shape, scale: log(shape / x) - shape * log(x / scale),
    lk.GeneralizedPareto: lambda x, shape, scale: (
        -log(scale) - (1 + shape) * reduced(x / scale, shape)
    ),
    lk.GeneralizedExtremeValue: extreme_value,
    lk.InverseGaussian: lambda x, mean, shape: (
        normal(x, mean, mean * mp.sqrt(x / shape)) + log(mean / x)
    ),
    lk.Tweedie: tweedie,
    lk.Uniform: lambda x, low, high: -log(high - low),
    lk.BetaBinomial: beta_binomial,
    lk.Dirichlet: dirichlet,
    lk.MultivariateNormal: bivariate_normal,
}


def _student_sf(x, df, loc, scale):
    z = (x - loc) / scale
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return tail if z > 0 else 1 - tail


def _upper_gamma(shape, z):
    return mp.gammainc(shape, z, mp.inf, regularized=True)


def _lower_gamma(shape, z):
    return mp.gammainc(shape, 0, z, regularized=True)


def _lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def _inverse_gaussian_sf(x, mean, shape):
    root = mp.sqrt(shape / x)
    return mp.ncdf(root * (1 - x / mean)) - mp.exp(2 * shape / mean) * mp.ncdf(
        -root * (1 + x / mean)
    )


def _tweedie_sf(x, mean, power, dispersion):
    rate, shape, scale = compound(mean, power, dispersion)

    def term(j):
        return j * log(rate) - rate - lgamma(j + 1) + log(_upper_gamma(j * shape, x / scale))

    return mp.exp(log_sum(term, compound(max(x, mean), power, dispersion)[0]))


SF = {
    lk.Lomax: lambda x, shape, scale: (1 + x / scale) ** -shape,
    lk.Pareto: lambda x, shape, scale: min(scale / x, 1) ** shape,
    lk.GeneralizedPareto: lambda x, shape, scale: mp.exp(-reduced(x / scale, shape)),
    lk.GeneralizedExtremeValue: lambda x, shape, loc, scale: (
        -mp.expm1(-mp.exp(-reduced((x - loc) / scale, shape)))
    ),
    lk.InverseGaussian: _inverse_gaussian_sf,
    lk.Tweedie: _tweedie_sf,
    lk.Uniform: lambda x, low, high: (high - x) / (high - low),
    lk.BetaBinomial: lambda x, n, a, b: sum(
        mp.exp(beta_binomial(k, n, a, b)) for k in range(int(x) + 1, int(n) + 1)
    ),
    lk.Binomial: lambda x, n, p: _lower_beta(x + 1, n - x, p),
    lk.Poisson: lambda x, rate: _lower_gamma(x + 1, rate),
    lk.NegativeBinomial: lambda x, mu, theta: _lower_beta(x + 1, theta, mu / (mu + theta)),
    lk.Normal: lambda x, loc, scale: mp.ncdf((loc - x) / scale),
    lk.LogNormal: lambda x, loc, scale: mp.ncdf((loc - log(x)) / scale),
    lk.Logistic: lambda x, loc, scale: 1 / (1 + mp.exp((x - loc) / scale)),
    lk.StudentT: _student_sf,
    lk.Cauchy: lambda x, loc, scale: mp.atan2(scale, x - loc) / pi,
    lk.Exponential: lambda x, scale: mp.exp(-x / scale),
    lk.Gamma: lambda x, shape, scale: _upper_gamma(shape, x / scale),
    lk.ChiSquared: lambda x, df, scale: _upper_gamma(df / 2, x / (2 * scale)),
    lk.InverseGamma: lambda x, shape, scale: _lower_gamma(shape, scale / x),
    lk.Weibull: lambda x, shape, scale: mp.exp(-((x / scale) ** shape)),
    lk.Beta: lambda x, a, b: _lower_beta(b, a, 1 - x),
}


def exact(values):
    return mp.mpf(float(values)) if np.ndim(values) == 0 else [exact(value) for value in values]


@dataclass
class Twin:
    """A distribution's log-likelihood as a function of its free parameters."""

    dist: lk.Distribution

    @property
    def given(self):
        return [exact(self.dist.n)] if given(self.dist) else []

    @property
    def free(self):
        dist = self.dist
        if isinstance(dist, lk.Categorical | lk.Multinomial):
            return exact(dist.p[:-1])
        if isinstance(dist, lk.MultivariateNormal):
            return exact([*dist.loc, *dist.cov[np.tril_indices(2)]])
        return exact(np.hstack(list(dist.params.values())))[len(self.given) :]

    def logpdf(self, x, *free):
        return LOGPDF[type(self.dist)](exact(x), *self.given, *(free or self.free))

    def sf(self, x, *free):
        return SF[type(self.dist)](exact(x), *self.given, *(free or self.free))

    def derivatives(self, function):
        """The gradient and minus the Hessian of `function(*free)`."""
        axes = np.eye(len(self.free), dtype=int)
        first = [mp.diff(function, self.free, tuple(a)) for a in axes]
        second = [[mp.diff(function, self.free, tuple(a + b)) for b in axes] for a in axes]
        return np.array(first, dtype=float), -np.array(second, dtype=float)


CONTINUOUS = [
    lk.Normal(-1.5, 2.5),
    lk.LogNormal(0.4, 0.7),
    lk.Logistic(2, 0.3),
    lk.StudentT(6.5, 1, 2),
    lk.StudentT(0.7, -3, 0.5),
    lk.StudentT(150, 0, 1),
    lk.Cauchy(3, 0.4),
    lk.Exponential(4),
    lk.Gamma(2.5, 3),
    lk.Gamma(0.4, 0.1),
    lk.Gamma(300, 2),
    lk.ChiSquared(5, 1.5),
    lk.InverseGamma(7, 2),
    lk.Weibull(1.7, 3),
    lk.Weibull(0.6, 0.2),
    lk.Beta(2, 5),
    lk.Beta(0.6, 0.9),
    lk.Beta(80, 30),
    lk.Lomax(3.5, 2),
    lk.GeneralizedPareto(0.2, 2),
    lk.GeneralizedPareto(0, 3),
    lk.GeneralizedPareto(-0.15, 1),
    lk.GeneralizedExtremeValue(0.2, 1, 2),
    lk.GeneralizedExtremeValue(0, -1, 0.5),
    lk.GeneralizedExtremeValue(-0.15, 10, 3),
    lk.InverseGaussian(2, 5),
    lk.InverseGaussian(3, 0.2),
]
DISCRETE = [
    lk.Bernoulli(0.3),
    lk.Binomial(12, 0.35),
    lk.Binomial(900, 0.6),
    lk.Poisson(3.2),
    lk.Poisson(420),
    lk.NegativeBinomial(4, 1.5),
    lk.NegativeBinomial(30, 0.4),
    lk.BetaBinomial(9, 2, 3.5),
    lk.Categorical([0.2, 0.5, 0.1, 0.2]),
]
VECTOR = [
    lk.Multinomial(7, [0.2, 0.5, 0.3]),
    lk.Dirichlet([2, 3.5, 1.5]),
    lk.MultivariateNormal([1, -2], [[2, 0.6], [0.6, 0.5]]),
]
#: With a mass at 0.
MIXED = [lk.Tweedie(2, 1.4, 1.5), lk.Tweedie(30, 1.7, 2)]
PARAMETRIC = CONTINUOUS + DISCRETE + VECTOR + MIXED
#: A parameter is an end of the support, so the score does not vanish.
OTHER_CONTINUOUS = [lk.Pareto(6, 2), lk.Uniform(-1, 3)]
OTHER_DISCRETE = [lk.Empirical([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])]
UNIVARIATE = CONTINUOUS + OTHER_CONTINUOUS + MIXED + DISCRETE + OTHER_DISCRETE


def every(dists):
    return pytest.mark.parametrize("dist", dists, ids=repr)


def given(dist):
    """The `fixed` that a fit of this distribution needs."""
    return {"n": dist.n} if isinstance(dist, lk.Binomial | lk.BetaBinomial) else None


def rule(dist):
    """Points and weights whose weighted sums are integrals, made without the density."""
    if isinstance(dist, lk.Multinomial):
        x = np.array([x for x in itertools.product(range(8), repeat=3) if sum(x) == dist.n])
        return x, np.ones(len(x))
    if dist.discrete:
        return np.arange(6000.0), np.ones(6000)
    if isinstance(dist, lk.MultivariateNormal):
        grid = np.arange(-14, 14, 0.2)
        return np.array(list(itertools.product(grid, grid))), np.full(len(grid) ** 2, 0.04)
    if isinstance(dist, lk.Dirichlet):
        u, v = special.expit(np.array(list(itertools.product(np.arange(-24, 24, 0.4), repeat=2)))).T
        x = np.column_stack([u, (1 - u) * v, (1 - u) * (1 - v)])
        return x, 0.16 * u * (1 - u) ** 2 * v * (1 - v)
    t = np.arange(-90, 90, 0.02)
    low, high = dist.support()
    if np.isfinite([low, high]).all():
        share = special.expit(t[t < 36])
        return low + (high - low) * share, 0.02 * (high - low) * share * special.expit(-t[t < 36])
    if isinstance(dist, lk.Tweedie):
        return np.append(np.exp(t), 0), np.append(0.02 * np.exp(t), 1)
    if np.isfinite([low, high]).any():
        return low + np.exp(t) if low > -np.inf else high - np.exp(t), 0.02 * np.exp(t)
    return dist.loc + np.sinh(t), 0.02 * np.cosh(t)


def atoms(dist):
    x, weights = rule(dist)
    masses = weights * dist.pdf(x)
    return x[masses > 1e-40], masses[masses > 1e-40]
