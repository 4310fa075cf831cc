import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk
from likely.data.labels import as_labels


def test_arms_get_their_shares():
    assert lk.randomize(100).counts.tolist() == [50, 50]
    assert lk.randomize(90, arms=[2, 1]).counts.tolist() == [60, 30]
    assert Counter(lk.randomize(10, {"old": 0.9, "new": 0.1})) == {"old": 9, "new": 1}
    assert lk.randomize(9, ["a", "b", "c"]).arms == ["a", "b", "c"]


def test_blocks_are_balanced_within_each_stratum():
    strata = pd.DataFrame({"site": list("abc") * 40, "old": np.arange(120) < 50})
    design = lk.randomize(120, {"a": 2, "b": 1}, strata, block_size=6, rng=0)
    for _, arms in strata.assign(arm=design).groupby(["site", "old"])["arm"]:
        running = (arms == "b").cumsum().to_numpy()[5::6]
        assert running.tolist() == list(range(2, 2 * len(running) + 1, 2))
    varied = lk.randomize(600, block_size=[2, 4, 6], rng=0)
    sizes = np.bincount(varied.blocks)[:-1]
    assert set(sizes) == {2, 4, 6}
    assert (np.bincount(varied.blocks, varied)[:-1] == sizes / 2).all()


@pytest.mark.parametrize(
    ("options", "assignments"),
    [({"n": 5}, 20), ({"n": 5, "block_size": 4}, 12), ({"n": 4, "strata": [0, 1, 1, 1]}, 12)],
)
def test_every_assignment_is_equally_likely(options, assignments):
    rng = np.random.default_rng(0)
    design = lk.randomize(**options)
    seen = Counter(tuple(design.redraw(rng)) for _ in range(1500))
    assert len(seen) == assignments
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_each_unit_has_the_planned_chance_when_shares_do_not_divide():
    design = lk.randomize(40_000, [5, 3, 2], strata=np.arange(40_000) // 4, rng=0)
    assert design.counts / 40_000 == approx([0.5, 0.3, 0.2], abs=0.004)


def test_a_design_reads_as_an_immutable_array():
    design = pickle.loads(pickle.dumps(lk.randomize(6, ["a", "b"], rng=1)))
    assert (np.asarray(design) == lk.randomize(6, ["a", "b"], rng=1).assignment).all()
    assert (design == "a").sum() == (design != "a").sum() == 3
    with pytest.raises(ValueError, match="read-only"):
        design.assignment[0] = "b"
    assert "Complete randomisation" in repr(design)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_the_balance_table(frame):
    rng = np.random.default_rng(0)
    age, sex = rng.normal(50, 9, 40), rng.choice(["f", "m"], 40)
    age[3] = np.nan
    design = lk.randomize(40, ["control", "treated"], rng=0)
    table = design.balance(frame({"age": age, "sex": sex}))
    assert list(table.index) == ["age", "age[missing]", "sex[f]", "sex[m]"]
    by_arm = pd.Series(age).groupby(design.assignment)
    difference = by_arm.mean().diff().iloc[1] / np.sqrt(by_arm.var().mean())
    assert table.loc["age"].tolist() == approx([*by_arm.mean(), difference])
    assert table.loc["sex[f]", "treated"] == approx((sex[design == "treated"] == "f").mean())


def test_the_test_redraws_from_the_same_design():
    design = lk.randomize(8, block_size=4, rng=2)
    outcome = np.array([1.2, 0.4, 2.2, 0.9, 7.5, 9.1, 8.0, 8.4]) + design.assignment
    rng = np.random.default_rng(0)
    possible = np.array(list({tuple(design.redraw(rng)) for _ in range(400)}))
    null = (2 * possible - 1) @ outcome / 4
    result = design.test(outcome, alternative="greater", resamples="exact")
    assert result.resamples == len(possible) == 36
    assert result.statistic == approx((2 * design.assignment - 1) @ outcome / 4)
    assert result.p_value == approx((null >= result.statistic - 1e-9).mean())


def test_the_test_holds_its_size_under_a_trend():
    rng = np.random.default_rng(1)
    outcome = np.arange(47) / 4 + rng.normal(size=47)
    design = lk.randomize(47, [2, 1, 1], strata=np.arange(47) % 2, block_size=[4, 8])
    few = {"resamples": 99, "rng": rng}
    p_values = [
        [drawn.test(outcome, **few), drawn.test(outcome, alternative="less", arms=(0, 2), **few)]
        for drawn in (design.redraw(rng) for _ in range(800))
    ]
    rejected = np.mean([[test.p_value <= 0.1 for test in row] for row in p_values], axis=0)
    assert rejected == approx(0.1, abs=0.033)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.randomize(0), "n must be"),
        (lambda: lk.randomize(8, 1), "arms must be"),
        (lambda: lk.randomize(8, [0, 1]), "pass a dict"),
        (lambda: lk.randomize(8, ["a", "a"]), "two different arms"),
        (lambda: lk.randomize(8, [2, 1], block_size=4), "multiple of 3"),
        (lambda: lk.randomize(8, strata=[1, 2]), "strata needs 8 labels"),
        (lambda: lk.randomize(8).test([1, 2]), "each of the 8 units"),
        (lambda: lk.randomize(8).test(range(8), arms=(0, 5)), "no arm"),
        (lambda: lk.randomize(9, 3).test(range(9), alternative="less"), "needs two arms"),
        (lambda: lk.randomize(8).balance({"age": [1]}), "'age' needs a value"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("scheme", "arms"),
    [
        ({}, "010001100000101000100110"),
        ({"block_size": 6}, "100100101000001100001001"),
        ({"strata": np.arange(24) % 5}, "001101000100010011011100"),
        ({"strata": np.arange(24) % 2, "block_size": [3, 6]}, "100001000011000100100011"),
    ],
)
def test_a_recorded_seed_gives_the_assignment_of_earlier_releases(scheme, arms):
    assert "".join(map(str, lk.randomize(24, [2, 1], **scheme, rng=7))) == arms


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
@pytest.mark.parametrize("offsets", [[0, 1, 2], [0, 3, 7], [0, 9, 255]])
@pytest.mark.parametrize("end", ["min", "max"])
def test_whole_labels_are_coded_in_their_order(dtype, offsets, end):
    edge = getattr(np.iinfo(dtype), end)
    levels = np.array(sorted(edge + (k if end == "min" else -k) for k in offsets), dtype)
    codes = np.random.default_rng(0).integers(3, size=300)
    labels = as_labels(levels[codes], "strata")
    assert labels.codes.tolist() == codes.tolist()
    assert labels.levels.tolist() == levels.tolist()


