"""What plain and penalised GLM fits share: the model, its predictions, and saving."""

import functools
from collections.abc import Callable, Collection
from dataclasses import astuple
from typing import Any, Self

import numpy as np

from likely import pickling
from likely._types import Floats, Indices
from likely.data.design.model import Batch, Model
from likely.data.factors import Level
from likely.errors import InputError, check_choice
from likely.regression import storage
from likely.regression.families import Family
from likely.regression.maximum import Maximum
from likely.regression.predictor import Predictor, over_new_rows
from likely.regression.rows import Rows
from likely.results.fit import Fit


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
        if family.classes:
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
            loglik=family.loglik(maximum.deviance, maximum.constant, maximum.nobs, maximum.weight),
            n_dropped=n_dropped,
        )
        self._derive(family, maximum, settings)

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        """Sets the coefficients, their errors and whatever else this kind of fit has."""
        raise NotImplementedError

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
    def classes(self) -> list[Level] | None:
        """The reference class or failure first. None unless the response is categorical."""
        if self._model.classes is not None:
            return list(self._model.classes)
        return [0, 1] if self._family.distribution == "binomial" else None

    @property
    def rows(self) -> Indices:
        """The positions of the rows that were used: those with no gap and with some weight."""
        marks = self._data.reduce(
            lambda batch: [(batch.count, batch.model.roles.used(batch.frame))]
        )
        return np.flatnonzero(
            np.concatenate([np.ones(n, bool) if used is None else used for n, used in marks])
        )

    def predict(
        self, data: Any = None, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """The mean, or with `scale="link"` the linear predictor, for each row of `data`.

        Without `data` it covers the rows used. The model's offset and exposure apply; `offset` and
        `exposure` replace them, and are required if the fit had them as arrays. A row with a
        missing predictor gives NaN. The multinomial family gives a column for each class. Data
        read in batches give an iterator of arrays, and Dask data a Dask array.
        """
        check_choice("scale", scale, ("response", "link"))
        predictor, classes = self._predictor(), self._family.classes

        def work(batch: Batch, own: bool) -> Floats:
            values = predictor.predict(batch, scale, own)
            return batch.only_used(values) if own else values

        like = np.empty((0, classes - (scale == "link")) if classes else 0)
        return self._over(data, offset, exposure, work, like)

    def _over(
        self,
        data: Any,
        offset: Any,
        exposure: Any,
        work: Callable[[Batch, bool], Any],
        like: Any,
        extra: Collection[str] = (),
    ) -> Any:
        if offset is not None and self._family.classes:
            raise InputError("The multinomial family takes no offset.")
        if exposure is not None and self.link != "log":
            raise InputError(f"exposure= needs the log link, but the link is {self.link!r}.")
        if data is not None:
            offsets = {"offset": offset, "exposure": exposure}
            return over_new_rows(
                self._model, data, offsets, lambda batch: work(batch, False), like, extra
            )
        if offset is not None or exposure is not None:
            raise InputError("A new offset or exposure needs the data too. Pass them first.")
        return self._data.map(lambda batch: work(batch, True), like, extra)

    @property
    def _data(self) -> Rows:
        if self._rows is None:
            raise InputError(
                "This needs the rows of the fit, which a loaded or unpickled fit does not hold. "
                "Pass data to predict, or fit again."
            )
        return self._rows

    def _predictor(self) -> Predictor:
        maximum, aliases = self._maximum, None
        if len(maximum.dropped):
            sizes = np.tile(maximum.magnitudes, self._family.predictors) @ np.abs(
                maximum.null_space
            )
            aliases = maximum.null_space / np.maximum(1e-5 * sizes, 1e-100)
        return Predictor(self._family, maximum.basis.parts(), maximum.coef, maximum.cone, aliases)

    def _check_comparable(self, other: Fit) -> None:
        same = isinstance(other, RegressionFit) and other.nobs == self.nobs
        if not (
            same
            and isinstance(other, RegressionFit)
            and other._maximum.response_fingerprint == self._maximum.response_fingerprint
        ):
            raise InputError(
                f"The fits are of different rows, responses or weights ({other.nobs:,} and "
                f"{self.nobs:,} observations), so their likelihoods do not compare. Fit them to "
                "the same complete rows."
            )

    def _state(self) -> dict[str, Any]:
        return {
            "family": dict(zip(Family.__dataclass_fields__, astuple(self._family), strict=True)),
            "model": storage.model_state(self._model),
            "maximum": storage.maximum_state(self._maximum),
            "n_dropped": self.n_dropped,
            "settings": self._settings,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        state = pickling.upgraded(cls, state)
        family, model = Family(**state["family"]), storage.model_from(state["model"])
        maximum = storage.maximum_from(state["maximum"], len(model.encoder.names), family)
        return cls(family, model, maximum, None, state["n_dropped"], **state["settings"])
