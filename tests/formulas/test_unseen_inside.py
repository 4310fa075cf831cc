"""With unseen="zero", a term that is made from an unseen level adds nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk


@pytest.mark.parametrize(
    "term",
    [
        "interaction(g, h)",
        "factor(g, labels=c('p', 'q', 'r'))",
        "addNA(g):x",
        "as.numeric(factor(g))",
        "poly(as.numeric(interaction(g, h)), 2)",
        "I(g < 'b')",
    ],
)
def test_the_other_terms_alone_remain(term):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "y"])
    data["g"] = pd.Categorical(list("abc") * 20, list("cab"), ordered=True)
    data["h"] = list("uv") * 30
    fit = lk.lm(f"y ~ x + {term}", data)
    new = pd.DataFrame({"g": ["A", "b", "A"], "h": "u", "x": [2, 2, np.nan]})
    wanted = [fit.coef[0] + 2 * fit.coef[1], fit.predict(new[1:2])[0], np.nan]
    assert_allclose(fit.predict(new, unseen="zero"), wanted)
    assert_allclose(fit.predict(new, unseen="nan"), [np.nan, *wanted[1:]])
    limits = fit.predict_interval(new, unseen="nan")
    assert_allclose(limits["upper"], [np.nan, fit.predict_interval(new[1:2])["upper"][1], np.nan])
    if "h" in term:
        assert np.isnan(fit.predict({"g": "A", "h": None, "x": 1}, unseen="zero"))
