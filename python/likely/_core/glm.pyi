from collections.abc import Callable, Sequence
from typing import Any, overload

from likely._types import Array, Flags, Floats, Indices

class BadRows(Exception): ...

class Rows:
    """`columns` may hold y, weights, frequencies, trials, offset and exposure."""

    def __init__(
        self,
        count: int,
        intercept: bool,
        blocks: list[Any],
        columns: dict[str, Array] = ...,
        keep: Array | None = None,
        ordered: bool = False,
        groups: list[Any] = ...,
    ) -> None: ...
    @property
    def columns(self) -> int: ...

class Family:
    """`support` has the least and the greatest response. `means` and `domain` are open ranges."""

    canonical: bool
    saturated: bool
    predictors: int
    towards_zero: int
    towards_one: int
    support: tuple[float, float]
    means: tuple[float, float]
    domain: tuple[float, float]
    def __init__(
        self,
        name: str,
        link: str,
        parameters: Sequence[float],
        classes: int,
        parts: Sequence[tuple[int, int, bool]] = ...,
    ) -> None: ...
    def link(self, mean: float, /) -> float: ...
    def inverse_link(self, eta: Floats, order: int = 0) -> Floats: ...
    def unit_deviance(self, y: Array, mean: Array, /) -> Floats: ...

class Basis:
    """Its maps take coefficients, or the rows that weigh them, as a vector or as columns."""

    def __init__(
        self, centre: Sequence[float], columns: Sequence[int], combinations: Floats | None, /
    ) -> None: ...
    def parts(self) -> tuple[list[float], list[int], Floats]: ...
    @property
    def refined(self) -> bool: ...
    def covariance(self, inverse: Floats, /) -> Floats: ...
    def to_centred(self, coef: Floats, /) -> Floats: ...
    def from_centred(self, coef: Floats, /) -> Floats: ...
    def centre(self, coef: Floats, /) -> Floats: ...
    def uncentre(self, coef: Floats, /) -> Floats: ...
    def centre_rows(self, rows: Floats, /) -> Floats: ...
    def rows_from_design(self, rows: Floats, /) -> Floats: ...

class Request:
    measure: bool
    gram_stride: int
    def __init__(
        self,
        family: Family,
        basis: Basis,
        predictor: str = "absent",
        coef: Floats | None = None,
        weighting: str = "none",
        separating: Floats | None = None,
        inverse: Floats | None = None,
        measure: bool = False,
        extras: bool = False,
        effects: Floats | None = None,
        tables: list[Floats] = ...,
    ) -> None: ...

class Sums:
    @property
    def deviance(self) -> float: ...
    @property
    def eta(self) -> tuple[float, float]: ...
    @property
    def score(self) -> Floats: ...
    @property
    def information(self) -> Floats: ...
    @property
    def fingerprint(self) -> int: ...
    @property
    def border(self) -> Floats: ...
    def __add__(self, other: Sums, /) -> Sums: ...

class Source:
    centre: list[float]
    @overload
    def __init__(self, rows: Rows, /) -> None: ...
    @overload
    def __init__(self, sample: Rows, rows: float, passes: Callable[[Request], Sums], /) -> None: ...
    def products(self) -> Floats:
        """X'X of the centred columns, over the rows that have any weight."""
    def sample(self, coefficients: int, /) -> Source | None: ...

class Partition:
    """The rows of part k are `order[starts[k]:starts[k + 1]]`."""

    order: Indices
    starts: Indices
    def __init__(self, codes: Array, levels: int, /) -> None: ...

class MatchedSource(Source):
    """Its arrays run in the partition's order, and `starts` leaves out the empty sets."""

    starts: Indices
    units: Floats
    cases: Floats
    differences: Floats
    def __init__(self, rows: Rows, partition: Partition, family: Family, /) -> None: ...
    def evaluate(self, request: Request, /) -> Sums: ...
    def residuals(self, request: Request, /) -> Floats: ...
    def repeated(self, copies: Floats, /) -> MatchedSource: ...

class Solutions:
    def stacked(self) -> dict[str, Floats]: ...
    def fields(self, number: int, /) -> dict[str, Any]: ...

def solve_parts(
    rows: Rows, partition: Partition, family: Family, *, estimate_extras: bool, firth: bool
) -> Solutions: ...
def solve_resamples(
    rows: Rows,
    basis: Basis,
    frequencies: Floats,
    family: Family,
    *,
    estimate_extras: bool,
    firth: bool,
    start: Floats | None,
) -> Solutions: ...
def level_totals(codes: Array, levels: int, values: Array, /) -> Floats: ...
def combined_codes(rows: int, factors: list[tuple[Array, int]], /) -> Array: ...
def codes_present(codes: Array, levels: int, keep: Array | None, /) -> Flags: ...
def evaluate(rows: Rows, request: Request, /) -> Sums: ...
def describe(rows: Rows, request: Request, quantity: str, /) -> tuple[Floats, int]: ...
def mean_intervals(family: Family, eta: Floats, variance: Floats, critical: float, /) -> Floats: ...
def group_sums(
    rows: Rows, request: Request, scores: Floats, groups: Array, count: int, /
) -> Floats: ...
def multiply(rows: Rows, basis: Basis, coef: Floats, /) -> Floats: ...
def shifted_sums(
    rows: Rows, request: Request, shifts: Sequence[float], of_slope: bool, /
) -> tuple[Floats, int]: ...
def residual_sums(
    rows: Rows, basis: Basis, responses: Array, coef: Floats, compensated: bool, /
) -> Floats: ...
def refine_least_squares(
    basis: Basis, inverse: Floats, coef: Floats, rounds: int, sums: Callable[[Floats], Floats], /
) -> tuple[Floats, Floats]: ...
def solve(
    source: Source,
    family: Family,
    *,
    watcher: Callable[[], object] | None,
    estimate_extras: bool,
    firth: bool,
    separation_ruled_out: bool,
    complete: bool,
    wanted: Sequence[bool],
    start: Floats | None,
    separating: Floats | None,
    constraints: Floats | None,
    targets: Floats | None,
    penalty: Any,
    first_pass: Any,
) -> dict[str, Any]: ...
def solve_path(
    source: Source,
    family: Family,
    *,
    watcher: Callable[[], object] | None,
    estimate_extras: bool,
    strengths: Floats,
    l1_ratio: float,
    scales: Floats | None,
    factors: Floats | None,
    relative: bool,
    tolerance: float,
) -> tuple[dict[str, Any], list[dict[str, Any]]]: ...
def project_on_cone(facets: Floats, target: Floats, /) -> tuple[Floats, list[int]]: ...
