"""Choosing a model for simulated yields: rank polynomials, see why they err, then use the best."""

import numpy as np
import pandas as pd

import likely as lk


def true_yield(plots):
    return 6 + 2 * np.sin(plots["nitrogen"] / 35)


rng = np.random.default_rng(4)
plots = pd.DataFrame({"nitrogen": rng.uniform(0, 200, 70)})
plots["tonnes"] = true_yield(plots) + rng.normal(0, 0.5, len(plots))

# The training loss falls with every degree. The loss on rows that the fit has not seen does not.
formulas = {degree: f"tonnes ~ poly(nitrogen, {degree})" for degree in (1, 2, 3, 6, 9, 12)}
chosen = lk.select(formulas, plots, rng=rng)
print(chosen, chosen[12], sep="\n\n", end="\n\n")

# A simulation knows the truth, and so can say why: bias at low degrees, variance at high ones.
for degree in (1, chosen.best, 12):
    parts = lk.bias_variance(formulas[degree], plots, truth=true_yield, noise=0.5, rng=rng)
    print(
        f"degree {degree:2}: squared bias {parts.squared_bias:.3f}, variance {parts.variance:.3f}"
    )

# The test loss levels off, so more plots would no longer help much.
print("", lk.learning_curve(formulas[chosen.best], plots, rng=rng), sep="\n", end="\n\n")
print(chosen.model.predict_interval(pd.DataFrame({"nitrogen": [20, 60, 100]})).round(2))
