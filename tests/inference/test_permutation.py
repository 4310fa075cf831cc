import itertools
import math
from collections import Counter
from fractions import Fraction
from functools import partial

import exact_oracles as oracles
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk
from references import answers, dataset, each, hard_cases

REFERENCE = answers("tests")
HARD = hard_cases("resampling")
STATISTICS = ["mean_difference", "median_difference", "welch_t", "rank_sum"]
SIDES = {"less": "p_less", "greater": "p_greater", "two-sided": "p_doubled"}


def tails(test, *data, resamples="exact", **options):
    sides = ("less", "greater")
    return tuple(test(*data, alternative=s, resamples=resamples, **options).p_value for s in sides)


def check_against_r(expect, x, y, **options):
    for alternative, key in SIDES.items():
        result = lk.permutation_test(x, y, alternative=alternative, resamples="exact", **options)
        assert result.p_value == approx(expect[key], rel=1e-12)
        assert result.statistic == approx(expect["mean_difference"], rel=1e-12)
        assert (result.exact, result.mc_error) == (True, 0)
        assert result.resamples == expect["arrangements"]
    drawn = lk.permutation_test(x, y, resamples=99_999, rng=1, **options)
    assert drawn.p_value == approx(expect["p_doubled"], abs=4 * drawn.mc_error)


@each(REFERENCE["permutation_two_sample"] + REFERENCE["permutation_stratified"])
def test_two_samples_match_r(case):
    data = dataset(case["data"])
    x, y = (data[data[case["group"]] == level] for level in case["levels"])
    strata = (x[case["strata"]], y[case["strata"]]) if "strata" in case else None
    check_against_r(case["expect"], x[case["value"]], y[case["value"]], strata=strata)


@each(REFERENCE["permutation_paired"])
def test_pairs_match_r(case):
    data = dataset(case["data"])
    check_against_r(case["expect"], data[case["x"]], data[case["y"]], paired=True)


def test_the_p_value_is_never_zero():
    case = HARD["permutation-p-zero"]
    given = {key: case["input"][key] for key in ("x", "y", "statistic", "alternative", "resamples")}
    for seed in range(5):
        assert lk.permutation_test(**given, rng=seed).p_value == case["right"]["pvalue"]


def test_a_nan_is_an_error():
    given = HARD["permutation-nan"]["input"]
    with pytest.raises(lk.InputError, match=r"x\[2\] is NaN"):
        lk.permutation_test(given["x"], given["y"], resamples="exact")


# Thirds and sevenths tie only to rounding, tenths are decimals, and an offset coarsens both.
GRIDS = [(1, 0), (10, 0), (3, 0), (7, 1000), (10, 10**9)]


@pytest.mark.parametrize("scheme", ["free", "strata", "pairs"])
@pytest.mark.parametrize("name", STATISTICS)
def test_ties_are_those_of_exact_arithmetic(name, scheme):
    rng = np.random.default_rng(len(name) + len(scheme))
    for denominator, offset in GRIDS * 2:
        sizes = (5, 5) if scheme == "pairs" else rng.integers(2, 5, 2)
        x, y = (
            [offset + Fraction(int(v), denominator) for v in rng.integers(0, 6, n)] for n in sizes
        )
        labels = [[i % 2 if scheme == "strata" else 0 for i in range(n)] for n in sizes]
        labels = [list(range(5))] * 2 if scheme == "pairs" else labels
        options = {"paired": True} if scheme == "pairs" else {"strata": labels}
        want = oracles.two_sample_tails(getattr(oracles, name), x, y, labels[0] + labels[1])
        data = np.array(x, dtype=float), np.array(y, dtype=float), name
        assert tails(lk.permutation_test, *data, **options) == approx(want, rel=1e-12)
        drawn = tails(lk.permutation_test, *data, resamples=20_000, rng=rng, **options)
        assert drawn == approx(want, abs=0.016)


