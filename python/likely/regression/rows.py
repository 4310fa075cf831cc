"""The rows that a fit refers to. Memory, files and clusters differ only in who adds the sums."""

import operator
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, TypeVar

from likely._native import core
from likely.data.design.model import NO_ROWS, Batch, Model
from likely.data.frames import Frame
from likely.data.streams import CHANGED, Sample, Stream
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
    source: "core.glm.Source"
    fingerprint: int | None = None
    watcher: Callable[[], object] | None = None
    call: partial[Any] | None = None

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
        self.source = core.glm.Source(self.batch.rows)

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


class _Passes:
    """Every pass over a stream takes its fingerprint, since nothing holds the rows still."""

    def __init__(self, model: Model, stream: Stream) -> None:
        self.model, self.stream = model, stream
        self.fingerprint: int | None = None
        self.by_batch: frozenset[int] = frozenset()

    def __call__(self, request: "core.glm.Request") -> "core.glm.Sums":
        request.measure = True
        model = self.model

        def work(frame: Frame) -> tuple["core.glm.Sums", list[int]]:
            sums = core.glm.evaluate(model.batch(frame).rows, request)
            return sums, [sums.fingerprint]

        sums, prints = self.stream.reduce(
            model.roles.columns, work, lambda a, b: (a[0] + b[0], a[1] + b[1])
        )
        if self.fingerprint not in (None, sums.fingerprint):
            raise InputError(f"{CHANGED}. {self.stream.remedy}")
        self.fingerprint, self.by_batch = sums.fingerprint, frozenset(prints)
        return sums


class StreamedRows(Rows):
    def __init__(self, model: Model, stream: Stream, sample: Sample) -> None:
        self.model, self.stream = model, stream
        self._passes = _Passes(model, stream)
        try:
            rows = model.batch(sample.frame()).rows
        except InputError:
            # The stream itself can say in which file and row.
            self.reduce(lambda batch: True)
            raise
        self.source = core.glm.Source(rows, sample.rows, self._passes)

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
        return self._passes(request)

    def map(self, work: Callable[[Batch], Any], like: Any, extra: Collection[str] = ()) -> Any:
        model, known = self.model, self._passes.by_batch
        prints: list[int] = []
        lazy = self.stream.is_lazy

        def checked(frame: Frame) -> Any:
            batch = model.batch(frame)
            result = work(batch)
            # Other streams may cut the same rows anew, so only their total can be checked.
            if lazy and batch.fingerprint not in known:
                raise _changed()
            prints.append(batch.fingerprint or 0)
            return result

        def each(results: Iterator[Any]) -> Iterator[Any]:
            yield from results
            self.verify(sum(prints) % 2**64)

        results = self.stream.map([*model.roles.columns, *extra], checked, like)
        return results if lazy else each(results)
