"""Bad input is refused with its cause, and changed data are noticed."""

import numpy as np
import pandas as pd
import pytest
from glm_oracles import policies
from numpy.testing import assert_allclose
from scipy import sparse

import likely as lk


@pytest.fixture
def frame():
    return policies(60, np.random.default_rng(1))


@pytest.mark.parametrize("n", [60, 50_000])
@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("age", np.nan, {}, r"age\[37\] is missing"),
        ("age", np.inf, {"missing": "drop"}, r"age\[37\] is inf"),
        ("value", -1, {"missing": "drop"}, r"log\(value\)\[37\] is NaN"),
        ("region", None, {}, r"region\[37\] is missing"),
        ("claims", -1, {}, r"counts >= 0, but claims\[37\] is -1"),
        ("claims", np.nan, {}, r"claims\[37\] is missing"),
        ("years", -2, {"weights": "years"}, r"weights must be >= 0, but years\[37\] is -2"),
        ("years", -2, {"weights": "years", "frequencies": "years"}, r"years\[37\] is -2"),
        ("years", 0, {"exposure": "years"}, r"exposure must be > 0, but years\[37\] is 0"),
        ("years", np.nan, {"offset": "years"}, r"years\[37\] is missing"),
        ("age", 1e200, {}, r"age\[37\] is 1e\+200"),
    ],
)
def test_a_bad_value_is_named_with_its_row(column, value, options, message, n):
    frame = policies(n, np.random.default_rng(1))
    frame[column] = frame[column].mask(frame.index == 37, value)
    with pytest.raises(lk.InputError, match=message):
        lk.glm("claims ~ age + log(value) + region", frame, "poisson", **options)


X, Y = np.arange(12.0).reshape(6, 2) ** 2, np.array([0, 1, 0, 1, 1, 0])
MISSING = np.where(X == 25, np.nan, X)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((MISSING, Y), {}, r"X\[2, 1\] is missing"),
        ((sparse.csr_array(np.where(X == 25, np.inf, 0)), Y), {}, r"X\[2, 1\] is inf"),
        ((X, Y[:5]), {}, "y has 5 rows, but X has 6"),
        ((X, Y), {"weights": [1, 2]}, "weights has 2 rows"),
        ((X, Y), {"weights": 0 * Y}, "no rows"),
        ((X[:0], Y[:0]), {}, "no rows"),
        ((X, Y + 1, "binomial"), {}, r"from 0 to 1 .* y\[1\] is 2"),
        ((X, Y * 3, "binomial"), {"trials": Y * 0 + 2}, r"0 to the trials, but y\[1\] is 3"),
        (
            (X, Y, "binomial"),
            {"trials": Y * 0 + [1, 0, 1, 1, 1, 1]},
            r"0 to the trials, but y\[1\] is 1",
        ),
        ((X, Y, "gamma"), {}, r"> 0, but y\[0\] is 0"),
        ((X, list("abcabc"), "binomial"), {}, "two classes.*multinomial"),
        ((X, list("ababab"), "poisson"), {}, "must hold numbers"),
        ((X, Y, "poison"), {}, "Did you mean 'poisson'"),
        ((X, Y, "tweedie"), {"power": "1.5"}, "needs power"),
        ((X, Y, "poisson"), {"theta": 2}, "theta= belongs"),
        ((X, Y, "binomial"), {"exposure": Y + 1}, "needs the log link"),
        ((X, Y), {"weights": "w"}, "X has no names"),
        ((X, Y), {"missing": "omit"}, "'raise', 'drop'"),
        ((X, Y), {"firth": True}, "firth=True needs"),
        ((X, Y), {"penalty": -1}, "penalty must be"),
        ((X * 1e-200, Y), {}, "Change its units"),
        ((X + 1j, Y), {}, "real numbers"),
        ((X[None], Y), {}, "must be a matrix"),
        ((X, X), {}, "Use lm"),
        ((np.zeros((2, 13_000)), [1, 2]), {}, "limit is 12,000"),
        (("y ~ x", [1, 2]), {}, "must be a pandas, polars or pyarrow frame"),
        (("y ~ x",), {}, "needs data"),
        (("y ~ x", {"y": [], "x": []}), {}, "no rows"),
        (("y ~ x", {"y": [1, 2], "x": [1]}), {}, "x has 1 rows, but y has 2"),
        (("y ~ agee", {"y": [1], "age": [1]}), {}, "no column 'agee'. Did you mean 'age'"),
        (("y ~ x", {"y;x": ["1;2"]}), {}, "separator"),
        (
            ("y ~ x", pd.DataFrame(np.ones((2, 3)), columns=list("yxx"))),
            {},
            "Several columns are named 'x'",
        ),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.glm(*arguments, **options)


