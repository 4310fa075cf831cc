"""Seeded random additive models, fitted here and by mgcv: `python campaign.py COUNT`. Needs R.

It prints how far the fits lie apart, how often 95% bands hold the truth, and how often the test of
a smooth that is truly zero rejects at 5%.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import likely as lk

SCRIPT = """
suppressMessages(library(mgcv))
for (file in Sys.glob("*.csv")) {
  rows <- read.csv(file)
  family <- switch(rows$family[1], gamma = Gamma("log"), get(rows$family[1])())
  control <- gam.control(scale.est = "pearson", newton = list(conv.tol = 1e-8))
  fit <- gam(as.formula(rows$formula[1]), family, rows, method = "REML", control = control)
  link <- lapply(predict(fit, se.fit = TRUE), as.vector)
  write.csv(data.frame(link, p = tail(summary(fit)$s.pv, 1)), paste0(file, ".out"))
}
"""


def draw(seed):
    rng = np.random.default_rng(seed)
    n, family = rng.choice([150, 400]), ["gaussian", "poisson", "binomial", "gamma"][seed % 4]
    x, z, idle = rng.random(n), rng.beta(2, 3, n), rng.normal(size=n)
    eta = rng.uniform(0.3, 1.3) * np.sin(rng.uniform(2, 9) * x) + rng.normal() * z**2
    y = {
        "gaussian": rng.normal(eta, rng.uniform(0.2, 1)),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": (rng.logistic(size=n) < eta) * 1,
        "gamma": rng.gamma(3, np.exp(eta) / 3),
    }[family]
    first, second, last = *rng.choice(["cr", "ps"], 2), rng.choice(["cr", "ps", "cc"])
    terms = f"s(x, bs='{first}', k={rng.integers(8, 15)}) + s(z, bs='{second}')"
    terms = "te(x, z, k=c(6, 4))" if rng.random() < 0.2 else terms
    columns = {"x": x, "z": z, "idle": idle, "eta": eta, "y": y, "family": family}
    return pd.DataFrame(columns | {"formula": f"y ~ {terms} + s(idle, bs='{last}')"})


def judge(rows, theirs):
    family = rows["family"][0]
    fit = lk.glm(rows["formula"][0], rows, family, "log" if family == "gamma" else None)
    ours = fit.predict_interval(scale="link")
    return {
        "apart": (abs(ours["fit"] - theirs["fit"]) / theirs["se.fit"]).max(),
        "covers": np.mean(abs(ours["fit"] - rows["eta"]) < 1.96 * ours["se"]),
        "mgcv covers": np.mean(abs(theirs["fit"] - rows["eta"]) < 1.96 * theirs["se.fit"]),
        "rejects": float(fit.smooths()["p_value"].iloc[-1] < 0.05),
        "mgcv rejects": float(theirs["p"][0] < 0.05),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cases = {Path(folder, f"{seed}.csv"): draw(seed) for seed in range(int(sys.argv[1]))}
        for path, rows in cases.items():
            rows.to_csv(path, index=False)
        subprocess.run(["Rscript", "-e", SCRIPT], cwd=folder, check=True)
        found = pd.DataFrame(judge(x, pd.read_csv(f"{path}.out")) for path, x in cases.items())
    print(found.drop(columns="apart").mean().round(3))
    print("Further apart than 0.01 errors:", found["apart"][found["apart"] > 0.01].to_dict())
