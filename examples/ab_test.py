"""An A/B test on simulated visitors: assign them, check the balance and test two outcomes."""

import numpy as np
import pandas as pd

import likely as lk

rng = np.random.default_rng(1)
n = 12_000
visitors = pd.DataFrame(
    {
        "device": rng.choice(["desktop", "phone", "tablet"], n, p=[0.35, 0.55, 0.1]),
        "past_orders": rng.poisson(1.5, n),
    }
)

# One visitor in three sees the new page, on every kind of device and at every time of day.
design = lk.randomize(n, {"old": 2, "new": 1}, strata=visitors["device"], block_size=6, rng=rng)
print(design, design.balance(visitors).round(3), sep="\n\n", end="\n\n")

# The new page truly raises the chance of an order by a quarter.
chance = np.where(visitors["device"] == "desktop", 0.12, 0.07) * np.where(design == "new", 1.25, 1)
ordered = rng.random(n) < chance
revenue = (ordered * rng.lognormal(3.5, 0.8, n)).round(2)

# The odds of an order under the new page, against those under the old.
table = pd.crosstab(design == "new", ordered)
print(lk.fisher_exact(table), end="\n\n")

# Revenue is mostly zeros with a long tail. Redrawing the design assumes nothing about its shape.
print(design.test(revenue, rng=rng))
