"""Fits simulated policies from Parquet files, then on a Dask cluster, and saves the result.

Needs the `parquet` and `dask` extras.
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import likely as lk

MODEL = {"family": "poisson", "exposure": "years"}
FORMULA = "claims ~ bs(age, df=4) + region"


def simulate(rng, n):
    age, years = rng.uniform(18, 80, n), rng.uniform(0.1, 1, n)
    region = rng.choice(["coast", "hills", "town"], n)
    rate = np.exp(-2 + ((age - 50) / 30) ** 2 + 0.3 * (region == "town"))
    claims = rng.poisson(rate * years)
    return pd.DataFrame({"age": age, "region": region, "years": years, "claims": claims})


def main(folder):
    rng, policies = np.random.default_rng(0), folder / "policies"
    policies.mkdir()
    for month in range(4):
        simulate(rng, 100_000).to_parquet(policies / f"{month}.parquet")

    # Only a batch of rows is in memory at a time.
    fit = lk.glm(FORMULA, policies, **MODEL)
    print(fit.robust("hc1"), end="\n\n")

    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster):
        spread = lk.glm(FORMULA, dd.read_parquet(policies), **MODEL)
    print("The cluster agrees:", np.allclose(spread.coef, fit.coef, rtol=1e-9), end="\n\n")

    fit.save(folder / "fit.json")
    drivers = {"age": [20, 50], "region": ["town", "coast"], "years": [1, 1]}
    print(lk.load(folder / "fit.json").predict_interval(drivers))


# The cluster's workers import this file, so the work must stay behind this guard.
if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
