"""Average effects and marginal means where they meet the other features."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import sparse, special, stats

import likely as lk
from likely.regression.inference import row_sums
from references import dataset

RNG = np.random.default_rng(0)
N = 400
DATA = pd.DataFrame(
    {
        "g": RNG.choice(list("abc"), N),
        "x": RNG.uniform(1, 4, N),
        "z": RNG.normal(2000, 1, N),
        "d": RNG.integers(0, 2, N),
        "t": RNG.uniform(0.5, 2, N),
        "n": RNG.integers(0, 4, N),
        "site": pd.Categorical(RNG.choice(["w", "e"], N), ["w", "e"]),
        "kind": RNG.choice(list("uvw"), N),
    }
)
DATA["y"] = RNG.poisson(DATA["t"] * np.exp(0.3 * DATA["x"] - 0.4 * DATA["d"]))
FORMULA = "y ~ g * log(x) + ns(x, df=3):d + z"
FIT = lk.glm(FORMULA, DATA, "poisson", exposure="t")


def calls(fit, **options):
    return [
        fit.avg_predictions(at={"g": ["c", "a"]}, by="site", **options),
        fit.avg_comparisons("g", "ratio", **options),
        fit.avg_comparisons("d", by="site", **options),
        fit.avg_comparisons("x", **options),
        fit.avg_slopes("x", by=["site", "g"], **options),
        fit.avg_slopes("d", **options),
    ]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert a.names == b.names
        assert a.value == approx(b.value, rel=1e-7)
        assert a.cov == approx(b.cov, rel=1e-6)


def twin(fit, function):
    """A function of the coefficients with its covariance, by differences along the errors."""
    root = np.linalg.cholesky(fit.cov)
    moves = [(function(fit.coef + s) - function(fit.coef - s)) / 2e-3 for s in 1e-3 * root.T]
    return function(fit.coef), np.transpose(moves) @ moves


def means_of(fit, data, coef):
    eta = fit.model_matrix(data).to_numpy() @ coef.reshape(-1, fit.model_matrix(data[:1]).size).T
    if fit.family == "multinomial":
        return special.softmax(np.pad(eta, [(0, 0), (1, 0)]), axis=1)
    return np.exp(eta) * data[["t"]].to_numpy()


@pytest.mark.parametrize("classes", [False, True])
def test_averages_are_their_definitions(classes):
    fit = lk.glm("kind ~ g + x * d + I(x^2)", DATA, "multinomial") if classes else FIT.robust()

    def mean(coef, **columns):
        return means_of(fit, DATA.assign(**columns), coef).mean(axis=0)

    x = DATA["x"]
    for found, function in [
        (fit.avg_predictions(), mean),
        (fit.avg_comparisons("x"), lambda b: mean(b, x=x + 1) - mean(b)),
        (fit.avg_comparisons("d", "ratio"), lambda b: mean(b, d=1) / mean(b, d=0)),
        (fit.avg_slopes("x"), lambda b: (mean(b, x=x + 1e-4) - mean(b, x=x - 1e-4)) / 2e-4),
    ]:
        value, cov = twin(fit, function)
        assert found.value == approx(value, rel=1e-6)
        assert found.cov == approx(cov, rel=1e-5)


def test_rows_run_in_level_order_with_the_groups_slowest():
    table = FIT.avg_comparisons("g", by="site").table()
    assert table.index.tolist() == [(s, f"{g} - a") for s in "we" for g in "bc"]
    east = FIT.avg_comparisons("g", data=DATA[DATA["site"] == "e"])
    assert table.loc["e", "value"].tolist() == approx(east.value)
    assert FIT.avg_predictions(at={"g": ["a", "b"]}, by="g").names == ["a", "b"]
    releveled = lk.lm("y ~ C(g, ref='c')", DATA)
    assert releveled.avg_predictions(by="g").names == ["c", "a", "b"]
    assert releveled.avg_comparisons("g").names == ["a - c", "b - c"]
    labels = np.where(DATA["d"] == 1, None, "known")
    assert FIT.avg_predictions(by=labels).value == approx(FIT.avg_predictions(by="d").value)


def test_any_source_and_any_runs_give_the_same(tmp_path, monkeypatch):
    want = calls(FIT)
    assert_same(calls(FIT, data=DATA.drop(columns="y")), want)
    assert_same(calls(pickle.loads(pickle.dumps(FIT)), data=DATA), want)
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=150)
    for data in (tmp_path / "rows.parquet", lambda: (DATA[:7], DATA[7:])):
        assert_same(calls(lk.glm(FORMULA, data, "poisson", exposure="t")), want)
    assert_same(calls(FIT, data=dd.from_pandas(DATA, 2)), want)
    monkeypatch.setattr(row_sums, "_RUN_ROWS", 90)
    assert_same(calls(FIT), want)


def test_a_stream_is_read_once():
    passes = []

    def batches():
        passes.append(1)
        return DATA[:100], DATA[100:]

    fit = lk.glm("y ~ x + d + I(g == 'a')", batches, "poisson")
    for call in (fit.avg_predictions, lambda: fit.avg_slopes("x"), lambda: fit.avg_slopes("d")):
        passes.clear()
        call()
        assert len(passes) == 1
    assert fit.avg_comparisons("g").names == ["b - a", "c - a"]


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(row_sums, "_RUN_ROWS", 5000)
    x = np.random.default_rng(0).normal(size=400_000)
    fit = lk.glm("y ~ x + I(x^2)", {"x": x, "y": np.cos(50 * x) > 0}, "binomial")
    fit.avg_slopes("x")
    tracemalloc.start()
    fit.avg_slopes("x"), fit.avg_comparisons("x"), fit.avg_predictions()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_frequencies_count_and_weights_do_not():
    formula, repeated = "y ~ g * x + d", DATA.loc[DATA.index.repeat(DATA["n"])]
    counted, plain = (
        lk.glm(formula, DATA, "poisson", frequencies="n"),
        lk.glm(formula, repeated, "poisson"),
    )
    assert_same(calls(counted), calls(plain))
    assert_same(calls(counted, data=DATA), calls(plain))
    assert_same([counted.marginal_means("g")], [plain.marginal_means("g")])
    weighted = lk.glm(formula, DATA, "poisson", weights="n")
    assert weighted.avg_predictions().value == approx(weighted.predict().mean())
    assert_same(calls(weighted, weights="n"), calls(plain))
    assert_same(calls(weighted, weights=DATA["n"].to_numpy()), calls(plain))
    assert_same(calls(weighted, data=DATA, weights=DATA["n"]), calls(plain))


def test_missing_values():
    holes = DATA.assign(x=DATA["x"].mask(DATA.index % 9 == 3))
    fit = lk.glm(FORMULA, holes, "poisson", exposure="t", missing="drop")
    want = calls(lk.glm(FORMULA, holes.dropna(), "poisson", exposure="t"))
    assert_same(calls(fit), want)
    assert_same(calls(fit, data=holes), want)
    assert "missing values: 45" in fit.avg_predictions(holes).summary()
    with pytest.raises(lk.InputError, match="Row 3 .* x is missing"):
        FIT.avg_predictions(holes)
    assert FIT.avg_predictions(holes, at={"x": 2}).value == approx(
        FIT.avg_predictions(at={"x": 2}).value
    )
    with pytest.raises(lk.InputError, match="no rows to average"):
        FIT.avg_predictions(holes[3:4], by="g", missing="drop")


def test_exposures_and_offsets_however_they_came():
    logs = np.log(DATA["t"])
    fits = [
        lk.glm("y ~ g + x + offset(log(t))", DATA, "poisson"),
        lk.glm("y ~ g + x", DATA, "poisson", exposure="t"),
        lk.glm("y ~ g + x", DATA, "poisson", exposure=DATA["t"]),
    ]
    rates = fits[1].predict(DATA, exposure=1)
    for fit, name in zip(fits, ("t", "t", "exposure"), strict=True):
        assert fit.avg_predictions().value == approx(DATA["y"].mean())
        assert fit.avg_predictions(at={name: 1}).value == approx(rates.mean())
        assert fit.avg_slopes(name).value == approx(rates.mean())
        assert_same([fit.marginal_means("g")], [fits[0].marginal_means("g")])
    offset = lk.glm("y ~ g + x", DATA, "poisson", offset=logs)
    assert_same([offset.avg_slopes("x", data=DATA, offset=logs)], [fits[0].avg_slopes("x")])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_columns_of_a_matrix(form):
    data = DATA.assign(**{f"e{k}": 1.0 * (DATA.index % 11 == k) for k in range(9)})
    names = ["x", "d", *data.columns[-9:]]
    matrix = form(data[names].to_numpy())
    fit, want = lk.glm(matrix, data["y"], "poisson"), lk.glm(data[names], data["y"], "poisson")
    for ours, theirs in [
        (fit.avg_slopes("x0", by="x1"), want.avg_slopes("x", by="d")),
        (fit.avg_comparisons("x0", data=matrix), want.avg_comparisons("x")),
        (fit.avg_slopes("x1"), want.avg_slopes("d")),
        (fit.avg_slopes("x0", at={"x1": [0, 2]}), want.avg_slopes("x", at={"d": [0, 2]})),
        (fit.marginal_means("x1"), want.marginal_means("d")),
    ]:
        assert np.r_[ours.value, ours.se] == approx(np.r_[theirs.value, theirs.se])


def test_bands_and_labels_in_the_formula():
    banded = DATA.assign(band=pd.cut(DATA["x"], [0, 2, 3, 4]))
    fit, want = (
        lk.glm("y ~ cut(x, [0, 2, 3, 4]) * g", DATA, "poisson"),
        lk.glm("y ~ band * g", banded, "poisson"),
    )
    loaded = pickle.loads(pickle.dumps(fit))
    for ours, theirs in [
        (fit.avg_comparisons("cut(x,[0,2,3,4])"), want.avg_comparisons("band")),
        (fit.avg_slopes("x"), want.avg_slopes("band")),
        (fit.marginal_means("g"), want.marginal_means("g")),
        (loaded.marginal_means("x", by="g"), want.marginal_means("band", by="g")),
    ]:
        assert np.r_[ours.value, ours.se] == approx(np.r_[theirs.value, theirs.se])
    assert fit.marginal_means("g", at={"x": 2.5}).value == approx(
        fit.marginal_means("g", at={"x": "(2,3]"}).value
    )
    with pytest.warns(lk.DataWarning, match="no prediction for some rows"):
        assert np.isnan(fit.avg_comparisons("x").value).all()
    labelled = lk.lm("y ~ factor(d, labels=c('no', 'yes'))", DATA)
    assert labelled.avg_comparisons("d").names == ["yes - no"]
    assert labelled.avg_comparisons("d").value == approx(labelled.coef[1])
    assert labelled.marginal_means("d").pairs().value == approx(-labelled.coef[1])
    worded = pickle.loads(pickle.dumps(lk.lm("y ~ factor(g, labels=c('A', 'B', 'C'))", DATA)))
    assert worded.avg_comparisons("g", data=DATA).value == approx(worded.coef[1:])
    assert worded.marginal_means("g").value == approx(DATA.groupby("g")["y"].mean().tolist())
    crossed = lk.lm("y ~ interaction(g, d)", DATA).marginal_means("g", by="d")
    assert crossed.value == approx(DATA.groupby(["d", "g"])["y"].mean().tolist())


def test_dates_as_levels():
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(DATA["d"], "D")
    found = lk.lm("y ~ C(day)", DATA.assign(day=days)).avg_predictions(at={"day": days.max()})
    assert found.value == approx(DATA.query("d == 1")["y"].mean())


def test_the_coding_does_not_matter():
    other = lk.glm("y ~ C(g, Sum) * poly(x, 2) + scale(z) + C(d) - 1", DATA, "poisson")
    plain = lk.glm("y ~ g * (x + I(x^2)) + z + d", DATA, "poisson")
    assert_same(calls(other), calls(plain))
    assert_same([other.marginal_means("g").pairs()], [plain.marginal_means("g").pairs()])


@pytest.mark.filterwarnings("ignore:.*depend on earlier:likely.AliasWarning")
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_empty_cell_costs_only_what_needs_it(family):
    data = DATA.query("not (g == 'c' and site == 'e')")
    with pytest.warns(lk.AliasWarning):
        fit = lk.glm("y ~ g * site + x", data, family)
    cells = lk.glm("y ~ cell + x", data.assign(cell=data["g"] + data["site"].astype(str)), family)
    assert_same(
        [fit.avg_predictions(), fit.avg_slopes("x")],
        [cells.avg_predictions(), cells.avg_slopes("x")],
    )
    with pytest.warns(lk.AliasWarning, match="1 of the 2 estimates is not estimable"):
        found = fit.avg_comparisons("g")
    assert (
        np.isnan([found.value, found.se, found.p_value, found.cov[0]]).tolist()
        == [[False, True]] * 4
    )
    assert "not estimable" in found.summary()
    with pytest.warns(lk.AliasWarning):
        assert np.isnan(
            fit.contrast([{"g[b]": 1}, {"site[e]": 1, "g[c]:site[e]": 1}]).value
        ).tolist() == [False, True]


def test_collinear_columns():
    with pytest.warns(lk.AliasWarning):
        fit = lk.glm("y ~ x + I(2 * x) + z + copy", DATA.assign(copy=DATA["z"] - 5), "poisson")
    want = lk.glm("y ~ x + z", DATA, "poisson")
    assert_same([fit.avg_slopes("x")], [want.avg_slopes("x")])
    both = fit.contrast({"x": 1, "I(2 * x)": 2})
    assert [*both.value, *both.se] == approx([want.coef[1], want.se[1]])
    for call in (fit.avg_slopes, fit.avg_comparisons, lambda name: fit.contrast({name: 1})):
        with pytest.warns(lk.AliasWarning, match="not estimable"):
            assert np.isnan(call("z").value)


def test_separation_costs_only_what_diverges():
    data = dataset("endometrial.csv")
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm("HG ~ NV + PI + EH", data, "binomial")
    rest = lk.glm("HG ~ PI + EH", data.query("NV == 0"), "binomial")
    slope, share = fit.avg_slopes("EH"), (data["NV"] == 0).mean()
    want = rest.avg_slopes("EH")
    assert np.r_[slope.value, slope.se] == approx(share * np.r_[want.value, want.se])
    with pytest.warns(lk.SeparationWarning, match="1 of the 2"):
        groups, means = fit.avg_predictions(by="NV"), fit.marginal_means("NV")
    assert groups.value == approx(data.groupby("NV")["HG"].mean().tolist())
    assert groups.se == approx([*rest.avg_predictions().se, np.nan], nan_ok=True)
    assert (means.value[1], np.isnan(means.lower).tolist()) == (1, [False, True])
    with pytest.warns(lk.SeparationWarning):
        found = [fit.avg_comparisons("NV", k) for k in ("difference", "odds_ratio")] + [
            means.pairs()
        ]
    assert [each.value[0] for each in found] == approx(
        [1 - rest.predict(data).mean(), np.inf, -np.inf]
    )
    assert np.isnan([each.p_value for each in found]).all()
    with pytest.warns(lk.SeparationWarning):
        split = lk.glm("y ~ x", {"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}, "binomial")
    with pytest.warns(lk.SeparationWarning):
        assert np.isnan(split.avg_slopes("x").value)


def test_marginal_means_of_classes():
    fit = lk.glm("kind ~ g + site + x", DATA, "multinomial")
    grid = pd.DataFrame(
        [(g, s, DATA["x"].mean()) for g in "abc" for s in "we"], columns=["g", "site", "x"]
    )
    rows = fit.model_matrix(grid).to_numpy().reshape(3, 2, -1).mean(axis=1)
    value, cov = twin(
        fit, lambda b: special.softmax(np.c_[[0] * 3, rows @ b.reshape(2, -1).T], axis=1).ravel()
    )
    means = fit.marginal_means("g")
    assert (means.value, means.cov) == (approx(value), approx(cov, rel=1e-5, abs=1e-9))
    margin = stats.norm.ppf(0.975) * means.se / (value * (1 - value))
    assert special.logit(means.upper) == approx(special.logit(value) + margin)
    assert means.pairs().table().loc[("a - b", "w"), "value"] == approx(-fit.params["w:g[b]"])


def test_many_factors_need_no_whole_grid():
    rng = np.random.default_rng(1)
    data = {f"f{j}": rng.choice(list("abcde"), 300) for j in range(20)}
    fit = lk.lm(data, rng.normal(size=300))
    assert fit.marginal_means("f0").value[0] == approx(fit.coef[0] + fit.coef[5:].sum() / 5)


@pytest.mark.parametrize("kind", ["hc1", "cr2"])
def test_a_robust_fit_lends_its_covariance_and_distribution(kind):
    fit = lk.lm("y ~ d + x", DATA).robust(kind, cluster=np.arange(N) % 7)
    want = fit.table().loc["d", ["coef", "se", "p_value", "lower"]].tolist()
    for found in (fit.avg_comparisons("d"), fit.contrast({"d": 1})):
        assert found.table()[["value", "se", "p_value", "lower"]].iloc[0].tolist() == approx(want)
    assert fit.marginal_means("d").pairs().p_value == approx(want[2])


def test_a_penalised_fit_has_values_alone():
    fit = lk.glm("y ~ g + x + d", DATA, "poisson", penalty=0.05, l1_ratio=0.5)
    slope = fit.avg_slopes("x")
    assert slope.value == approx(fit.params["x"] * fit.predict().mean())
    assert fit.avg_comparisons("d", "ratio").value == approx(np.exp(fit.params["d"]))
    assert fit.marginal_means("d").pairs().value == approx(-fit.contrast({"d": 1}).value)
    assert np.isnan([slope.se, slope.lower, slope.p_value, slope.cov[0]]).all()
    assert "no standard errors" in slope.summary()


def test_results_pickle_and_notice_changed_rows():
    means = FIT.marginal_means("g")
    assert_same([pickle.loads(pickle.dumps(means)).pairs()], [means.pairs()])
    data = {"x": DATA["x"].to_numpy().copy(), "y": DATA["y"]}
    fit = lk.lm("y ~ x", data)
    data["x"][5] = 9
    with pytest.raises(lk.InputError, match="have changed"):
        fit.avg_slopes("x")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.avg_slopes("X"), "Did you mean 'x'"),
        (lambda: FIT.avg_comparisons("g", "rate"), "Did you mean 'ratio'"),
        (lambda: FIT.avg_predictions(at={"g": "q"}), "has not seen"),
        (lambda: FIT.avg_predictions(at={"x": [1, None]}), "missing value"),
        (lambda: FIT.avg_predictions(at={"x": "a"}), "number"),
        (lambda: FIT.avg_predictions(at=["g"]), "must be a dict"),
        (lambda: FIT.avg_predictions(by="place"), "no column 'place'"),
        (lambda: FIT.avg_predictions(weights=-DATA["t"]), ">= 0"),
        (lambda: FIT.avg_predictions(weights=[1, 2]), "400"),
        (lambda: FIT.avg_predictions(level=95), "level must"),
        (lambda: FIT.avg_predictions(DATA[:0]), "no rows"),
        (lambda: FIT.avg_predictions(at={"x": range(3000), "z": range(3000)}), "limit"),
        (lambda: FIT.marginal_means("g", by="g"), "by= must not"),
        (lambda: FIT.marginal_means("x").pairs(), "two means"),
        (lambda: FIT.marginal_means("g").pairs("sidak"), "adjust="),
        (lambda: FIT.contrast({"g[q]": 1}), "No coefficient"),
        (lambda: pickle.loads(pickle.dumps(FIT)).marginal_means("g"), "at= a value for 'x'"),
        (lambda: pickle.loads(pickle.dumps(FIT)).avg_slopes("x"), "Pass data"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()