@pytest.mark.parametrize(("denominator", "offset"), GRIDS)
def test_signed_ranks_and_functions_judge_ties_alike(denominator, offset):
    rng = np.random.default_rng(denominator)
    x, y = ([offset + Fraction(int(v), denominator) for v in rng.integers(0, 5, 7)] for _ in "xy")
    data = np.array(x, dtype=float), np.array(y, dtype=float)
    twins = {
        "signed_rank": oracles.signed_rank,
        lambda x, y: x.mean() - y.mean(): oracles.mean_difference,
        lambda x, y, axis: np.median(x - y, axis): lambda x, y: sorted(np.subtract(x, y))[3],
    }
    for statistic, twin in twins.items():
        want = oracles.two_sample_tails(twin, x, y, [*range(7)] * 2)
        assert tails(lk.permutation_test, *data, statistic, paired=True) == approx(want)


def test_statistics_have_their_usual_values():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(3, 40)).round(1)
    groups = np.arange(120) // 40
    pooled = np.concatenate([x, y, z])
    signed = stats.wilcoxon((x - y).round(1), alternative="greater").statistic
    for result, want in [
        (lk.permutation_test(x, y[:31], "median_difference"), np.median(x) - np.median(y[:31])),
        (lk.permutation_test(x, y[:31], "welch_t"), stats.ttest_ind(x, y[:31], equal_var=False)[0]),
        (lk.permutation_test(x, y, "rank_sum"), stats.mannwhitneyu(x, y).statistic + 820),
        (lk.permutation_test(x, y, "signed_rank", paired=True), signed),
        (lk.k_sample_test(pooled, groups), stats.f_oneway(x, y, z).statistic),
        (lk.k_sample_test(pooled, groups, "kruskal_wallis"), stats.kruskal(x, y, z).statistic),
        (lk.correlation_test(x, y), stats.pearsonr(x, y).statistic),
        (lk.correlation_test(x, y > 0), stats.pearsonr(x, y > 0).statistic),
        (lk.correlation_test(x, y, "spearman"), stats.spearmanr(x, y).statistic),
    ]:
        assert result.statistic == approx(want, rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("sizes", [(70, 61), (3, 500), (400, 37)])
def test_draws_agree_with_a_function_of_the_same_draws(sizes):
    rng = np.random.default_rng(sizes)
    x, y = (rng.exponential(size=n) for n in sizes)
    strata = tuple(np.arange(n) % 3 for n in sizes)
    twins = {
        "mean_difference": lambda x, y, axis: x.mean(axis) - y.mean(axis),
        "median_difference": lambda x, y, axis: np.median(x, axis) - np.median(y, axis),
        "welch_t": lambda x, y, axis: stats.ttest_ind(x, y, axis=axis, equal_var=False),
    }
    for name, twin in twins.items():
        ours, theirs = (
            lk.permutation_test(x, y, one, strata=strata, resamples=999, rng=5)
            for one in (name, twin)
        )
        assert ours.p_value == theirs.p_value


@pytest.mark.parametrize(("size", "chosen"), [(6, 3), (64, 2), (65, 63), (130, 1), (90, 2)])
def test_every_subset_is_equally_likely(size, chosen):
    seen = Counter()

    def record(x, y):
        seen[x.tobytes()] += 1
        return 0

    subsets = math.comb(size, chosen)
    values = np.arange(size)
    lk.permutation_test(values[:chosen], values[chosen:], record, resamples=15 * subsets, rng=0)
    assert 0.001 < stats.chisquare([*seen.values()] + [0] * (subsets - len(seen))).pvalue < 0.999


@pytest.mark.parametrize("sizes", [(500, 500), (130, 870), (900, 333), (5000, 200)])
def test_large_draws_follow_the_hypergeometric_distribution(sizes):
    rng = np.random.default_rng(sizes)
    # Sorted data would expose a sampler that favours some positions.
    x, y = (np.sort(rng.random(n) < 0.3) for n in sizes)
    null = stats.hypergeom(sum(sizes), x.sum() + y.sum(), len(x))
    want = null.cdf(x.sum()), null.sf(x.sum() - 1)
    assert tails(lk.permutation_test, x, y) == approx(want, rel=1e-10)
    assert tails(lk.permutation_test, x, y, resamples=200_000, rng=1) == approx(want, abs=0.004)


@pytest.mark.parametrize("seed", range(6))
def test_convolution_counts_every_subset(seed):
    rng = np.random.default_rng(seed)
    strata = 1 + seed % 3
    x = [rng.integers(-5, 25, rng.integers(1, 25)) + 4 * seed for _ in range(strata)]
    y = [rng.integers(-5, 25, rng.integers(20, 30)) for _ in range(strata)]
    null = Counter({0: 1})
    for first, second in zip(x, y, strict=True):
        part, before, null = (
            oracles.sum_counts([*map(int, [*first, *second])], len(first)),
            null,
            Counter(),
        )
        for (s, m), (t, n) in itertools.product(before.items(), part.items()):
            null[s + t] += m * n
    observed = sum(map(sum, x))
    less = sum(n for s, n in null.items() if s <= observed) / null.total()
    greater = sum(n for s, n in null.items() if s >= observed) / null.total()
    labels = tuple(np.arange(strata).repeat([*map(len, sample)]) for sample in (x, y))
    got = tails(
        lk.permutation_test, np.concatenate(x) / 100, np.concatenate(y) / 100, strata=labels
    )
    assert got == approx((less, greater), rel=1e-12, abs=0)


def test_exact_tests_reach_large_samples_and_far_tails():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 120))
    exact = {"resamples": "exact"}
    want = stats.mannwhitneyu(x[:60], y[:70], method="exact").pvalue
    assert lk.permutation_test(x[:60], y[:70], "rank_sum", **exact).p_value == approx(want)
    want = stats.wilcoxon(x[:50], y[:50], method="exact").pvalue
    got = lk.permutation_test(x[:50], y[:50], "signed_rank", paired=True, **exact)
    assert got.p_value == approx(want)
    apart = lk.permutation_test(x + 20, y, "rank_sum", "greater", **exact)
    assert apart.p_value * math.comb(240, 120) == approx(1, rel=1e-12)
    clicks = np.arange(300_000) < 9_900, np.arange(200_000) < 5_000
    want = stats.hypergeom(500_000, 14_900, 300_000).sf(9_899)
    got = lk.permutation_test(*clicks, alternative="greater", **exact)
    assert got.p_value == approx(want, rel=1e-8, abs=0)


