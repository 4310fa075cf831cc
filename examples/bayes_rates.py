"""Infections on a simulated ward: learn the rate month by month, and ask whether it changed."""

import numpy as np

import likely as lk

rng = np.random.default_rng(2)
exposure = rng.uniform(0.8, 1.3, 24)  # thousands of patient-days in each month
infections = rng.poisson(exposure * np.repeat([5.0, 2.5], 12))  # the rate halves after a year

# Similar wards see about 4 infections in a thousand days, give or take 2.
start = lk.conjugate(lk.Poisson, prior=lk.Gamma.from_rate(shape=4, rate=1))

before = start
for month in range(12):
    before = before.update(infections[month], exposure=exposure[month])
    lower, upper = before.credible_interval()
    print(f"month {month + 1:2}: rate {before.posterior.mean():.2f} ({lower:.2f} to {upper:.2f})")

after = start.update(infections[12:], exposure=exposure[12:])
unchanged = before.update(infections[12:], exposure=exposure[12:])
print(f"\n{after}\n")

factor = np.exp(before.log_evidence + after.log_evidence - unchanged.log_evidence)
print(f"The Bayes factor for two rates against one is {factor:.1f}.")

ratio = after.posterior.sample(100_000, rng=rng) / before.posterior.sample(100_000, rng=rng)
print(
    "The ratio of the rates is between {:.2f} and {:.2f}.".format(
        *np.quantile(ratio, [0.025, 0.975])
    )
)
print(f"Next month, more than {after.predictive(exposure=1.1).ppf(0.99):.0f} would be an alarm.")