def test_a_series_must_share_the_index(frame):
    shuffled = frame.sort_values("age")
    for call in (
        lambda: lk.glm("cost ~ age", frame, weights=shuffled["years"]),
        lambda: lk.glm(frame[["age"]], shuffled["cost"]),
        lambda: lk.glm(frame["age"], shuffled["cost"]),
        lambda: lk.glm("cost ~ age", frame).robust(cluster=shuffled["broker"]),
    ):
        with pytest.raises(lk.InputError, match="index of .* differs"):
            call()


def test_prediction_needs_what_the_fit_had(frame):
    fit = lk.glm("claims ~ log(value) + region", frame, "poisson", exposure=frame["years"])
    with pytest.raises(lk.InputError, match="exposure= as an array"):
        fit.predict(frame)
    assert_allclose(fit.predict(frame, exposure=frame["years"]), fit.predict())
    assert (fit.predict(frame, exposure=np.zeros(len(frame))) == 0).all()
    assert fit.predict(frame[:0], exposure=[]).shape == (0,)
    with pytest.raises(lk.InputError, match="no column 'region'"):
        fit.predict(frame.drop(columns="region"), exposure="years")
    with pytest.raises(lk.InputError, match=r"log\(value\)\[0\] is NaN"):
        fit.predict(frame.assign(value=-1), exposure="years")
    with pytest.raises(lk.InputError, match="X has 1 columns, but the fit has 2"):
        lk.glm(X, Y).predict(X[0])
    assert np.isnan(lk.glm(X, Y).predict(MISSING)).tolist() == [
        False,
        False,
        True,
        False,
        False,
        False,
    ]


def test_a_prediction_that_aliasing_leaves_open_draws_a_warning(frame):
    frame = frame[(frame["region"] != "west") | (frame["cover"] != "full")]
    with pytest.warns(lk.AliasWarning, match=r"region\[west\]:cover\[full\]"):
        fit = lk.lm("cost ~ region * cover", frame)
    assert_allclose(fit.predict(frame), fit.predict())
    with pytest.warns(lk.AliasWarning, match=r"in row 1\."):
        fit.predict({"region": ["west", "west"], "cover": ["basic", "full"]})


@pytest.mark.parametrize("kind", ["f8", "f4"])
def test_dependence_is_judged_at_the_precision_of_the_data(kind):
    rng = np.random.default_rng(2)
    parts = rng.normal([0, 50], size=(30_000, 2)).astype(kind)
    design = np.column_stack(
        [parts, parts.sum(axis=1), np.full(30_000, 7.1, kind), parts[:, 0] ** 2]
    )
    y = rng.poisson(2, 30_000)
    with pytest.warns(lk.AliasWarning):
        fit = lk.glm(design, y, "poisson")
    assert fit.aliased == ["x2", "x3"]
    assert_allclose(fit.se[[0, 1, 2, 5]], lk.glm(design[:, [0, 1, 4]], y, "poisson").se, rtol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: X.__setitem__((900, 1), 0.5),
        lambda X, y: y.__setitem__(3, -1),
        lambda X, y: X.sort(axis=0),
    ],
)
def test_data_that_changed_since_the_fit_are_noticed(change):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(1000, 2)), rng.poisson(2, 1000)
    fit = lk.glm(X, y, "poisson")
    change(X, y)
    for later in (
        fit.predict,
        fit.residuals,
        fit.leverage,
        fit.robust,
        fit.drop1,
        fit.score,
        lambda: fit.robust(cluster=np.arange(1000) % 7),
        lambda: fit.confint(method="profile"),
    ):
        with pytest.raises(lk.InputError, match="changed since the fit"):
            later()