@pytest.mark.parametrize("low", [2**60, 2**64 - 9])
@pytest.mark.parametrize(
    "held",
    [
        lambda ids: ids.astype(object),
        lambda ids: ids.tolist(),
        lambda ids: [[each, 0] for each in ids.tolist()],
        lambda ids: pd.Series(ids).convert_dtypes(),
        lambda ids: pd.DataFrame({0: ids}),
        lambda ids: pl.DataFrame({"id": ids}),
        lambda ids: pl.DataFrame({"id": ids}).to_arrow(),
    ],
)
def test_huge_whole_labels_stay_apart(low, held):
    ids = np.array([low + 1, 5, low + 2, low] * 2, dtype=np.uint64)
    assert lk.randomize(8, strata=held(ids)).blocks.tolist() == [2, 0, 3, 1] * 2


def test_a_set_of_arms_is_taken_in_sorted_order():
    names = [f"dose {letter}" for letter in "abcdefgh"]
    assert list(lk.randomize(8, set(names), rng=0)) == list(lk.randomize(8, names, rng=0))


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_blocks_are_shuffled_as_numpy_would(bits):
    blocks = np.random.Generator(bits(3)).permuted(np.tile([0, 0, 1, 1, 2, 2], (50, 1)), axis=1)
    design = lk.randomize(298, 3, block_size=6, rng=np.random.Generator(bits(3)))
    assert design.assignment.tolist() == blocks.ravel()[:298].tolist()


def test_a_lone_block_takes_any_of_the_sizes():
    # Two units share an arm only in a block of four.
    assert {lk.randomize(2, block_size=[2, 4], rng=seed).counts.max() for seed in range(40)} == {
        1,
        2,
    }
