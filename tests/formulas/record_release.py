"""Writes release_0.2.0.json: fits whose formulas now mean something else, with their predictions.

Run it in this folder with release 0.2.0 installed.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import likely as lk

TERMS = [
    "I(i * j %% 3) + scale(i * j %/% 4) + I(i + 1 %in% c(2, 3)) + I(~flag * i)",
    "I(x > 3 & z > 0) + I(x > 3 | z > 0 | flag) + I(z %in% c(1, 2) | flag)",
    "as.numeric(falling) + I(falling > 5) + poly(numeric(falling) * x, 2) + I(g == c('a', 'b'))",
    "I(single == 0.1):x + I(single > 0.1) + I(when == '2024-01-10 09:00') + log(pi) + I(T^2)",
    "C(k, contr.treatment(10)) + relevel(j, ref=6) + factor(g, 'b') + C(i, base=6)",
    "C(g, ref='b') + x + g:x + ns(tied, 3) + ifelse(flag, x > 2, z > 0)",
]


def rows():
    table = pd.read_csv(Path(__file__).parents[1] / "reference/data/formula_corpus.csv")[:80]
    hours = pd.date_range("2024-01-10 08:00", periods=7, freq="h", tz="Europe/Berlin")
    return table.assign(
        falling=pd.Categorical(table["k"], [20, 10, 5], ordered=True),
        single=(table["i"] / 10).astype("float32"),
        when=hours[table["j"]],
        pi=table["x"],
        T=table["z"],
    )


def new_rows():
    table = rows()[:24]
    return table.assign(z=table["z"].mask(table.index % 3 == 0))


if __name__ == "__main__":
    cases = []
    for terms in TERMS:
        fit = lk.lm(f"y ~ {terms}", rows())
        with tempfile.TemporaryDirectory() as folder:
            fit.save(path := Path(folder) / "fit.json")
            predictions = [None if np.isnan(x) else x for x in fit.predict(new_rows())]
            case = {"id": terms, "names": fit.names, "predictions": predictions}
            cases.append(json.dumps(case | {"file": json.loads(path.read_text())}))
    Path("release_0.2.0.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")
