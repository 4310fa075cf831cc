"""Claim rates of car insurance policyholders, by district, engine size and driver's age.

The data are from Baxter, Coutts and Ross (1980), Proceedings of the 21st International Congress of
Actuaries, 11-29, as distributed in R's MASS package. The levels are relabelled.
"""

from pathlib import Path

import pandas as pd

import likely as lk

cars = pd.read_csv(Path(__file__).parent / "data" / "insurance.csv")
fit = lk.glm("claims ~ district + engine + age", cars, family="poisson", exposure="holders")
print(fit.summary())
