"""The table of functions: in the manual, on streams, with frequencies, saved, and in slopes."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import likely as lk
from likely.data.blocks import Banded, Coded
from likely.data.evaluation import differentiate, evaluate
from likely.data.expressions import parse_variable
from likely.data.frames import Frame
from likely.data.functions.table import ENTRIES, SECTIONS

pytestmark = pytest.mark.filterwarnings("ignore::likely.AliasWarning")


def printed():
    """The tables of docs/formulas.md."""
    lines = []
    for title, entries in SECTIONS.items():
        lines += [f"### {title}", "", "| Names | Arguments | Meaning |", "| --- | --- | --- |"]
        for names, arguments, meaning, _ in entries:
            spellings = ", ".join(f"`{name}`" for name in names.split()).replace("|", r"\|")
            lines.append(f"| {spellings} | {arguments and f'`{arguments}`'} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def test_the_manual_prints_the_whole_table():
    page = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
    assert page[page.index("### Arithmetic") : page.index("## Corner cases")] == printed() + "\n"


LEARNT = [
    "I((x - mean(x)) / sd(z) + median(z) * x^2) + I(z * var(x) / max(x) + x / sum(x))",
    "cut(x, 3) + pd.qcut(z, 4) + I(i > quantile(i, 0.3))",
    "cut(x, quantile(x), include.lowest=TRUE, labels=FALSE) + rank(i) + standardize(z)",
    "ns(tied, 3) + bs(z, knots=quantile(z, c(0.3, 0.6))) + cc(x, df=3, constraints='center')",
    "as.numeric(factor(g)) + as.integer(o) + I(o > 'low'):x",
    "factor(k, labels=c('p', 'q', 'p')) + interaction(g, relevel(h, 2)) + addNA(o)",
    "paste(g, k) + I(x / mad(x) + z / diff(range(z))) + I(x * (z - weighted.mean(z, x)))",
    "C(g, Sum) * C(h, contr.helmert) * x + ordered(k) + ifelse(i > 3, g, 'other')",
]


@pytest.mark.parametrize("terms", LEARNT)
def test_what_is_learnt_is_the_same_from_any_source_and_is_kept(terms, table, tmp_path):
    formula, table = f"y ~ {terms}", table.sort_values(["g", "k"], ignore_index=True)
    table["n"] = table["j"] - 1
    wanted = lk.lm(formula, table.loc[table.index.repeat(table["n"])])
    for data in (table, lambda: (table[k : k + 30] for k in range(0, 200, 30))):
        fit = lk.lm(formula, data, frequencies="n")
        assert fit.names == wanted.names
        assert_allclose(fit.coef, wanted.coef, rtol=1e-7, atol=1e-10)
    fit.save(tmp_path / "fit.json")
    row = int(np.argmax(table["n"] > 0))
    alone = table.iloc[row].to_dict()
    assert_allclose(lk.load(tmp_path / "fit.json").predict(alone), wanted.predict()[0])


SMOOTH = [
    *(
        f"{name}(x / 7 + {int(name == 'acosh')})"
        for name, entry in ENTRIES.items()
        if entry.arguments == "x" and entry.function.partials and name == entry.names.split()[0]
    ),
    *(f"I((x + 1) {symbol} sqrt(x / 3.1) - +x * -x)" for symbol in "+ - * / ^ %% %/%".split()),  # noqa: SIM905
    *("log(x, x + 1)", "round(x * 1.111)", "np.round(x * 1.111)", "pmin(x, x^2, 3.001)"),
    *("pmax(sqrt(z - 1), x, na.rm=TRUE)", "np.clip(x^2, x + 0.001, 9.001)", "cbind(x, z, x^2)"),
    *("ifelse(z > 0, x * sqrt(z), x^2)", "coalesce(x * log(z), x)", "x.astype(float)"),
    *("scale(x^2)", "standardize(x)", "poly(x, 3)", "poly(x, z * x, degree=2)"),
    *("poly(x, z, degree=3, raw=TRUE)", "bs(x, df=5)", "ns(x, 3, Boundary.knots=c(2, 4))"),
    *("atan2(x, z * x + 1)", "np.hypot(x, z * x)", "signif(x * 1.111, 2)", "factorial(x)"),
    *("sinpi(x)", "np.exp2(x)", "x.replace({99: 1})", "findInterval(x, 2.001)"),
    *("cr(x, df=4)", "cc(x, df=4, constraints='center')", "I(x - mean(x))"),
    *("cut(x, c(0, 2.001, 9), labels=FALSE)", "pd.cut(x, [0, 2.001, 9], labels=False)"),
]


@pytest.mark.parametrize("text", [each for each in SMOOTH if each != "rank(x / 7 + 0)"])
def test_each_derivative_is_the_limit_of_differences(text, table):
    table["x"] += 0.00123
    states = lk.lm(f"y ~ {text}", table)._model.encoder.states
    tree = parse_variable(text).tree

    def at(shift):
        value = evaluate(tree, Frame(table.assign(x=table["x"] + shift)), states)
        return getattr(value, "values", value)

    slope = differentiate(tree, Frame(table), states, "x")
    assert_allclose((at(1e-6) - at(-1e-6)) / 2e-6, 0 if slope is None else slope, 1e-6, 1e-7)


def test_every_numeric_function_has_a_derivative():
    for name, entry in ENTRIES.items():
        function = entry.function
        assert function.partials or not (
            function.numeric and function.apply and function.columns
        ), name


@pytest.mark.parametrize("name", [name for name in ENTRIES if re.match(r"[\w.]+$", name)])
def test_wrong_arguments_get_a_plain_refusal(name, table):
    messages = []
    for arguments in ("", "g, g", "x, 'a', [1]", "1, x"):
        try:
            lk.lm(f"y ~ I(z + {'x' * name.startswith('.')}{name}({arguments}))", table[:9])
        except lk.InputError as error:
            messages.append(str(error))
    assert not re.search(r"lambda|<locals>|\b_\w+\(|learn_", " ".join(messages))


def dense(blocks, rows, width):
    matrix, first = np.zeros((rows, width)), 0
    for block in blocks:
        if isinstance(block, Coded):
            shifts = np.array([factor.shifts[factor.codes] for factor in block.factors])
            own = np.flatnonzero((shifts >= 0).all(axis=0))
            values = 1 if block.multiplier is None else block.multiplier[own]
            matrix[own, np.array(block.positions)[shifts.sum(axis=0)[own]]] = values
            first += len(block.positions)
        else:
            columns = block.written_out() if isinstance(block, Banded) else block.reshape(rows, -1)
            matrix[:, first : (first := first + columns.shape[1])] = columns
    return matrix


def test_the_derivative_of_a_design_follows_the_product_rule(table):
    terms = "z + g * cr(x, df=3) + log(x):poly(x * z, 2):C(h, Sum) + x:(i > 3) + offset(sqrt(x))"
    fit = lk.lm(f"y ~ {terms}", table)
    blocks, columns, offset = fit._model.encoder.derivative_blocks(Frame(table), "x")
    slopes = dense(blocks, len(table), len(columns)) @ np.nan_to_num(fit.coef)[columns] + offset
    above, below = (fit.predict(table.assign(x=table["x"] + step)) for step in (1e-6, -1e-6))
    assert_allclose(slopes, (above - below) / 2e-6, rtol=1e-5, atol=1e-6)
