"""Generates formulas and their data from a seed, and records what R and patsy make of them.

Run it in this folder, with Rscript on the path. It writes data/formula_corpus.csv, formulas_r.json
and formulas_patsy.json. Each answer is the least-squares fit on the peer's own design matrix.
"""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import patsy

# Each <name> is replaced by one of its choices. Expressions get no brackets, so precedence counts.
COMMON = {
    "x": ["x", "z"],
    "g": ["g", "h", "k"],
    "cmp": ["<", "<=", ">", ">=", "==", "!="],
    "d": ["2", "3", "4"],
}
R = COMMON | {
    "i": ["i", "j", "<d>", "i", "j", "-i", "i^2", "flag", "(i <op> j)"],
    "op": ["+", "-", "*", "%% 5 +", "%/% 2 *", "* 3 %%  4 -", "* 5 %/% 2 +", "/ 2 +"],
    "sum": ["<i> <op> i", "j <op> <i>", "<i> <op> j <op> <i>", "-2^-j * i", "i * !flag"],
    "simple": [
        *("i <cmp> j", "<sum> <cmp> <d>", "flag", "g == 'b'", "h != 'u'", "g %in% c('a', 'c')"),
        *("i + 1 %in% 1:3 > 3", "j %in% 2:4", "o <cmp> 'mid'", "'mid' <cmp> o", "g <cmp> 'b'"),
    ],
    "test": [
        *("<simple>", "!<simple>", "<simple> & <simple>", "<simple> | <simple>"),
        *("!<simple> & <simple> | <simple>", "xor(<simple>, <simple>)"),
    ],
    "plain": [
        *("<x>", "I(<sum>)", "log(x, <d>)", "sqrt(x)", "pmin(x, i, 3)", "round(x * 1.05, 1)"),
        *("ifelse(<test>, <x>, <sum>)", "as.numeric(<test>)", "as.integer(z * 3)", "qlogis(x/10)"),
        *("pmax(i, j, na.rm = TRUE)", "sin(2 * pi * x / 5)", "as.numeric(o)", "as.numeric(h)"),
        *("ifelse(is.na(i), 0, i)", "ifelse(<test>, z, NA)", "pnorm(z)", "lgamma(x)", "trunc(z)"),
        *("cut(x, c(0, 2, 4, 9), labels = FALSE)", "as.numeric(as.character(factor(k)))"),
    ],
    "learnt": [
        *("scale(<x>)", "scale(x, FALSE)", "scale(x, center = 2)", "scale(z, scale = FALSE)"),
        *("poly(<x>, 2)", "splines::ns(<x>, df = <d>)", "bs(x, df = 5)", "ns(tied, <d>)"),
        *("bs(tied, df = 4, degree = 1)", "ns(x, knots = quantile(x, c(0.3, 0.6)))", "rank(i)"),
        *("I((x - mean(x)) / sd(x))", "I(z / IQR(z) - median(x))", "I(x / max(x) + var(z))"),
        *("as.numeric(factor(k))", "as.numeric(relevel(h, 3))", "I(x / sum(x))"),
        *("ns(z, df = 3, Boundary.knots = c(-1, 1))", "poly(x, z, degree = 2)"),
    ],
    "contrast": ["contr.sum", "sum", "helmert", "contr.poly", "contr.SAS", "base = 2"],
    "factor": [
        *("g", "h", "factor(k)", "flag", "I(<test>)", "(<simple> & j > 1)", "relevel(h, <ref>)"),
        *("C(h, <contrast>)", "C(factor(g), <contrast>)", "C(h, contr.treatment(3, base = 3))"),
        *("factor(k, levels = c(20, 5, 10))", "factor(k, labels = c('p', 'q', 'p'))", "ordered(k)"),
        *("cut(x, c(1, 3, 5, Inf))", "cut(i, c(1, 3, 6), right = FALSE, include.lowest = TRUE)"),
        *("ifelse(<test>, 'yes', 'no')", "as.character(k)", "factor(k, c(10, 5))", "droplevels(h)"),
        *("cut(j, seq(0, 6, by = 2))", "interaction(flag, h)", "C(factor(k), MASS::contr.sdif)"),
    ],
    "ref": ["2", "3", "'v'"],
    "banded": [
        *("cut(<x>, <d>)", "cut(x, quantile(x), include.lowest = TRUE)", "I(x > median(x))"),
        "cut(i, 2, ordered_result = TRUE)",
    ],
    "shape": [
        *("A", "A + B", "A * B", "A + B + C", "A * B + C", "A / B", "A:B + C", "A + B - 1"),
        *("(A + B + C)^2 - A:C", "A * B - 1", "C + A %in% C", "0 + A:B"),
    ],
}
PATSY = COMMON | {
    "plain": [
        *("<x>", "np.power(x, 1.5)", "np.square(z)", "np.clip(x, 2, 4)", "standardize(<x>)"),
        *("center(x)", "I(x - x.mean())", "I(z / np.std(z))", "I(z / z.std())", "np.log(Q('x'))"),
        *("bs(x, df=5)", "bs(x, knots=(2, 4), degree=1)", "cr(x, df=<d>, constraints='center')"),
        *("bs(z, df=4, lower_bound=-9, upper_bound=9)", "cc(x, df=<d>, constraints='center')"),
        *("flag.astype(int)", "np.where(i <cmp> j, x, z)", "I(~flag * x)", "I(i * 3 % 4 // 2)"),
        *("np.round(x * 1.05, 1)", "np.maximum(i, j)", "I(x - np.percentile(x, 30))", "i.rank()"),
        *("np.sin(2 * np.pi * x / 12)", "standardize(x, ddof=1)", "k.astype(float)"),
    ],
    "contrast": [
        *("Sum", "Helmert", "Diff", "Poly", "Treatment", "Treatment(1)", "Treatment(-1)"),
        *("Sum(omit=0)", "Poly(scores=[1, 2, 5])", "Treatment(reference=2)"),
    ],
    "factor": [
        *("g", "h", "C(k)", "C(<g>, <contrast>)", "C(<g>, <contrast>)", "C(k, Treatment(10))"),
        *("g.isin(['a', 'b'])", "pd.cut(x, [0, 2, 4, 9])", "pd.qcut(z, <d>)", "pd.cut(x, <d>)"),
        *("I((i <cmp> j) & ~flag)", "I(o <cmp> 'mid')", "x.between(2, 4)", "k.astype(str)"),
        *("C(g, Sum, levels=['c', 'a', 'b'])", "pd.cut(i, [1, 3, 7], right=False)"),
    ],
    "alone": ["cr(x, df=4)", "cc(x, df=<d>)", "cc(x, knots=[3, 4], lower_bound=2)"],
    "shape": ["A", "A + B", "A * B", "A + B + C", "A * B + C", "A - 1"],
}