@pytest.mark.parametrize("name", STATISTICS[:3])
@pytest.mark.parametrize("sizes", [(10, 10), (2, 400), (398, 2)])
def test_enumeration_in_shares_misses_nothing(name, sizes):
    rng = np.random.default_rng(sizes)
    x, y = (rng.normal(size=n) for n in sizes)
    less, greater = tails(lk.permutation_test, x, y, name)
    if name != "median_difference":
        assert less + greater == approx(1 + 1 / math.comb(sum(sizes), sizes[0]), rel=1e-12)
    drawn = tails(lk.permutation_test, x, y, name, resamples=200_000, rng=0)
    assert drawn == approx((less, greater), abs=0.004)


@pytest.mark.parametrize("strata", [[0] * 7, [0, 1, 0, 1, 0, 1, 1]])
@pytest.mark.parametrize(("denominator", "offset"), GRIDS)
def test_sibling_forms_match_exact_arithmetic(denominator, offset, strata):
    rng = np.random.default_rng(denominator + offset)
    x, y = ([offset + Fraction(int(v), denominator) for v in rng.integers(0, 5, 7)] for _ in "xy")
    first, second, groups = np.array(x, dtype=float), np.array(y, dtype=float), list("aabbccc")

    def between(labels):
        samples = [[v for v, g in zip(y, labels, strict=True) if g == one] for one in "abc"]
        return sum(sum(sample) ** 2 / len(sample) for sample in samples)

    want = oracles.tails(between, groups, strata)[1]
    for statistic in (
        "f",
        lambda *samples: sum(len(s) * (s - offset).mean() ** 2 for s in samples),
    ):
        test = lk.k_sample_test
        assert test(second, groups, statistic, strata, "exact").p_value == approx(want)
        assert test(second, groups, statistic, strata, rng=0).p_value == approx(want, abs=0.02)

    for statistic, scores, others in [
        ("pearson", x, y),
        (lambda x, y, axis: ((x - offset) * (y - offset)).sum(axis), x, y),
        ("spearman", oracles.ranks(x), oracles.ranks(y)),
    ]:
        want = oracles.tails(lambda moved, by=others: np.dot(moved, by), scores, strata)
        data = lk.correlation_test, first, second, statistic
        assert tails(*data, strata=strata) == approx(want)
        assert tails(*data, strata=strata, resamples=9999, rng=0) == approx(want, abs=0.02)


