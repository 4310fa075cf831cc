"""A progress bar that costs nothing until a fit has run long enough to need one."""

import sys
import time
from typing import Any

_DELAY = 2.0


class Progress:
    """Counts passes and rows. `show` is None to appear late, and only where someone is watching."""

    def __init__(self, show: bool | None, rows: int | None = None) -> None:
        self.rows = rows
        self._passes = self._done = 0
        self._bar: Any = None
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._due = time.monotonic() + (0 if show else _DELAY)
        self.enabled = watched if show is None else show

    def start_pass(self) -> None:
        self._passes += 1
        self._done = 0
        if self._bar is not None:
            self._bar.set_description(f"pass {self._passes}", refresh=False)
            self._bar.reset(self.rows)

    def advance(self, rows: int) -> None:
        self._done += rows
        if self._bar is not None:
            self._bar.update(rows)
        elif self.enabled and time.monotonic() >= self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=f"pass {self._passes}",
                total=self.rows,
                initial=self._done,
                unit=" rows",
                unit_scale=True,
                leave=False,
            )

    def whole_pass(self) -> None:
        self.start_pass()
        self.advance(self.rows or 0)

    def close(self) -> None:
        self.enabled = False
        if self._bar is not None:
            self._bar.close()
            self._bar = None
