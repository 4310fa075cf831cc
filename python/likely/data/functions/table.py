"""Every operator and function of the formula language. docs/formulas.md prints this table."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from likely.data import bases, smooths
from likely.data.functions import categories, logic, numbers, text
from likely.data.functions.base import ANY_NUMBER, Function, listed, step, whole
from likely.data.functions.levels import Choice, Contrast, r_contrast, recoded, scores_of
from likely.data.functions.numbers import binary, special, spline, summary, unary


class Entry(NamedTuple):
    """`names` are its spellings, with spaces between. One that starts with a dot is a method."""

    names: str
    arguments: str
    meaning: str
    function: Function


def _general(apply: Callable[..., Any], partials: Any = None, **others: Any) -> Function:
    return Function(apply, partials, numeric=False, **others)


def _constant(apply: Callable[..., Any]) -> Function:
    return Function(apply, columns=0, named=())


def _short_for(expression: str, *named: str) -> Function:
    return Function(None, named=named, stands_for=expression)


def _by_levels(apply: Callable[..., Any], partials: Any = None, **others: Any) -> Function:
    learning = {"learn": categories.learn_levels, "scan": categories.scan_levels}
    return _general(apply, partials, **learning | others)


def _to_number(apply: Callable[..., Any], partials: Any) -> Function:
    return _by_levels(apply, partials, scan=categories.scan_categories)


def _labelling(apply: Callable[..., Any]) -> Function:
    learning = {"learn": categories.learn_labels, "learns_if": categories.labels_need_levels}
    return _by_levels(apply, missing="may", **learning)


def _banding(apply: Callable[..., Any], breaks: str, learn: Any, **others: Any) -> Function:
    named = ("x", breaks)
    return _general(apply, step, named=named, learn=learn, missing="may", compares=True, **others)


def _equal_bands(apply: Callable[..., Any], breaks: str) -> Function:
    learn = categories.learn_equal_bands
    return _banding(apply, breaks, learn, learns_if=categories.has_count_of_bands)


def _either(value: Any) -> Choice | None:
    return None if value is None else Choice(value, "either")


def _stepping(value: Callable[..., Any]) -> Function:
    return unary(value, lambda x: 0)


def _ordered(call: Any, /, x: Any, levels: Any = None, labels: Any = None) -> Any:
    return categories.factor(call, x, levels, labels, ordered=True)


def _poly_partials(*columns: Any, **state: Any) -> list[Any]:
    return [bases.poly(*columns, **state, along=j).values for j in range(len(columns))]


def _smooth(learn: Callable[..., Any]) -> Function:
    def partials(*columns: Any, **state: Any) -> list[Any]:
        return [smooths.smooth(*columns, **state).slope(j).values for j in range(len(columns))]

    return Function(smooths.smooth, partials, ANY_NUMBER, learn=learn, penalised=True)


_ndtri, _expit, _gamma = special("ndtri"), special("expit"), special("gamma")

# fmt: off
SECTIONS: dict[str, list[Entry]] = {
    "Arithmetic": [
        Entry("I", "x", "Takes what is inside as arithmetic, and not as terms",
              _general(lambda call, /, x: x, lambda call, x: (1,))),
        Entry("offset", "x", "Adds `x` to the linear predictor, with no coefficient",
              unary(lambda x: x, lambda x: 1)),
        Entry("+ np.add", "x, y", "Sum",
              Function(lambda x, y=None: x if y is None else x + y, lambda *_: (1, 1), 2)),
        Entry("- np.subtract", "x, y", "Difference, or the negative of one value",
              Function(lambda x, y=None: -x if y is None else x - y,
                       lambda x, y=None: (-1,) if y is None else (1, -1), 2)),
        Entry("* np.multiply", "x, y", "Product", binary(np.multiply, lambda x, y: (y, x))),
        Entry("/ np.divide", "x, y", "Quotient",
              binary(np.divide, lambda x, y: (1 / y, -x / y**2))),
        Entry("^ ** np.power pow .pow", "x, y", "Power",
              binary(operator.pow, numbers.power_partials)),
        Entry("%% % np.mod", "x, y", "Remainder, with the sign of `y`",
              binary(np.mod, lambda x, y: (1, -(x // y)))),
        Entry("%/% // np.floor_divide", "x, y", "Quotient, rounded down",
              binary(np.floor_divide, step)),
        Entry("log logb np.log", "x, base", "Logarithm, natural by default",
              Function(numbers.log, numbers.log_partials, 2, ("x", "base"))),
        Entry("log2 np.log2", "x", "Logarithm to base 2",
              unary(np.log2, lambda x: 1 / (x * math.log(2)))),
        Entry("log10 np.log10", "x", "Logarithm to base 10",
              unary(np.log10, lambda x: 1 / (x * math.log(10)))),
        Entry("log1p np.log1p", "x", "`log(1 + x)`", unary(np.log1p, lambda x: 1 / (1 + x))),
        Entry("exp np.exp", "x", "Exponential", unary(np.exp, np.exp)),
        Entry("np.exp2", "x", "`2^x`", _short_for("2^x", "x")),
        Entry("expm1 np.expm1", "x", "`exp(x) - 1`", unary(np.expm1, np.exp)),
        Entry("sqrt np.sqrt", "x", "Square root", unary(np.sqrt, lambda x: 0.5 / np.sqrt(x))),
        Entry("np.cbrt", "x", "Cube root", unary(np.cbrt, lambda x: np.cbrt(x) ** -2 / 3)),
        Entry("np.square", "x", "Square", unary(np.square, lambda x: 2 * x)),
        Entry("np.hypot", "x, y", "`sqrt(x^2 + y^2)`",
              binary(np.hypot, lambda x, y: (x / np.hypot(x, y), y / np.hypot(x, y)))),
        Entry("np.reciprocal", "x", "`1 / x`", unary(np.reciprocal, lambda x: -(x**-2))),
        Entry("abs np.abs np.absolute np.fabs .abs", "x", "Absolute value", unary(np.abs, np.sign)),
        Entry("sign np.sign", "x", "-1, 0 or 1", _stepping(np.sign)),
        Entry("floor np.floor", "x", "Rounds down", _stepping(np.floor)),
        Entry("ceiling ceil np.ceil", "x", "Rounds up", _stepping(np.ceil)),
        Entry("trunc np.trunc", "x", "Rounds towards 0", _stepping(np.trunc)),
        Entry("round", "x, digits=0", "Rounds as R does, with halves to even",
              Function(numbers.round_to_nearest, step)),
        Entry("np.round np.around np.rint .round", "x, decimals=0", "Rounds as NumPy does",
              Function(lambda x, decimals=0: np.round(x, whole(decimals, "decimals")), step)),
        Entry("signif", "x, digits=6", "Rounds to significant digits",
              Function(numbers.significant, step)),
        Entry("pmin minimum np.minimum", "x, y, ..., na.rm=FALSE", "The least in each row",
              numbers.extreme(np.minimum, np.fmin)),
        Entry("pmax maximum np.maximum", "x, y, ..., na.rm=FALSE", "The greatest in each row",
              numbers.extreme(np.maximum, np.fmax)),
        Entry("np.clip .clip", "x, lower, upper", "Holds `x` between two limits",
              Function(numbers.clip, numbers.clip_partials, 3, ("x", "lower", "upper"))),
        Entry("sin np.sin", "x", "Sine", unary(np.sin, np.cos)),
        Entry("cos np.cos", "x", "Cosine", unary(np.cos, lambda x: -np.sin(x))),
        Entry("tan np.tan", "x", "Tangent", unary(np.tan, lambda x: np.cos(x) ** -2)),
        Entry("sinpi", "x", "`sin(pi * x)`", _short_for("sin(np.pi * x)", "x")),
        Entry("cospi", "x", "`cos(pi * x)`", _short_for("cos(np.pi * x)", "x")),
        Entry("np.radians np.deg2rad", "x", "Degrees as radians",
              _short_for("x * (np.pi / 180)", "x")),
        Entry("atan2 np.arctan2", "y, x", "The angle of the point (x, y)",
              Function(lambda y, x: np.arctan2(y, x),
                       lambda y, x: (x / (x * x + y * y), -y / (x * x + y * y)), 2, ("y", "x"))),
        Entry("asin arcsin np.arcsin", "x", "Inverse sine",
              unary(np.arcsin, lambda x: (1 - x * x) ** -0.5)),
        Entry("acos np.arccos", "x", "Inverse cosine",
              unary(np.arccos, lambda x: -((1 - x * x) ** -0.5))),
        Entry("atan arctan np.arctan", "x", "Inverse tangent",
              unary(np.arctan, lambda x: 1 / (1 + x * x))),
        Entry("sinh np.sinh", "x", "Hyperbolic sine", unary(np.sinh, np.cosh)),
        Entry("cosh np.cosh", "x", "Hyperbolic cosine", unary(np.cosh, np.sinh)),
        Entry("tanh np.tanh", "x", "Hyperbolic tangent",
              unary(np.tanh, lambda x: np.cosh(x) ** -2)),
        Entry("asinh arcsinh np.arcsinh", "x", "Inverse hyperbolic sine",
              unary(np.arcsinh, lambda x: 1 / np.hypot(1, x))),
        Entry("acosh np.arccosh", "x", "Inverse hyperbolic cosine",
              unary(np.arccosh, lambda x: (x * x - 1) ** -0.5)),
        Entry("atanh np.arctanh", "x", "Inverse hyperbolic tangent",
              unary(np.arctanh, lambda x: 1 / (1 - x * x))),
        Entry("qlogis logit", "x", "Log odds",
              unary(special("logit"), lambda x: 1 / (x * (1 - x)))),
        Entry("plogis expit", "x", "Inverse of the log odds",
              unary(_expit, lambda x: _expit(x) * _expit(-x))),
        Entry("qnorm", "x", "Standard normal quantile",
              unary(_ndtri, lambda x: 1 / numbers.normal_density(_ndtri(x)))),
        Entry("pnorm", "x", "Standard normal distribution function",
              unary(special("ndtr"), numbers.normal_density)),
        Entry("gamma", "x", "The gamma function",
              unary(_gamma, lambda x: _gamma(x) * special("digamma")(x))),
        Entry("factorial", "x", "`gamma(x + 1)`", _short_for("gamma(x + 1)", "x")),
        Entry("lfactorial", "x", "`lgamma(x + 1)`", _short_for("lgamma(x + 1)", "x")),
        Entry("lgamma", "x", "Logarithm of the gamma function",
              unary(special("gammaln"), special("digamma"))),
        Entry("cbind", "x, y, ...", "Several columns as one term, or as the response",
              Function(numbers.cbind, lambda *x: [*np.eye(len(x))[:, None]], ANY_NUMBER)),
    ],
    "Comparisons and logic": [
        Entry("== .eq", "x, y", "Equal", logic.comparison(operator.eq)),
        Entry("!= .ne", "x, y", "Not equal", logic.comparison(operator.ne)),
        Entry("< .lt", "x, y", "Less, or earlier in a declared order",
              logic.comparison(operator.lt)),
        Entry("<= .le", "x, y", "Less or equal", logic.comparison(operator.le)),
        Entry("> .gt", "x, y", "Greater", logic.comparison(operator.gt)),
        Entry(">= .ge", "x, y", "Greater or equal", logic.comparison(operator.ge)),
        Entry("between .between", "x, left, right", "`x >= left & x <= right`", logic.BETWEEN),
        Entry("%in% in is.element np.isin .isin", "x, values",
              "Is one of the values. False where `x` is missing", logic.IS_IN),
        Entry("& && and np.logical_and", "x, y", "Both. False if one is, even if one is missing",
              _general(logic.both, columns=2, missing="all")),
        Entry("| || or np.logical_or", "x, y", "Either. True if one is, even if one is missing",
              _general(logic.either, columns=2, missing="all")),
        Entry("xor np.logical_xor", "x, y", "Exactly one", _general(logic.only_one, columns=2)),
        Entry("! ~ not np.logical_not", "x", "Not", _general(logic.negation)),
        Entry("is.na np.isnan pd.isna pd.isnull .isna .isnull", "x", "Is missing",
              _general(logic.is_missing, missing="never")),
        Entry("pd.notna pd.notnull .notna .notnull", "x", "Is not missing",
              _general(logic.is_present, missing="never")),
        Entry("is.finite np.isfinite", "x", "Is neither missing nor infinite",
              _short_for("!is.na(x) & abs(x) != Inf", "x")),
        Entry("ifelse if_else where np.where", "test, yes, no",
              "Chooses a number or text in each row. The branch not taken may be missing",
              _general(logic.ifelse, logic.ifelse_partials, columns=3,
                       named=("test", "yes", "no"), missing="chosen")),
        Entry("coalesce .fillna", "x, value", "`x`, or `value` where `x` is missing",
              _general(logic.fill, logic.fill_partials, columns=2, named=("x", "value"),
                       missing="all")),
        Entry(".map", "x, {old: new, ...}", "The new value of each. Any other becomes missing",
              _general(logic.mapped, step, missing="may", compares=True)),
        Entry(".replace", "x, {old: new, ...}", "The same, but any other stays as it is",
              _general(logic.replaced, logic.replaced_partials, missing="may", compares=True)),
    ],
    "Text": [
        Entry("paste", 'x, y, ..., sep=" "', "Joins values as text. A missing one is spelt `NA`",
              _general(text.paste, columns=ANY_NUMBER, missing="never")),
        Entry("paste0", "x, y, ...", "The same, with nothing between",
              _general(lambda call, /, *parts: text.paste(call, *parts, sep=""),
                       columns=ANY_NUMBER, missing="never")),
        Entry("substr substring", "x, start, stop", "The characters between two places, from 1",
              _general(text.substring)),
        Entry("toupper .str.upper", "x", "In capitals", _general(text.changed(str.upper))),
        Entry("tolower .str.lower", "x", "In small letters", _general(text.changed(str.lower))),
        Entry("trimws .str.strip", "x", "Without spaces at its ends",
              _general(text.changed(str.strip))),
        Entry("nchar .str.len", "x", "The number of characters", _general(text.length)),
        Entry("startsWith .str.startswith", "x, text", "Starts with the text",
              _general(text.tested(str.startswith))),
        Entry("endsWith .str.endswith", "x, text", "Ends with the text",
              _general(text.tested(str.endswith))),
    ],
    "Categories": [
        Entry("C", "x, contrast, ref=, levels=, base=",
              "A factor. `ref` is a value, and `base` a position from 1. "
              "A value outside `levels` is an error", _general(categories.categorical)),
        Entry("factor", "x, levels, labels, ordered=FALSE",
              "A factor. A value outside `levels` is missing. Equal `labels` merge their levels",
              _labelling(categories.factor)),
        Entry("as.factor pd.Categorical", "x, categories, ordered",
              "A factor that keeps its declared levels. A value outside `categories` is missing",
              _general(categories.pandas_categorical)),
        Entry("ordered as.ordered", "x, levels, labels", "A factor with polynomial contrasts",
              _labelling(_ordered)),
        Entry("relevel", "x, ref", "Puts one level first. A number is its position from 1",
              _general(categories.relevel)),
        Entry("droplevels", "x", "Forgets the levels that have no rows",
              _general(lambda call, /, x: recoded(x).moved(None))),
        Entry("addNA", "x", "Makes the missing values a last level, `NA`",
              _by_levels(categories.with_missing_level, missing="never")),
        Entry("interaction", 'x, y, ..., sep=".", lex.order=FALSE',
              "One factor of the combinations",
              _by_levels(categories.interaction, columns=ANY_NUMBER)),
        Entry("cut", "x, breaks, labels, include.lowest=FALSE, right=TRUE",
              "Bands between `breaks`, or that many of equal width. A value outside is missing",
              _equal_bands(categories.cut, "breaks")),
        Entry("pd.cut", "x, bins, right=True, labels, include_lowest=False",
              "The same, in the spelling of pandas", _equal_bands(categories.pandas_cut, "bins")),
        Entry("pd.qcut", 'x, q, labels, duplicates="raise"', "Bands between quantiles",
              _banding(categories.pandas_qcut, "q", categories.learn_quantile_bands)),
        Entry("findInterval np.digitize", "x, breaks", "How many breaks lie at or below `x`",
              _general(categories.interval_number, step, compares=True)),
        Entry("as.numeric as.double", "x",
              "The codes of a factor from 1, a Boolean as 0 and 1, or the number that text spells",
              _to_number(categories.as_numeric, lambda call, x: (1,))),
        Entry("as.integer", "x", "The same, rounded towards 0",
              _to_number(lambda call, /, x: np.trunc(categories.as_numeric(call, x)), step)),
        Entry("pd.to_numeric np.float64", "x", "The values as numbers",
              _short_for("x.astype(float)", "x")),
        Entry("as.vector", "x", "Numbers as they are", unary(lambda x: x, lambda x: 1)),
        Entry("as.character", "x", "The values as text", _general(categories.as_text)),
        Entry("as.logical", "x", "Is not 0", _general(categories.as_logical)),
        Entry(".astype", "x, dtype", 'The values as `int`, `float`, `bool`, `str` or `"category"`',
              _general(categories.astype, lambda call, x, dtype: ("float" in dtype.lower(),))),
    ],
    "Contrasts": [
        Entry("Treatment", "reference", "Differences from a level: a value, or an index from 0",
              _constant(lambda reference=None: Contrast(base=_either(reference)))),
        Entry("contr.treatment", "n, base=1", "The same. `n` counts the levels, and `base` from 1",
              _constant(lambda n=None, base=1: r_contrast(None, n, base=Choice.as_in_r(base)))),
        Entry("contr.SAS", "n", "Differences from the last level",
              _constant(lambda n=None: r_contrast(None, n, base=Choice(-1, "index")))),
        Entry("Sum", "omit", "Differences from the mean of the levels. The last is omitted",
              _constant(lambda omit=None: Contrast("sum", _either(omit), True))),
        Entry("contr.sum", "n", "The same", _constant(lambda n=None: r_contrast("sum", n))),
        Entry("Helmert", "", "Each level against those before it",
              _constant(lambda: Contrast("helmert", None, True))),
        Entry("contr.helmert", "n", "The same", _constant(lambda n=None: r_contrast("helmert", n))),
        Entry("Diff", "", "Each level against the one before it",
              _constant(lambda: Contrast("diff", None, True))),
        Entry("contr.sdif", "n", "The same", _constant(lambda n=None: r_contrast("diff", n))),
        Entry("Poly", "scores", "Orthogonal polynomials in the levels, evenly spaced by default",
              _constant(lambda scores=None: Contrast("poly", None, True, scores_of(scores)))),
        Entry("contr.poly", "n, scores", "The same",
              _constant(lambda n=None, scores=None:
                        r_contrast("poly", n, scores=scores_of(scores)))),
    ],
    "Learnt from the rows of the fit": [
        Entry("mean np.mean np.nanmean .mean", "x", "Mean", summary(numbers.mean)),
        Entry("weighted.mean", "x, w", "`sum(x * w) / sum(w)`",
              _short_for("sum(x * w) / sum(w + 0 * x)", "x", "w")),
        Entry("median np.median np.nanmedian .median", "x", "Median",
              summary(lambda x: numbers.quantiles(x, 0.5))),
        Entry("sd .std", "x, ddof=1", "Standard deviation", numbers.spread(1, 1)),
        Entry("np.std np.nanstd", "x, ddof=0", "The same, dividing by n", numbers.spread(0, 1)),
        Entry("var .var", "x, ddof=1", "Variance", numbers.spread(1, 2)),
        Entry("np.var", "x, ddof=0", "The same, dividing by n", numbers.spread(0, 2)),
        Entry("min np.min .min", "x", "Least value", summary(lambda x: x.extent[1])),
        Entry("max np.max .max", "x", "Greatest value", summary(lambda x: x.extent[2])),
        Entry("range", "x", "Both of them", summary(lambda x: list(x.extent[1:]))),
        Entry("sum np.sum .sum", "x", "Sum", summary(lambda x: x.total(lambda v: v))),
        Entry("quantile", "x, probs", "Quantiles, by R's default rule. By default the quartiles",
              Function(None, learn=numbers.learn_quantile, missing="never")),
        Entry("np.quantile .quantile", "x, q=0.5", "The same",
              Function(None, learn=lambda x, q=0.5: numbers.learn_quantile(x, q), missing="never")),
        Entry("np.percentile", "x, q", "The same, in percent",
              Function(None, missing="never", learn=lambda x, q:
                       numbers.learn_quantile(x, np.divide(q, 100).tolist()))),
        Entry("IQR", "x", "Interquartile range",
              summary(lambda x: float(np.ptp(numbers.quantiles(x, [0.25, 0.75]))))),
        Entry("mad", "x", "The median distance from the median, times 1.4826",
              _short_for("1.4826 * median(abs(x - median(x)))", "x")),
        Entry("rank .rank", "x", "Rank among the rows of the fit. Ties share their mean rank",
              Function(numbers.rank, step, learn=numbers.learn_rank)),
        Entry("scale", "x, center=TRUE, scale=TRUE",
              "Subtracts the mean and divides by `sd`, or uses the numbers given",
              numbers.scaling(numbers.learn_scale)),
        Entry("standardize", "x, center=True, rescale=True, ddof=0", "The same, with `np.std`",
              numbers.scaling(numbers.learn_standardize)),
        Entry("center", "x", "Subtracts the mean",
              numbers.scaling(lambda x: numbers.learn_scale(x, scale=False))),
        Entry("poly polym", "x, ..., degree=1, raw=FALSE",
              "Orthogonal polynomials in one or more columns, or plain powers",
              Function(bases.poly, _poly_partials, ANY_NUMBER, learn=bases.learn_poly)),
        Entry("bs", "x, df, knots, degree=3, intercept=FALSE, Boundary.knots",
              "B-splines. Also takes `include_intercept`, `lower_bound` and `upper_bound`",
              spline(bases.learn_bs, bases.bs)),
        Entry("ns", "x, df, knots, intercept=FALSE, Boundary.knots", "Natural cubic splines",
              spline(bases.learn_ns, bases.ns)),
        Entry("cr", "x, df, knots, lower_bound, upper_bound, constraints",
              'Cubic regression splines. With `constraints="center"` each has mean 0',
              spline(functools.partial(bases.learn_cr, False), bases.cr)),
        Entry("cc", "x, df, knots, lower_bound, upper_bound, constraints", "The same, but cyclic",
              spline(functools.partial(bases.learn_cr, True), bases.cr)),
    ],
    "Penalised smooths": [
        Entry("s", 'x, k=10, bs="cr", by=, knots=, monotone=',
              "A curve whose smoothness is estimated", _smooth(smooths.learn_s)),
        Entry("te", 'x, z, ..., k=5, bs="cr", by=, knots=', "A smooth surface: a tensor product",
              _smooth(smooths.learn_tensor)),
        Entry("ti", 'x, z, ..., k=5, bs="cr", by=, knots=', "The same, without its main effects",
              _smooth(smooths.learn_tensor)),
    ],
    "Lists of constants": [
        Entry("c", "...", "A list, which `[1, 2]` and `(1, 2)` are too",
              _constant(lambda *items: [each for item in items for each in listed(item)])),
        Entry("np.array", "values", "The same list", _constant(lambda values: listed(values))),
        Entry("rev", "values", "A list backwards", _constant(lambda values: listed(values)[::-1])),
        Entry("diff", "values", "The steps of a list, as in `diff(range(x))`",
              _constant(lambda values: np.diff(values).squeeze())),
        Entry("float", "text", 'A number, as in `float("inf")`',
              _constant(lambda text: float(text))),
        Entry(":", "from, to", "Steps of 1, with both ends",
              _constant(lambda start, to: numbers.seq(start, to))),
        Entry("seq", "from, to, by, length.out", "Even steps, with both ends",
              _constant(numbers.seq)),
        Entry("np.linspace", "start, stop, num=50", "The same",
              _constant(lambda start, stop, num=50: numbers.seq(start, stop, length_out=num))),
        Entry("np.arange", "start, stop, step=1", "Even steps, without the last end",
              _constant(numbers.arange)),
    ],
}
# fmt: on

#: Each entry by all its spellings.
ENTRIES = {name: e for entries in SECTIONS.values() for e in entries for name in e.names.split()}
FUNCTIONS = {name: entry.function for name, entry in ENTRIES.items()}
#: Words with one meaning. A column of such a name needs backticks.
KEYWORDS: dict[str, Any] = {"TRUE": True, "True": True, "FALSE": False, "False": False}
KEYWORDS |= {"None": None, "np.pi": math.pi, "np.e": math.e, "np.inf": math.inf}
KEYWORDS |= {"np.nan": math.nan, "math.pi": math.pi}
#: These give way to a column of the same name.
CONSTANTS: dict[str, Any] = {"pi": math.pi, "T": True, "F": False, "Inf": math.inf}
CONSTANTS |= {"NA": math.nan, "NaN": math.nan, "NULL": None}
