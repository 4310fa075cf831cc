"""The syntax of random and absorbed terms, and the codes that they hand to the core."""

import numpy as np
import pandas as pd
import pytest

import likely as lk
from likely.data.formula import parse_formula
from likely.data.frames import Frame
from likely.regression import storage
from likely.regression.families import choose_family
from likely.regression.preparation import prepare

DATA = {
    "y": [1.0, 2, 3, 4, 5, 7],
    "x": [0.5, 1, 2, 3, 5, 8],
    "a": ["u", "v", "u", "v", "w", "w"],
    "b": [10, 10, 30, 10, 30, 30],
    "f": ["p", "q", "q", "p", "p", "q"],
}


def prepared(formula, data=DATA, missing="raise"):
    gaussian = choose_family("gaussian", None, None, None)
    return prepare(formula, data, gaussian, {}, True, missing, False)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("x + (1 | g)", ["(1 | g)"]),
        ("(x|g) + x", ["(1 + x | g)"]),
        ("x + (x - 1 | g)", ["(0 + x | g)"]),
        ("x + (x + z || g)", ["(1 | g)", "(0 + x | g)", "(0 + z | g)"]),
        ("x + (1 | a/b/c)", ["(1 | a)", "(1 | a:b)", "(1 | a:b:c)"]),
        ("x + (1 | a:b) + (1 | b:a) + (1 | g) - (1 | g)", ["(1 | a:b)"]),
        ("x + (1 + (z > 1) | `my g`)", ["(1 + (z > 1) | `my g`)"]),
        ("x | a + b^c", ["a", "b^c"]),
    ],
)
def test_grouped_terms_are_read_as_in_lme4_and_fixest(text, labels):
    formula = parse_formula(f"y ~ {text}")
    assert [group.label for group in formula.groups] == labels
    assert [[v.text for v in term] for term in formula.terms] == [["x"]]
    assert formula.intercept == ("(" in text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x:(1 | g)", "cannot be part of another"),
        ("((1 | a) | g)", "cannot be part of another"),
        ("(0 | g)", "needs an intercept or a slope"),
        ("(1 | 1)", "names the groups"),
        ("(1 | y)", "both sides"),
        ("(offset(x) | g)", "An offset cannot"),
        ("x | a | b", "between absorbed"),
        ("x |", "needs a column"),
    ],
)
def test_malformed_grouped_terms_are_named(text, words):
    with pytest.raises(lk.InputError, match=words):
        parse_formula(f"y ~ {text}")


def test_a_dot_leaves_out_the_groups_and_a_test_in_brackets_stays_a_variable():
    assert prepared("y ~ . | a^b").model.encoder.names == ("x", "f[q]")
    assert not parse_formula("y ~ (x > 1 | x < 0)").groups


def test_codes_follow_the_sorted_levels_and_the_largest_term_comes_first():
    batch = prepared("y ~ (1 | b) + (1 | a:b) + (x + f | a)").rows().batch
    assert [each.term.name for each in batch.model.groups] == ["a", "a:b", "b"]
    slopes, crossed, single = batch.groups
    assert slopes.values[0] is None
    np.testing.assert_array_equal(slopes.values[1:], [DATA["x"], [0, 1, 1, 0, 0, 1]])
    assert crossed.codes.tolist() == [0, 2, 1, 2, 3, 3]
    assert single.codes.tolist() == [0, 0, 1, 0, 1, 1]


@pytest.mark.parametrize(
    "levels",
    [
        np.array([0, 1, 2, 3]),
        np.array([1, 2, 5, 4]),
        np.array([-7, 0, 10**12, 3]),
        np.array([2**62, 2**62 + 1, 2**62 + 2, 2**62 + 3]),
        np.array([0.5, 1, 2.5, 1.5]),
        np.array(["001", "002", "010", "003"]),
        pd.Categorical(["z", "m", "a", "b"], categories=["z", "m", "b", "a"]),
        pd.date_range("2020-01-01", periods=4),
    ],
)
def test_any_column_names_groups_and_a_new_level_has_no_code(levels):
    data = {"y": np.arange(5.0), "g": levels[[2, 0, 1, 0, 2]]}
    model = prepared("y ~ (1 | g)", data).model
    for own in (model, storage.model_from(storage.model_state(model))):
        [group] = own.for_prediction(Frame({"g": levels})).groups
        assert group.levels == 3
        assert group.codes[:3].tolist() == [0, 1, 2]
        assert not 0 <= group.codes[3] < 3


@pytest.mark.parametrize("declared", [False, True])
def test_very_many_labels_keep_the_same_order(declared):
    labels = [f"id{k}" for k in range(13_000)]
    column = pd.Categorical(labels[:0:-1], labels) if declared else labels[:0:-1]
    [group] = prepared("y ~ (1 | g)", {"y": np.zeros(12_999), "g": column}).model.groups
    assert group.grouping.labels()[0].tolist() == (labels[1:] if declared else sorted(labels[1:]))


def test_missing_groups_follow_the_missing_argument():
    data = DATA | {"b": [10, None, 30, 10, 30, 50], "x": [0, 1, 2, 3, 4, np.nan]}
    with pytest.raises(lk.InputError, match=r"b\[1\] is missing"):
        prepared("y ~ (1 | b)", data).rows()
    own = prepared("y ~ x + (1 | b)", data, "drop")
    assert own.dropped == 2
    assert own.model.groups[0].grouping.labels()[0].tolist() == [10, 30]


def test_batches_learn_the_same_groups():
    frame = pd.DataFrame(DATA)
    model = prepared("y ~ (1 | a:b)", lambda: (frame[k : k + 2] for k in (4, 0, 2))).model
    labels = [each.tolist() for each in model.groups[0].grouping.labels()]
    assert labels == [["u", "u", "v", "w"], [10, 30, 10, 30]]