def make_data(rows=200):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "y": rng.normal(size=rows).round(3),
            "x": rng.uniform(0.5, 6, rows).round(2),
            "z": rng.normal(size=rows).round(3),
            "tied": np.clip(rng.normal(0.4, 2, rows), 0, 2).round(2),
            "i": rng.integers(1, 7, rows),
            "j": rng.integers(1, 7, rows),
            "k": rng.choice([5, 10, 20], rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "h": rng.choice(["u", "v", "w"], rows),
            "o": rng.choice(["low", "mid", "high"], rows),
            "flag": rng.integers(0, 2, rows),
        }
    )
    # Names the column that is missing in this row, in the cases that have missing values.
    return data.assign(lost=rng.choice([*"xzijgho", "flag", *["none"] * 12], rows))


def expand(text, grammar, rng):
    return re.sub(r"<([a-z]+)>", lambda m: expand(rng.choice(grammar[m[1]]), grammar, rng), text)


def formula(grammar, kinds, rng):
    """A factor appears once, since we carry the choice of its base across terms and R does not."""
    while True:
        parts = {name: expand(f"<{rng.choice(kinds)}>", grammar, rng) for name in "ABC"}
        recoded = r"(?:(?:C|factor|relevel|ordered|droplevels)\()*([ghk])\b(?! |\.)"
        factors = [m[1] for part in parts.values() if (m := re.match(recoded, part))]
        if len(set(factors)) == len(factors) and len(set(parts.values())) == 3:
            return "y ~ " + re.sub("[ABC]", lambda m: parts[m[0]], rng.choice(grammar["shape"]))  # noqa: B023


def patsy_answers(data, count, rng):
    data = data.astype(
        {
            "flag": bool,
            "h": pd.CategoricalDtype(["w", "u", "v"]),
            "o": pd.CategoricalDtype(["low", "mid", "high"], ordered=True),
        }
    )
    texts = [formula(PATSY, ["plain", "factor"], rng) for _ in range(count)]
    texts += [f"y ~ {expand(each, PATSY, rng)} - 1" for each in PATSY["alone"]]
    for text in dict.fromkeys(texts):
        y, X = patsy.dmatrices(text, data)
        if np.linalg.cond(X) < 1e6:
            coef = np.linalg.lstsq(X, y[:, 0])[0]
            # patsy has its own order of terms.
            yield json.dumps({"id": text, "coef": [float(f"{x:.11g}") for x in sorted(coef)]})


if __name__ == "__main__":
    count, seed = map(int, sys.argv[1:] or (300, 0))
    rng, data = random.Random(seed), make_data()
    data.to_csv("data/formula_corpus.csv", index=False)
    cases = ",\n".join(patsy_answers(data, 2 * count // 3, rng))
    Path("formulas_patsy.json").write_text(f"[\n{cases}\n]\n")
    # R learns from all rows and then drops some, so what is learnt is tried on complete data.
    lines = [f"0 {formula(R, ['learnt', 'banded', 'factor'], rng)}" for _ in range(count // 2)]
    lines += [f"1 {formula(R, ['plain', 'factor'], rng)}" for _ in range(count)]
    text = "\n".join(dict.fromkeys(lines)) + "\n"
    subprocess.run(["Rscript", "formula_corpus.R"], input=text, text=True, check=True)
