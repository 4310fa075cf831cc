"""What plain and penalised GLM fits share: the model, its predictions, and saving."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from likely import pickling
from likely._types import Array, Floats, Indices
from likely.data.design.model import Batch, Model, Roles
from likely.data.design.naming import terms_named
from likely.data.factors import Level
from likely.errors import InputError, check_choice
from likely.regression import design_tables, storage, tweedie
from likely.regression.families import Family
from likely.regression.maximum import Maximum
from likely.regression.new_rows import over_new_rows
from likely.regression.predictor import Predictor
from likely.regression.rows import Rows
from likely.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

    InMemory: TypeAlias = pd.DataFrame | pd.Series | Array | Mapping[Any, Any] | Sequence[Any]


class _Options(TypedDict, total=False):
    offset: Any
    exposure: Any
    unseen: str
    exclude: str | Sequence[str]


# The fits of a path share these, which may be millions.
@functools.lru_cache(maxsize=1)
def _by_class(names: tuple[str, ...], classes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{level}:{name}" for level in classes for name in names)


class RegressionFit(Fit):
    """Attributes:
    deviance: Of the fit; `null_deviance` is that of the intercept and offset alone.
    n_dropped: The rows that `missing="drop"` left out.
    """

    deviance: float
    null_deviance: float
    n_dropped: int
    _family: Family
    _model: Model
    _maximum: Maximum
    #: None in a fit that was loaded or unpickled.
    _rows: Rows | None
    #: What else a subclass needs to be rebuilt, as plain values.
    _settings: dict[str, Any]

    def __init__(
        self,
        family: Family,
        model: Model,
        maximum: Maximum,
        rows: Rows | None,
        n_dropped: int,
        **settings: Any,
    ) -> None:
        names = model.encoder.names
        if family.classes and not family.parts:
            assert model.classes
            names = _by_class(names, tuple(map(str, model.classes[1:])))
        self.__dict__.update(
            _family=family,
            _model=model,
            _maximum=maximum,
            _rows=rows,
            _settings=settings,
            _names=names,
            status=maximum.status,
            deviance=maximum.deviance,
            null_deviance=maximum.null_deviance,
            nobs=int(maximum.nobs) if maximum.nobs.is_integer() else maximum.nobs,
            n_dropped=n_dropped,
        )
        self._derive(family, maximum, settings)

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        """Sets the coefficients, their errors and whatever else this kind of fit has."""
        raise NotImplementedError

    @functools.cached_property
    def loglik(self) -> float:  # type: ignore[override]
        """The log-likelihood at the estimates. Tweedie's reads the rows when it is first used."""
        return float(self._settings.get("loglik") or self._loglik_at(self.deviance))

    def _loglik_at(self, deviance: float) -> float:
        """The log-likelihood of any model of these rows and this family."""
        family, maximum = self._family, self._maximum
        if family.is_compound and self._rows is not None:
            return tweedie.Likelihood(self._rows, family, maximum).best(deviance - self.deviance)
        return family.loglik(deviance, maximum.constant, maximum.nobs, maximum.weight)

    @property
    def family(self) -> str:
        """The name of the family, as `glm` takes it."""
        return self._family.name

    @property
    def link(self) -> str:
        """The name of the link, also where it was the default."""
        return self._family.link

    @property
    def theta(self) -> float | None:
        """Of the negative binomial family, whose variance is mu + mu² / theta."""
        return self._family.shape if self.family == "negative_binomial" else None

    @property
    def power(self) -> float | None:
        """Of the Tweedie family, whose variance is the dispersion times mu to this power."""
        return self._family.shape if self.family == "tweedie" else None

    @property
    def precision(self) -> float | None:
        """Of the beta family, whose variance is mu (1 - mu) / (1 + precision)."""
        return self._family.shape if self._family.kind.extra == "precision" else None

    @property
    def classes(self) -> list[Level] | None:
        """The reference, lowest or failing class first. None unless the response is categorical."""
        if self._model.classes is not None:
            return list(self._model.classes)
        return [0, 1] if self._family.distribution == "binomial" else None

    @property
    def rows(self) -> Indices:
        """The positions of the rows that were used: complete, and with some weight."""
        marks = self._data.reduce(
            lambda batch: [(batch.count, batch.model.roles.used(batch.frame))]
        )
        return np.flatnonzero(
            np.concatenate([np.ones(n, bool) if used is None else used for n, used in marks])
        )

    @overload
    def predict(
        self,
        data: str | PathLike[str] | Callable[[], Iterable[Any]],
        scale: Literal["response", "link"] = ...,
        **options: Unpack[_Options],
    ) -> Iterator[Floats]: ...

    @overload
    def predict(
        self,
        data: "InMemory | None" = ...,
        scale: Literal["response", "link"] = ...,
        **options: Unpack[_Options],
    ) -> Floats: ...

    @overload
    def predict(
        self, data: "InMemory | None" = ..., *, scale: Literal["terms"], **options: Unpack[_Options]
    ) -> "pd.DataFrame": ...

    @overload
    def predict(self, data: Any = ..., scale: str = ..., **options: Unpack[_Options]) -> Any: ...

    def predict(
        self,
        data: Any = None,
        scale: str = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        exclude: str | Sequence[str] = (),
    ) -> Any:
        """The fitted mean of each row.

        Args:
            data: A frame, a matrix, or data read in batches. One case may be a dict or a pandas
                Series, and several a list of dicts. By default, the rows that the fit used.
            scale: "response"; "link" for the linear predictor; or "terms" for each term's part of
                it, centred at its mean over the rows of the fit.
            offset: Replaces the fit's offset. It is required if the fit had an array.
            exposure: The same for the exposure. `exposure=1` gives rates.
            unseen: What a level that the fit has not seen does: "raise" an error, make the row
                "nan", or add "zero" to the linear predictor. A new group of a random effect always
                adds zero.
            exclude: Terms to leave out, such as `["(1 | g)"]`. New data may lack their columns.

        Returns:
            An array with NaN where a predictor is missing, and a column for each class of a
            multinomial or ordinal fit. With `zero=` or `hurdle=`, the link scale has a column for
            the count and one for that part. With `scale="terms"`, a DataFrame with a column for
            each term and the rest, less any offset, in `attrs["constant"]`. Data read in batches
            give an iterator of these, and Dask data a Dask collection.

        Examples:
            >>> data = {"area": ["town", "town", "farm", "farm"], "claims": [3, 5, 1, 2]}
            >>> fit = lk.glm("claims ~ area", data, "poisson")
            >>> fit.predict({"area": "town"}).round(2)
            array([4.])
            >>> fit.predict([{"area": "farm"}, {"area": "moon"}], unseen="nan").round(2)
            array([1.5, nan])
        """
        check_choice("scale", scale, ("response", "link", "terms"))
        predictor = self._predictor()
        if scale == "terms":
            parts = design_tables.TermParts.of(predictor, self._data, self.classes)
            return self._over(
                data, offset, exposure, parts.table, parts.empty(), (), unseen, exclude
            )

        def work(batch: Batch, own: bool) -> Floats:
            values = predictor.predict(batch, scale, own)
            return batch.only_used(values) if own else values

        like = np.empty(self._family.shape_of(scale))
        return self._over(data, offset, exposure, work, like, (), unseen, exclude)

    def model_matrix(self, data: Any = None) -> "pd.DataFrame":
        """The design matrix, as R's `model.matrix`.

        Args:
            data: Any that `predict` takes. By default, the rows that the fit used.

        Returns:
            A DataFrame with a column for each coefficient of one linear predictor. Data read in
            batches give an iterator of DataFrames, and Dask data a Dask frame.

        Examples:
            >>> data = {"g": ["a", "b", "b"], "x": [1, 2, 4], "y": [1, 0, 3]}
            >>> lk.lm("y ~ g + x", data).model_matrix()
               Intercept  g[b]    x
            0        1.0   0.0  1.0
            1        1.0   1.0  2.0
            2        1.0   1.0  4.0
        """
        work = functools.partial(design_tables.model_matrix, self._predictor())
        like = design_tables.empty_table(self._model.encoder.names)
        if data is None:
            return self._data.map(lambda batch: work(batch, True), like)
        # Offsets and groups are no part of the design, so new rows need none.
        formula = self._model.encoder.formula
        groups = [each.term for each in self._model.groups]
        model = replace(self._model.without(groups), roles=Roles({}, (), False))
        unit = {"offset": 0.0} if formula and formula.offsets else {}
        return over_new_rows(model, data, unit, lambda batch: work(batch, False), like)

    def _over(
        self,
        data: Any,
        offset: Any,
        exposure: Any,
        work: Callable[[Batch, bool], Any],
        like: Any,
        extra: Collection[str] = (),
        unseen: str = "raise",
        exclude: str | Sequence[str] = (),
    ) -> Any:
        check_choice("unseen", unseen, ("raise", "nan", "zero"))
        offsets = self._offsets(data, offset, exposure)
        excluded = terms_named(self._model.encoder, exclude)
        if data is None and excluded:
            predictor = self._predictor()

            def reduced(batch: Batch) -> Any:
                # This takes the fingerprint of the rows as they were fitted.
                predictor.describe(batch, "link")
                return work(batch.model.without(excluded).batch(batch.frame), True)

            return self._data.map(reduced, like, extra)
        if data is None:
            return self._data.map(lambda batch: work(batch, True), like, extra)
        model = self._model.without(excluded)
        model = model if unseen == "raise" else replace(model, unseen=unseen)
        return over_new_rows(model, data, offsets, lambda batch: work(batch, False), like, extra)

    def _offsets(self, data: Any, offset: Any, exposure: Any) -> dict[str, Any]:
        """Those that replace the fit's own, by role."""
        if offset is not None and self.family == "multinomial":
            raise InputError("The multinomial family takes no offset.")
        if exposure is not None and self.link != "log":
            raise InputError(f"exposure= needs the log link, but the link is {self.link!r}.")
        if data is None and (offset is not None or exposure is not None):
            raise InputError("A new offset or exposure needs the data too. Pass them first.")
        return {"offset": offset, "exposure": exposure}

    @property
    def _data(self) -> Rows:
        if self._rows is None:
            raise InputError(
                "This needs the rows of the fit, which a loaded or unpickled fit does not hold. "
                "Pass data, or fit again."
            )
        return self._rows

    def _predictor(self) -> Predictor:
        maximum = self._maximum
        predictor = Predictor(self._family, maximum.basis.parts(), maximum.coef, maximum.cone)
        if maximum.penalised is not None and self._model.groups:
            predictor.effects = maximum.penalised.effects
        if len(maximum.dropped):
            predictor.magnitudes = np.tile(maximum.magnitudes, self._family.predictors)
            sizes = predictor.magnitudes @ np.abs(maximum.null_space)
            predictor.aliases = maximum.null_space / np.maximum(1e-5 * sizes, 1e-100)
        return predictor

    def _check_comparable(self, other: Fit) -> None:
        same = isinstance(other, RegressionFit) and other.nobs == self.nobs
        if not (
            same
            and isinstance(other, RegressionFit)
            and other._maximum.response_fingerprint == self._maximum.response_fingerprint
        ):
            fits = (each for each in (self, other) if isinstance(each, RegressionFit))
            has_strata = any("strata" in each._model.roles.places for each in fits)
            if same and has_strata:
                raise InputError(
                    "The fits have different strata=, rows or responses, so their likelihoods do "
                    "not compare. A conditional fit compares only with another of the same sets."
                )
            raise InputError(
                f"The fits are of different rows, responses or weights ({other.nobs:,} and "
                f"{self.nobs:,} observations), so their likelihoods do not compare. Fit them to "
                "the same complete rows."
            )

    def _state(self) -> dict[str, Any]:
        settings = self._settings
        if self._family.is_compound:
            settings = settings | {"loglik": self.loglik}
        return {
            "family": dict(zip(Family.__dataclass_fields__, astuple(self._family), strict=True)),
            "model": storage.model_state(self._model),
            "maximum": storage.maximum_state(self._maximum),
            "n_dropped": self.n_dropped,
            "settings": {name: storage.packed(each) for name, each in settings.items()},
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        state = pickling.upgraded(cls, state)
        family, model = Family(**state["family"]), storage.model_from(state["model"])
        maximum = storage.maximum_from(state["maximum"], len(model.encoder.names), family)
        settings = dict(state["settings"])
        if "sandwich" in settings:
            settings["sandwich"] = storage.unpacked(settings["sandwich"])
        return cls(family, model, maximum, None, state["n_dropped"], **settings)
