"""The rows that a fit refers to. Memory, files and clusters differ only in who adds the sums."""

import operator
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

from likely._native import core
from likely.data.design.model import NO_ROWS, Batch, Model
from likely.data.streams import Sample, Stream
from likely.errors import InputError
from likely.regression.bad_values import diagnose, unexplained
from likely.regression.families import Family

T = TypeVar("T")


def _changed() -> InputError:
    return InputError(
        "The data have changed since the fit, which refers to them without a copy. Fit again, or "
        "fit to a copy of data that you go on to change."
    )


class Rows:
    """Attributes:
    fingerprint: Of the rows as they were fitted; None until then.
    watcher: Called after each of the solver's passes.
    call: The call that made the fit, for `update`.
    """

    model: Model
    fingerprint: int | None = None
    watcher: Callable[[], object] | None = None
    call: partial[Any] | None = None
    #: Given its kind and cluster variables, a quicker way to a sandwich. It may decline with None.
    sandwich: Callable[[str, Any], Any] | None = None

    @property
    def source(self) -> "core.glm.Source":
        """Made for each use, as the collector could not see a cycle that ran through it."""
        raise NotImplementedError

    def reduce(
        self,
        work: Callable[[Batch], T],
        merge: Callable[[T, T], T] = operator.add,
        extra: Collection[str] = (),
    ) -> T:
        """`work` on every batch, merged. The frames also hold the `extra` columns."""
        raise NotImplementedError

    def map(self, work: Callable[[Batch], Any], like: Any, extra: Collection[str] = ()) -> Any:
        """One result, or one for each batch. `work` must make a measuring pass."""
        raise NotImplementedError

    def sums(self, request: "core.glm.Request") -> "core.glm.Sums":
        raise NotImplementedError

    def verify(self, fingerprint: int | None) -> None:
        if self.fingerprint is None:
            self.fingerprint = fingerprint
        elif fingerprint != self.fingerprint:
            raise _changed()

    def refusal(self, family: Family) -> InputError:
        """Why the core refused the rows."""
        if self.fingerprint is not None:
            return _changed()
        try:
            used = self.reduce(lambda batch: diagnose(batch, family))
        except InputError as error:
            return error
        return unexplained() if used else InputError(NO_ROWS)


class MemoryRows(Rows):
    def __init__(self, batch: Batch) -> None:
        self.model, self.batch = batch.model, batch

    @property
    def source(self) -> "core.glm.Source":
        return core.glm.Source(self.batch.rows)

    def reduce(
        self,
        work: Callable[[Batch], T],
        merge: Callable[[T, T], T] = operator.add,
        extra: Collection[str] = (),
    ) -> T:
        return work(self.batch)

    def map(self, work: Callable[[Batch], Any], like: Any, extra: Collection[str] = ()) -> Any:
        result = work(self.batch)
        self.verify(self.batch.fingerprint)
        return result

    def sums(self, request: "core.glm.Request") -> "core.glm.Sums":
        request.measure = True
        sums = core.glm.evaluate(self.batch.rows, request)
        self.verify(sums.fingerprint)
        return sums


class SampledRows(Rows):
    """A share of a fit's rows, on which the solver tries a start."""

    def __init__(self, source: "core.glm.Source") -> None:
        self._source = source

    @property
    def source(self) -> "core.glm.Source":
        return self._source

    def verify(self, fingerprint: int | None) -> None:
        pass

    def refusal(self, family: Family) -> InputError:
        return InputError(NO_ROWS)


class StreamedRows(Rows):
    """Every pass over the stream checks for itself that the rows are the same."""

    def __init__(
        self, model: Model, stream: Stream, sample: Sample, centre: list[float] | None = None
    ) -> None:
        self._centre = centre
        self.model, self.stream, self._drawn, self._count = model, stream, sample, sample.rows
        try:
            self._sample = model.batch(sample.frame()).rows
        except InputError:
            # The stream itself can say in which file and row.
            self.reduce(lambda batch: True)
            raise

    def under(self, model: Model) -> "StreamedRows":
        """The same stream under another model."""
        return StreamedRows(model, self.stream, self._drawn)

    @property
    def source(self) -> "core.glm.Source":
        source = core.glm.Source(self._sample, self._count, self.sums)
        source.centre = self._centre or source.centre
        return source

    def reduce(
        self,
        work: Callable[[Batch], T],
        merge: Callable[[T, T], T] = operator.add,
        extra: Collection[str] = (),
    ) -> T:
        model = self.model
        return self.stream.reduce(
            [*model.roles.columns, *extra], lambda f: work(model.batch(f)), merge
        )

    def sums(self, request: "core.glm.Request") -> "core.glm.Sums":
        return self.reduce(lambda batch: core.glm.evaluate(batch.rows, request))

    def map(self, work: Callable[[Batch], Any], like: Any, extra: Collection[str] = ()) -> Any:
        model = self.model
        return self.stream.map([*model.roles.columns, *extra], lambda f: work(model.batch(f)), like)

    def verify(self, fingerprint: int | None) -> None:
        self.fingerprint = self.fingerprint or fingerprint
