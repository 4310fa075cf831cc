"""A polars LazyFrame as a stream."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from likely.data.frames import Frame
from likely.data.streams import BATCH_ROWS, MOST_HELD, Part, Stream
from likely.errors import InputError

# Polars adds floats in an order that differs from run to run, and so do their last bits.
_ADDS_UP = re.compile(
    r"AGGREGATE|(sum|mean|std|var|prod|product|cov|correlation|skew|kurtosis)\w*\("
)
# The plan does not show whether a join keeps an order, so every join is taken not to.
_REORDERS = re.compile(r"maintain_order: false|(?<!ASOF) JOIN:|SORT BY (?!\[maintain_order: true)")


class LazyPolars(Stream):
    remedy = (
        "Polars does not repeat a random draw, nor a sum of floats to the last bit. Pass "
        "data.collect(), or write the result with data.sink_parquet(path) and pass the path."
    )
    order_remedy = (
        "Pass data.collect(), or write it with data.sink_parquet(path) and pass the path."
    )

    def __init__(self, query: Any) -> None:
        self._query = query
        self._held: list[Any] | None = None
        with self._reading():
            self.names = query.collect_schema().names()
            self._plan = query.explain(optimized=False)
        if _ADDS_UP.search(self._plan):
            self._held = self._whole

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        import polars as pl

        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            # The cause comes first, and the whole plan may follow it.
            cause = str(error).partition("\n\n")[0]
            raise InputError(f"The LazyFrame cannot be read: {cause}") from error

    @functools.cached_property
    def _whole(self) -> list[Any] | None:
        """The whole result of the query, if it is small."""
        import polars as pl

        held, size = [], 0
        # A column that the fit does not use may be the one that cannot be read.
        with contextlib.suppress(pl.exceptions.PolarsError, OSError):
            for batch in self._query.collect_batches(chunk_size=BATCH_ROWS):
                held.append(batch)
                if (size := size + batch.estimated_size()) > MOST_HELD:
                    return None
            return held
        return None

    def fix_order(self) -> bool:
        if not _REORDERS.search(self._plan):
            return True
        # Rows that are read only once have nothing here to line up with.
        if self._passes and self._held is None and self._whole is not None:
            self._held, self._orders = self._whole, {}
        return bool(self._passes) and self._held is not None

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        first = 0
        with self._reading():
            batches = self._held or self._query.select(columns).collect_batches(
                chunk_size=BATCH_ROWS
            )
            for batch in batches:
                yield Part(Frame(batch, batch=True), "the LazyFrame", first)
                first += batch.height
