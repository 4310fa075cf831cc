"""Simulated claims, capped by a policy limit: choose a family and estimate a rare loss."""

import numpy as np

import likely as lk

LIMIT = 20_000
losses = lk.LogNormal(loc=8, scale=1.2).sample(5000, rng=1)
paid, at_limit = np.minimum(losses, LIMIT), losses > LIMIT

# A claim paid at the limit says only that the loss was larger.
ranking = lk.fit_distributions(paid, [lk.Gamma, lk.Weibull, lk.LogNormal], censored=at_limit)
fit = ranking.best
print(ranking, fit, sep="\n\n", end="\n\n")
print("Profile limits:", fit.confint(method="profile").round(3).tolist(), end="\n\n")

# The one-in-200 loss lies beyond anything that was paid.
print(fit.estimate(lambda p: fit.at(p).ppf(0.995)))
print(f"Among the uncapped losses it is {np.quantile(losses, 0.995):.0f}.", end="\n\n")

# With a deductible as well, small losses are never reported. That needs a likelihood of our own.
DEDUCTIBLE = 1000
reported = paid > DEDUCTIBLE


def loglik(p):
    dist = lk.LogNormal(p["loc"], p["scale"])
    terms = np.where(at_limit, dist.logsf(LIMIT), dist.logpdf(paid))
    return terms[reported] - dist.logsf(DEDUCTIBLE)


print(lk.mle(loglik, start={"loc": 7, "scale": 1}))
