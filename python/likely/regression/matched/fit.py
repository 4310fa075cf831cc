"""The result of `glm(..., strata=)`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np

from likely import pickling
from likely._native import core
from likely._types import Floats
from likely.data.design.model import Batch
from likely.data.frames import Frame
from likely.errors import InputError, check_choice
from likely.regression import storage
from likely.regression.families import Family
from likely.regression.fit import GLMFit
from likely.regression.inference import clusters, comparison, sandwich
from likely.regression.integrated import penalised_part, refuse_pair
from likely.regression.matched.rows import MatchedBatch, MatchedRows, within_sets
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.means import Means
from likely.regression.partition import refuse_batches
from likely.regression.predictor import Predictor
from likely.regression.preparation import Prepared
from likely.regression.separation import maximise
from likely.results.figures import plotted_by
from likely.results.fit import Fit
from likely.results.report import Report, show

_NO_BASELINE = (
    "the conditional likelihood estimates no baseline risk, so there are only odds ratios. Use "
    "contrast(), table(ratios=True) or predict(scale='link')"
)
_NO_ROW_INFLUENCE = "the rows of a set are not independent, so one row has no influence of its own"


def _refuse(what: str, reason: str) -> NoReturn:
    raise InputError(f"{what} does not go with strata=: {reason}.")


def _unavailable(name: str, reason: str) -> Callable[..., Any]:
    def method(*_: Any, **__: Any) -> NoReturn:
        _refuse(name, reason)

    method.__doc__ = f"Raises `InputError`, since {reason}."
    return method


def check_strata(family: Family, others: Mapping[str, Any]) -> None:
    """`others` says which of the features that do not go with strata the call has."""
    if (family.name, family.link) != ("binomial", "logit"):
        what = f"family={family.name!r}" if family.name != "binomial" else f"link={family.link!r}"
        _refuse(what, "it needs family='binomial' with the logit link")
    for name in filter(others.get, others):
        counts = ". Give counts as frequencies= or trials=" * (name == "weights=")
        _refuse(name, f"the fit maximises the plain conditional likelihood{counts}")


class _Differences(Predictor):
    """A linear predictor of which only differences within a set mean anything."""

    @property
    def means(self) -> Means:
        _refuse("A probability", _NO_BASELINE)

    def describe(self, batch: Batch, quantity: str, *more: Any, **options: Any) -> Floats:
        if quantity not in ("link", "variance", "score"):
            _refuse("A probability", _NO_BASELINE)
        return super().describe(batch, quantity, *more, **options)

    def _check(self, batch: Batch, values: Floats) -> None:
        # A column that is constant within sets has values in every row, and they cancel.
        Predictor._check(replace(self, aliases=None), batch, values)


class ConditionalFit(GLMFit):
    """Conditional logistic regression: what `glm` returns with `strata=`.

    It has no intercept, and `loglik` is conditional on the number of cases in each set. Tests,
    limits and model building are those of a `GLMFit`. Whatever needs a baseline risk is refused.

    Attributes:
        n_strata: The number of sets.
        n_informative: Those with both a case and a control. The others do not affect the fit.

    Examples:
        >>> exposed = [1, 0] * 6 + [0, 1] * 2
        >>> data = {"case": [1, 0] * 8, "exposed": exposed, "pair": np.arange(16) // 2}
        >>> fit = lk.glm("case ~ exposed", data, family="binomial", strata="pair")
        >>> np.exp(fit.coef).round(6), fit.n_strata
        (array([3.]), 8)
    """

    _kind = "conditional_logit"
    n_strata: int
    n_informative: int

    plot = plotted_by("coefficients", "profile")

    leverage = _unavailable("leverage", _NO_ROW_INFLUENCE)
    cooks_distance = _unavailable("cooks_distance", _NO_ROW_INFLUENCE)
    dfbetas = _unavailable("dfbetas", _NO_ROW_INFLUENCE)
    avg_predictions = _unavailable("avg_predictions", _NO_BASELINE)
    avg_comparisons = _unavailable("avg_comparisons", _NO_BASELINE)
    avg_slopes = _unavailable("avg_slopes", _NO_BASELINE)
    marginal_means = _unavailable("marginal_means", _NO_BASELINE)
    relativities = _unavailable("relativities", _NO_BASELINE)
    evaluate = _unavailable("evaluate", _NO_BASELINE)
    calibration = _unavailable("calibration", _NO_BASELINE)
    dose = _unavailable("dose", _NO_BASELINE)

    @classmethod
    def _of(cls, prepared: Prepared) -> Self:
        family, formula = prepared.family, prepared.model.encoder.formula
        if (
            part := "absorbed effects"
            if formula and formula.absorbed
            else penalised_part(prepared.model, None)
        ):
            raise refuse_pair("strata=", part, "Use plain terms, such as C(g) or ns(x, 4).")
        if not isinstance(prepared.table, Frame):
            refuse_batches("strata=")
        model = within_sets(prepared.model)
        rows = MatchedRows(MatchedBatch(model.batch(prepared.table), family))
        if not rows.informative.any():
            raise InputError(
                "No set of strata= has both a case and a control, so the "
                f"{len(rows.informative):,} sets say nothing. Check the column of sets."
            )
        maximum = require_found(maximise(Problem(rows, family)), family)
        sets = [len(rows.informative), int(rows.informative.sum())]
        return cls(family, model, maximum, rows, prepared.dropped, sets=sets)

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        super()._derive(family, maximum, settings)
        count, informative = map(int, settings["sets"])
        self._set(n_strata=count, n_informative=informative, df_resid=self.df_resid - count)

    @property
    def _sets(self) -> MatchedRows:
        rows = self._data
        assert isinstance(rows, MatchedRows)
        return rows

    def _predictor(self) -> Predictor:
        return _Differences(**vars(super()._predictor()))

    def _excess(self) -> Floats:
        """The cases less their conditional mean, in the order of the sets."""
        maximum = self._maximum
        coef = maximum.basis.from_centred(maximum.coef)
        request = core.glm.Request(
            self._family.native, maximum.basis, "basis", coef, separating=maximum.separating
        )
        return np.nan_to_num(self._sets.source.residuals(request))

    def _in_data_order(self, values: Floats) -> Floats:
        batch = self._sets.batch
        return batch.only_used(batch.by_row(values))

    def predict(self, data: Any = None, scale: str = "link", **options: Any) -> Any:
        """The linear predictor. The difference between two rows of a set is their log odds ratio.

        Args:
            data: New rows, which need no set. By default, the rows that the fit used.
            scale: "link" or "terms". For the fit's own rows, "response" is the probability that a
                row is a case, given the number of cases in its set.
            **options: As in `GLMFit.predict`.

        Returns:
            An array with a value for each row. It is not centred.

        Examples:
            >>> exposed = [1, 0] * 6 + [0, 1] * 2
            >>> data = {"case": [1, 0] * 8, "exposed": exposed, "pair": np.arange(16) // 2}
            >>> fit = lk.glm("case ~ exposed", data, family="binomial", strata="pair")
            >>> fit.predict({"exposed": [0, 1]}).round(3)
            array([0.   , 1.099])
            >>> fit.predict(scale="response")[:2].round(3)
            array([0.75, 0.25])
        """
        if scale != "response":
            return super().predict(data, scale, **options)
        if (
            data is not None
            or any(options.get(name) is not None for name in ("offset", "exposure"))
            or options.get("exclude")
        ):
            _refuse("scale='response' for new rows", _NO_BASELINE)
        source = self._sets.source
        return self._in_data_order(np.clip((source.cases - self._excess()) / source.units, 0, 1))

    def predict_interval(
        self, data: Any = None, level: float = 0.95, scale: str = "link", **options: Any
    ) -> Any:
        """The linear predictor with its standard error and limits, as in `GLMFit`."""
        if scale == "response":
            _refuse("predict_interval(scale='response')", _NO_BASELINE)
        return super().predict_interval(data, level, scale, **options)

    def residuals(self, kind: str = "response", *, rng: Any = None) -> Floats:
        """Each row's response less its probability, given the number of cases in its set.

        Args:
            kind: "response", or "pearson" to divide by the standard deviation.
            rng: Not used.

        Returns:
            An array with a value for each row used.
        """
        if kind in ("deviance", "working", "quantile", "studentized"):
            _refuse(
                f"kind={kind!r}", "the likelihood is of whole sets. Use 'response' or 'pearson'"
            )
        check_choice("kind", kind, ("response", "pearson"))
        batch = self._sets.batch
        values = self._in_data_order(self._excess() / batch.source.units)
        if kind == "response":
            return values
        mean, trials = self.predict(scale="response"), batch.columns.get("trials")
        variance = mean * (1 - mean) / (1 if trials is None else batch.only_used(trials))
        return np.asarray(values / np.sqrt(np.where(variance > 0, variance, np.inf)))

    def robust(self, kind: str = "hc0", *, cluster: Any = None) -> Self:
        """The same fit with a sandwich covariance, in which each set is one observation.

        Args:
            kind: "hc0" or "hc1".
            cluster: As in `GLMFit.robust`. A cluster must hold whole sets.

        Returns:
            A fit whose errors, tests and limits all use the sandwich.
        """
        kind = kind.lower() if isinstance(kind, str) else kind
        if kind in ("hc2", "hc3", "cr2"):
            _refuse(f"kind={kind!r}", "rows have no leverage. Use 'hc0' or 'hc1'")
        check_choice("kind", kind, ("hc0", "hc1"))
        for way in [] if cluster is None else clusters.ways_of(cluster, self._data):
            self._sets.cluster_of_set(clusters.labels_of(self._sets.batch, way)[0].codes)
        new = sandwich.robust(self, "hc0", cluster)
        if kind == "hc1":
            free, own = self.n_strata - self._rank, dict(new._settings)
            scale = (self.n_strata - (cluster is not None)) / free if free > 0 else math.nan
            own |= {name: scale * own[name] for name in ("sandwich", "rounding")}
            own["errors"] = own["errors"].replace("HC0", "HC1")
            new = type(self)(
                self._family, self._model, self._maximum, self._rows, self.n_dropped, **own
            )
        new._set(_robust_again=lambda other: other.robust(kind, cluster=cluster))
        return new

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report of `GLMFit.summary`, with the sets."""
        report = super().summary(level, max_rows=max_rows)
        idle, facts = self.n_strata - self.n_informative, dict[str, object]()
        for name, value in report.facts.items():
            if name == "Deviance":
                facts["Sets"] = show(self.n_strata) + f" ({idle:,} uninformative)" * (idle > 0)
            elif name == "Log-likelihood":
                facts[name] = f"{show(value)} (conditional; null {show(-self.null_deviance / 2)})"
            elif name not in ("Null deviance", "Dispersion"):
                facts[name] = value
        return replace(report, title="Conditional logistic regression", facts=facts)

    def _unconditional(self) -> GLMFit:
        """The same coefficients as a logistic model, whose deviance tells sets of rows apart."""
        maximum, deviance = self._maximum, math.nan
        if self._rows is not None:
            basis = core.glm.Basis(maximum.basis.parts()[0], (), None)
            request = core.glm.Request(
                self._family.native, basis, "basis", maximum.coef, "none", maximum.separating
            )
            deviance = core.glm.evaluate(self._sets.batch.rows, request).deviance
        return GLMFit(self._family, self._model, maximum._replace(deviance=deviance), self._rows, 0)

    def _check_comparable(self, other: Fit) -> None:
        if not isinstance(other, ConditionalFit):
            _refuse(
                "Comparing with an unconditional fit", "the likelihoods are of different things"
            )
        super()._check_comparable(other)
        if self._rows is not None and other._rows is not None and self._sets.regroups(other._sets):
            raise InputError(
                "The fits have different strata=, so their likelihoods do not compare."
            )

    def _check_same_rows(self, other: Fit) -> None:
        if isinstance(other, ConditionalFit):
            self._unconditional()._check_same_rows(other._unconditional())

    def _ratio_against(self, smaller: Fit) -> float:
        assert isinstance(smaller, ConditionalFit)
        nested = comparison.spans(self._unconditional(), smaller._unconditional())
        return smaller.deviance - self.deviance if nested else math.nan

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        state = pickling.upgraded(cls, state)
        family, model = Family(**state["family"]), within_sets(storage.model_from(state["model"]))
        maximum = storage.maximum_from(state["maximum"], len(model.encoder.names), family)
        return cls(family, model, maximum, None, state["n_dropped"], **state["settings"])
