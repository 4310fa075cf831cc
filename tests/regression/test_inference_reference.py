"""Agreement with car, sandwich, clubSandwich and R's model building on public data."""

import functools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import likely as lk
from references import answers, dataset, each, numbers

R = answers("inference")
FITS = R["fits"]
close = functools.partial(assert_allclose, rtol=1e-6)


def fit_case(case, formula=None):
    frame, formula = dataset(f"{case['data']}.csv"), formula or case["formula"]
    if case["family"] == "lm":
        return lk.lm(formula, frame, weights=case.get("weights"))
    return lk.glm(formula, frame, case["family"].lower(), weights=case.get("weights"))


def robust(fit, *arguments, **options):
    """Some of these sandwiches leave other coefficients than the checked ones with no error."""
    with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
        return fit.robust(*arguments, **options)


def check_table(table, want):
    assert list(table) == ["df", "deviance", "statistic", "p_value"]
    for column, values in want.items():
        close(table[column], numbers(values), err_msg=column)


@each(FITS)
@pytest.mark.parametrize("kind", [2, 3])
def test_tables_of_types_2_and_3_are_cars(case, kind):
    fit, want = fit_case(case), case["expect"]
    check_table(fit.anova(type=kind), want[f"type{kind}"])
    check_table(fit.robust("hc2").anova(type=kind), want[f"type{kind}_hc2"])
    if f"type{kind}_f" in want:
        check_table(fit.anova("f", type=kind), want[f"type{kind}_f"])


@pytest.mark.parametrize("coding", ["Sum", "Helmert", "Poly", "ref='F2'"])
def test_type_3_does_not_depend_on_the_coding(coding):
    [case] = [case for case in FITS if case["id"] == "three factors"]
    fit = fit_case(case, case["formula"].replace("Age", f"C(Age, {coding})"))
    check_table(fit.anova(type=3), case["expect"]["type3"])


@each(FITS)
def test_diagnostics_are_rs(case):
    fit, want, rows = fit_case(case), case["expect"], [0, 1, 2, 3, -1]
    close(fit.residuals("studentized")[rows], want["studentized"])
    close(fit.dfbetas()[rows][:, want["places"]], want["dfbetas"], atol=1e-9)
    close(fit.robust("hc2").se[want["places"]], want["hc2"])
    if "vif" in want:
        close(fit.vif(), want["vif"])
        assert list(fit.vif().index) == fit.terms


@each(case for case in FITS if "cluster" in case)
def test_two_way_clusters_are_sandwichs(case):
    fit, want = fit_case(case), case["expect"]
    for kind in ("hc0", "hc1"):
        cov = robust(fit, kind, cluster=case["cluster"]).cov
        close(cov[np.ix_(want["places"], want["places"])], want[f"two_way_{kind}"])


@each(case for case in FITS if "cluster" in case)
def test_cr2_is_club_sandwichs(case):
    fit = robust(fit_case(case), "cr2", cluster=case["cluster"][0])
    want, places = case["expect"]["cr2"], case["expect"]["places"]
    close(fit.se[places], want["se"])
    close(fit.p_values[places], want["p_value"], rtol=1e-5)
    names = [fit.names[j] for j in places]
    close([fit.test(name).df_resid for name in names], want["df"])
    joint = fit.test(names[-2:])
    close([joint.statistic / 2, joint.df_resid, joint.p_value], want["joint"])
    close(fit.test({names[-1]: 1, names[-2]: -2}).p_value, want["contrast"])


@each(case for case in FITS if "add" in case)
@pytest.mark.parametrize(("test", "key"), [("lrt", "add1_chisq"), ("f", "add1_f")])
def test_add1_is_rs(case, test, key):
    found = fit_case(case).add1(case["add"], test)["p_value"]
    close(sorted(found), sorted(case["expect"][key].values()))


@each(R["steps"])
@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
def test_step_chooses_as_r_does(case):
    chosen = fit_case(case).step(case.get("scope"), k=case["k"])
    assert chosen.terms == case["expect"]["terms"]
    close(chosen.aic, case["expect"]["aic"])


def test_compare_gives_quasi_families_the_f_test():
    formulas = ["Days ~ Eth", "Days ~ Eth + Age", "Days ~ Eth * Age + Sex"]
    fits = [lk.glm(formula, dataset("quine.csv"), "quasipoisson") for formula in formulas]
    table = lk.compare(*fits)
    assert table["model"].tolist() == formulas
    close(table[["statistic", "p_value"]][1:].T, [R["quasi"]["f"], R["quasi"]["p_value"]])
    chi_squared = lk.compare(*fits, test="lrt", labels=list("abc"))
    close(chi_squared["statistic"], table["statistic"] * table["df"])
    assert chi_squared["model"].tolist() == list("abc")