def test_results_are_immutable(frame):
    fit = lk.lm("cost ~ age", frame)
    with pytest.raises(AttributeError, match="immutable"):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.cov[0, 0] = 0


def test_proportions_are_not_taken_for_counts_of_successes():
    x, n, s = np.arange(6.0), np.array([1, 4, 9, 3, 7, 5]), np.array([0, 1, 1, 2, 5, 5.0])
    data = pd.DataFrame({"x": x, "n": n, "s": s, "p": s / n})
    for arguments in [("p ~ x", data), ("p ~ x", lambda: [data[:1], data[1:]])]:
        with pytest.raises(lk.InputError, match="p looks like proportions.*0.25 of 4.*weights="):
            lk.glm(*arguments, "binomial", trials="n")
    with pytest.raises(lk.InputError, match="like proportions"):
        lk.glm(x, (s / n).round(2), "quasibinomial", trials=n)
    for counts in (s, np.minimum(s, 1), 0.9 * s):
        want = lk.glm(x, counts / n, "binomial", weights=n).coef
        own = data.assign(s=counts)
        fit = lk.glm("s ~ x", lambda own=own: [own[:3], own[3:]], "binomial", trials="n")
        assert_allclose([fit.coef, lk.glm(x, counts, "binomial", trials=n).coef], [want, want])
    assert_allclose(
        lk.glm("cbind(p, n - p) ~ x", data, "binomial").coef,
        lk.glm(x, s / n**2, "binomial", weights=n).coef,
    )


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(cover, levels=['full'])", r"cover\[\d+\] is 'basic', which levels= leaves out"),
        ("ifelse(age > 40, 1)", r"Cannot compute ifelse\(age > 40, 1\) in"),
        ("bs(-(age + 1) * 2, df=1)", r"Cannot compute bs\(\(-\(age \+ 1\)\) \* 2, df=1\) in"),
    ],
)
def test_messages_spell_a_term_as_a_formula_does(term, message, frame):
    with pytest.raises(lk.InputError, match=message):
        lk.lm(f"cost ~ {term}", frame)


def test_an_interval_warns_once_of_a_broken_dependence(frame):
    with pytest.warns(lk.AliasWarning):
        fit = lk.lm("cost ~ age + twice", frame.assign(twice=2 * frame["age"]))
    with pytest.warns(lk.AliasWarning, match="row 1 and 1 more") as caught:
        fit.predict_interval({"age": [1, 1, 1], "twice": [2, 3, 4]})
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("family", "link", "far"), [("gamma", "inverse", 50), ("poisson", "identity", -50)]
)
def test_a_predictor_with_no_valid_mean_has_no_limits(family, link, far):
    fit = lk.glm("y ~ x", {"x": range(6), "y": [2, 4, 3, 6, 7, 12]}, family, link)
    with pytest.warns(lk.DataWarning, match="no valid mean in row 1,"):
        table = fit.predict_interval({"x": [2, far]})
    assert_allclose(table["fit"], fit.predict({"x": [2, far]}))
    assert table["lower"][0] < table["fit"][0] < table["upper"][0]
    assert table.loc[1, ["lower", "upper"]].isna().all()


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_a_matrix_at_an_odd_address_gives_the_same_fit(dtype, order):
    rng = np.random.default_rng(0)
    aligned, y = rng.integers(0, 9, (700, 6)).astype(dtype, order=order), rng.poisson(2, 700)
    odd = np.frombuffer(b"x" + aligned.tobytes("A"), dtype, offset=1).reshape(700, 6, order=order)
    assert not odd.flags.aligned
    assert np.array_equal(lk.glm(odd, y, "poisson").cov, lk.glm(aligned, y, "poisson").cov)
