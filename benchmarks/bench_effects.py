"""Average predictions, comparisons and slopes with their errors: against the fit, and against R."""

import shutil
import string
import subprocess

import numpy as np
import pandas as pd
import pytest

import likely as lk
from conftest import best_time, extra_megabytes
from glm_problems import design, response

AVERAGES = {
    "Average predictions": lambda fit: fit.avg_predictions(at={"arm": ["a", "b"]}),
    "Average comparison": lambda fit: fit.avg_comparisons("arm"),
    "Average slope": lambda fit: fit.avg_slopes("x0"),
}


def trial(rows, columns, arms=2):
    x = design(rows, columns)
    data = pd.DataFrame(x).add_prefix("x").assign(y=response(x, "binomial", "logit"))
    codes = np.random.default_rng(1).integers(0, arms, rows)
    return data.assign(arm=pd.Categorical.from_codes(codes, list(string.ascii_lowercase[:arms])))


@pytest.mark.parametrize("job", AVERAGES)
@pytest.mark.parametrize("arms", [2, 20])
@pytest.mark.parametrize("model", ["logistic", "linear"])
def test_against_the_fit(race, job, arms, model):
    data, family = (
        trial(1_000_000, 30 - arms, arms),
        "gaussian" if model == "linear" else "binomial",
    )
    fit = lk.glm("y ~ .", data, family)
    peers = {"our own fit": best_time(lambda: lk.glm("y ~ .", data, family))}
    size = "1M x 30" if arms == 2 else f"1M x 30, {arms} levels"
    race(f"{job}, {model} {size}", lambda: AVERAGES[job](fit), peers, None, 1)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with marginaleffects")
def test_against_marginaleffects(race, tmp_path):
    data = trial(60_000, 28)
    data.to_csv(tmp_path / "rows.csv", index=False)
    script = f"""
library(marginaleffects)
rows <- read.csv("{tmp_path / "rows.csv"}", stringsAsFactors=TRUE)
fit <- glm(y ~ ., binomial, rows)
# The first call loads packages.
invisible(avg_slopes(fit, variables="x0", newdata=rows[1:20, ]))
seconds <- system.time(answer <- avg_slopes(fit, variables="x0"))[["elapsed"]]
cat(format(c(seconds, answer$estimate, answer$std.error), digits=12))
"""
    seconds, *answer = map(float, subprocess.check_output(["Rscript", "-e", script]).split())
    fit = lk.glm("y ~ .", data, "binomial")
    slope = fit.avg_slopes("x0")
    # By default, marginaleffects takes forward differences of differences.
    assert np.allclose([*slope.value, *slope.se], answer, rtol=1e-3, atol=0)
    peers = {"marginaleffects": seconds}
    race("Average slope, logistic 60k x 30", lambda: fit.avg_slopes("x0"), peers, None, 300)


def test_memory(record):
    def extra(rows):
        setup = f"""
rng = np.random.default_rng(0)
data = {{f"x{{j}}": rng.standard_normal({rows}) for j in range(29)}}
fit = lk.glm(data, data["x0"] > rng.logistic(size={rows}), "binomial")
fit.contrast({{"x0": 1}})
"""
        job = "fit.avg_predictions(); fit.avg_comparisons('x0'); fit.avg_slopes('x0')"
        return extra_megabytes(setup, job)

    small, large = extra(1_000_000), extra(4_000_000)
    record(f"The three averages add {small:.0f} MB on 1M rows x 30, and {large:.0f} MB on 4M.")
    assert large < small + 10
