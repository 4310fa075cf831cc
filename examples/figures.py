"""Figures of simulated data. It writes four PNG files to the folder given, or the current one."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import likely as lk

folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else "."), np.random.default_rng(0)


def save(figure, name):
    figure.savefig(folder / name, dpi=75)
    print("Wrote", folder / name)


# A million counts, of which one was mistyped. The panels still show it, and give its row.
n = 1_000_000
days = pd.DataFrame({"heat": rng.normal(size=n), "rain": rng.exponential(size=n)})
days["calls"] = rng.poisson(np.exp(3 + 0.3 * days["heat"] - 0.1 * days["rain"]))
days.loc[4321, "calls"] = 130
save(lk.glm("calls ~ heat + rain", days, "poisson").plot()[0, 0].figure, "diagnostics.png")

# Rare claims that are commoner in the young and the old, which a straight line misses.
figure, axes = plt.subplots(2, 3, figsize=(12, 6.4), layout="constrained")
own, n = np.random.default_rng(1), 40_000
cars = pd.DataFrame({"age": own.integers(18, 85, n), "fuel": own.choice(["diesel", "petrol"], n)})
risk = ((cars["age"] - 55) / 30) ** 2 + 0.3 * (cars["fuel"] == "diesel")
cars["claims"] = own.poisson(np.exp(risk - 3))
straight = lk.glm("claims ~ age + fuel", cars, "poisson")
curved = lk.glm("claims ~ ns(age, df=4) * fuel", cars, "poisson")
banded = lk.glm("claims ~ cut(age, [17, 25, 35, 50, 70, 90]) + fuel", cars, "poisson")
straight.plot("binned_residuals", "age", ax=axes[0, 0])
straight.plot("calibration", by="age", ax=axes[0, 1])
curved.plot("effect", "age", by="fuel", ax=axes[0, 2])
curved.plot("effect", "age", ax=axes[1, 0], color="purple", label="spline")
banded.plot("effect", "age", ax=axes[1, 0], color="teal", label="bands", title="Two fits")
banded.marginal_means("age", by="fuel").plot(ax=axes[1, 1])
curved.avg_comparisons("fuel", "ratio", at={"age": [20, 40, 60, 80]}).plot(ax=axes[1, 2])
save(figure, "effects.png")

figure, axes = plt.subplots(2, 3, figsize=(12, 6.4), layout="constrained")
assay = pd.DataFrame({"dose": [1, 2, 4, 8, 16, 32], "dead": [1, 3, 7, 14, 17, 20], "insects": 20})
fit = lk.glm("dead ~ log(dose)", assay, "binomial", trials="insects")
fit.plot("dose_response", ax=axes[0, 0])
fit.plot("profile", "log(dose)", ax=axes[0, 1])
lk.conjugate(lk.Poisson, lk.Gamma(2, 2)).update([3, 6, 4, 7]).plot(ax=axes[0, 2])
waits = rng.gamma(2, 3, 400)
lk.Gamma.fit(waits).plot(ax=axes[1, :2])
lk.permutation_test(waits[:40] + 2, waits[40:80], rng=rng).plot(ax=axes[1, 2])
save(figure, "inference.png")


def truth(rows):
    return np.sin(2 * rows["x"])


figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
curve = pd.DataFrame({"x": rng.uniform(-2, 2, 60)})
curve["y"] = truth(curve) + rng.normal(0, 0.4, 60)
degrees = {degree: f"y ~ poly(x, {degree})" for degree in range(1, 11)}
lk.select(degrees, curve, rng=rng).plot(ax=axes[0])
parts = {
    degree: lk.bias_variance(formula, curve, truth=truth, noise=0.4, repeats=50, rng=rng)
    for degree, formula in degrees.items()
}
lk.plots.bias_variance(parts, ax=axes[1])
X = rng.normal(size=(150, 25))
y = X[:, :4] @ [2, -1.5, 1, 0.5] + rng.normal(size=150)
lk.glm_path(X, y, weakest=0.003, folds=5, rng=rng).plot(ax=axes[2])
save(figure, "learning.png")
