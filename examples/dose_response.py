"""The dose of an insecticide that kills half of the tobacco budworm moths, by sex.

The data are from Venables and Ripley (2002), Modern Applied Statistics with S, 4th edition. Each
row is a batch of 20 moths, and doses are in micrograms.
"""

import pandas as pd

import likely as lk

moths = pd.DataFrame(
    {
        "sex": ["M"] * 6 + ["F"] * 6,
        "dose": [1, 2, 4, 8, 16, 32] * 2,
        "dead": [1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16],
        "total": 20,
    }
)

parallel = lk.glm("dead ~ sex + log2(dose)", moths, family="binomial", trials="total")
crossed = lk.glm("dead ~ sex * log2(dose)", moths, family="binomial", trials="total")
print("Do the sexes need different slopes?", lk.compare(parallel, crossed), sep="\n", end="\n\n")
print(parallel, end="\n\n")

limits = parallel.confint(method="profile")
print("Profile intervals", pd.DataFrame(limits, parallel.names, ["lower", "upper"]), sep="\n")

print()
for sex in "FM":
    for p in (0.5, 0.9):
        dose = parallel.dose("dose", p, at={"sex": sex})
        print(f"{sex}: ED{100 * p:.0f} {dose.value:5.2f} ({dose.lower:.2f} to {dose.upper:.2f})")