def test_long_shuffles_follow_the_classical_distributions():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(2, 20_001))
    groups = rng.integers(0, 4, len(x))
    for got, want in [
        (lk.correlation_test(x, y, resamples=1999, rng=0), stats.pearsonr(x, y)),
        (
            lk.k_sample_test(x, groups, resamples=1999, rng=0),
            stats.f_oneway(*(x[groups == g] for g in range(4))),
        ),
    ]:
        assert got.p_value == approx(want.pvalue, abs=4 * got.mc_error)


def null_tests(rng):
    x, y = rng.lognormal(size=(2, 80))
    level, few = np.arange(80) % 4, {"resamples": 99, "rng": rng}
    for name in STATISTICS:
        yield lk.permutation_test(x[:15], y, name, "greater", **few)
    yield lk.permutation_test(x + level, y + level, "signed_rank", "less", paired=True, **few)
    shifted = x[:7] + 5 * level[:7], y + 5 * level
    yield lk.permutation_test(*shifted, alternative="less", strata=(level[:7], level), **few)
    yield lk.correlation_test(x, y, alternative="greater", **few)
    yield lk.k_sample_test(x, level, **few)


def test_each_test_holds_its_size():
    rng = np.random.default_rng(7)
    p_values = np.array([[test.p_value for test in null_tests(rng)] for _ in range(1000)])
    assert (p_values <= 0.05).mean(axis=0) == approx(0.05, abs=3.3 * math.sqrt(0.0475 / 1000))


def test_a_seed_gives_one_result_on_any_thread_count():
    x, y = np.random.default_rng(0).normal(size=(2, 300))

    def results(threads):
        with lk.set_threads(threads):
            tests = [lk.permutation_test(x, y, name, rng=3) for name in STATISTICS]
            tests += [lk.correlation_test(x, y, rng=3), lk.k_sample_test(x, y.round(), rng=3)]
            tests += [lk.permutation_test(x[:80], y[:80], "rank_sum", resamples="exact")]
            tests += [lk.permutation_test(x[:11], y[:11], "welch_t", resamples="exact")]
        return [test.p_value for test in tests]

    assert results(1) == results(2) == results(5)


@pytest.mark.parametrize("name", STATISTICS)
def test_the_form_of_the_data_does_not_matter(name):
    x, y = np.random.default_rng(1).integers(1, 9, size=(2, 8))
    want = lk.permutation_test(x, y, name, resamples="exact").p_value
    for form in [
        lambda v: (v / 10).astype(np.float32),
        lambda v: (100.1 + v / 10) - 100.1 if name != "rank_sum" else v / 10,
        lambda v: v * 1e300,
        lambda v: v * 1e-300,
        lambda v: v + 2**52,
        lambda v: (v * 30).astype(np.uint8),
        lambda v: pd.Series(v, index=v, dtype="Int64"),
        lambda v: pl.DataFrame({"v": v}),
    ]:
        assert lk.permutation_test(form(x), form(y), name, resamples="exact").p_value == want


def test_degenerate_samples():
    for name in STATISTICS:
        assert lk.permutation_test([0.1] * 30, [0.1] * 40, name).p_value == 1
    assert lk.permutation_test([2] * 30, [2] * 40, resamples="exact").p_value == 1
    apart = lk.permutation_test([1 / 3] * 4, [1 / 7] * 5, "welch_t", "greater", resamples="exact")
    assert (apart.statistic, apart.p_value) == (math.inf, 1 / 126)
    x, y = np.random.default_rng(0).normal(size=(2, 5))
    far = lk.permutation_test(x + 1e12, y, "welch_t", "greater", resamples="exact")
    assert far.p_value == 1 / 252


def test_a_function_may_take_rows_and_sees_strata_in_place():
    x, y = np.array([[0.0, 1], [1, 5], [0, 2]]), np.array([[1.0, 3], [0, 4], [1, 9]])

    def second_column(a, b):
        assert (a[:, 0] == x[:, 0]).all()
        return a[:, 1].mean() - b[:, 1].mean()

    options = {"strata": (x[:, 0], y[:, 0]), "resamples": "exact"}
    want = lk.permutation_test(x[:, 1], y[:, 1], **options).p_value
    assert lk.permutation_test(x, y, second_column, **options).p_value == want


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": []}, "x is empty"),
        ({"y": [1, np.inf]}, r"y\[1\] is inf"),
        ({"statistic": "mean_diff"}, "Did you mean 'mean_difference'"),
        ({"statistic": "signed_rank"}, "needs pairs"),
        ({"statistic": lambda x, y: np.nan}, "gave NaN"),
        ({"statistic": lambda x, y: x}, "one number"),
        ({"alternative": "two_sided"}, "Did you mean 'two-sided'"),
        ({"resamples": "all"}, "count or 'exact'"),
        ({"paired": True}, "x has 3 values and y has 4"),
        ({"strata": [1, 2, 3]}, "must be a pair"),
        ({"strata": ([1, 2], [1, 1, 2, 2])}, r"strata\[0\] needs 3 labels"),
        ({"strata": (["a", None, "b"], list("aabb"))}, r"strata\[0\]\[1\] is missing"),
        ({"strata": ([1, 1, 2], list("1122"))}, "nothing can be rearranged"),
        ({"x": np.sqrt(range(40)), "y": np.sqrt(range(40)), "resamples": "exact"}, "1.1e23 arr"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.permutation_test(**{"x": [1, 2, 3], "y": [2, 3, 4, 5], **options})


@pytest.mark.parametrize(
    "test",
    [
        lambda x, y: lk.correlation_test(x, y, rng=0),
        lambda x, y: lk.correlation_test(x, range(8), strata=y, rng=0),
        lambda x, y: lk.k_sample_test(x, y, rng=0),
        lambda x, y: lk.k_sample_test(x, [0, 1] * 4, strata=y, rng=0),
        lambda x, y: lk.permutation_test(x, y, paired=True, rng=0),
        lambda x, y: lk.permutation_test(x, [1, 2], strata=(y, [0, 1]), rng=0),
        lambda x, y: lk.permutation_test([1, 2], x, strata=([0, 1], y), rng=0),
        lambda x, y: lk.randomize(8, strata=y, rng=0).test(x, rng=0),
        lambda x, y: lk.randomize(8, strata=y, rng=0).balance(x),
    ],
)
def test_paired_series_need_one_index(test):
    x, y = pd.Series([3, 1, 4, 1, 5, 9, 2, 6]), pd.Series([0, 0, 0, 0, 1, 1, 1, 1])
    assert repr(test(x, y)) == repr(test(x, y.to_numpy()))
    with pytest.raises(lk.InputError, match="index of"):
        test(x, y[::-1])


def test_slices_of_one_table_pair_by_position():
    values = pd.Series(np.random.default_rng(0).normal(size=16))
    before, after = values[::2], values[1::2]
    for test in (lk.correlation_test, partial(lk.permutation_test, paired=True)):
        wanted = test(before.to_numpy(), after.to_numpy(), rng=0)
        assert test(before, after, rng=0).p_value == wanted.p_value
