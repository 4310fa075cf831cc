"""Log-densities, tails and maximum likelihood. `family` names a distribution of family.cpp."""

from typing import Protocol, TypeAlias, TypedDict

from likely._types import Array, Flags, Floats, Indices

#: The values, then where there are any the weights, right-censoring flags, upper limits and
#: truncation points.
_Batch: TypeAlias = tuple[Array, Array | None, Flags | None, Array | None, Array | None]

#: The place of each member of a summary in its array.
SUMMARY_FIELDS: dict[str, int]

#: A level this close to a step of a cdf, relative to its tail, counts as on it.
STEP_SLACK: float

class Passes(Protocol):
    """Rows in batches: each pass adds the pieces that `summarise` or `evaluate` gives for them."""

    def pilot(self) -> _Batch: ...
    def summarise(self, frame: Floats, /) -> Floats: ...
    def evaluate(self, parameters: Floats, /) -> Floats: ...

def apply(
    family: str, function: int, x: Array, parameters: tuple[float | Floats, ...], /
) -> Floats: ...
def derivatives(
    family: str, batch: _Batch, parameters: tuple[float, ...], /
) -> tuple[Floats, Floats] | None:
    """The score and the Hessian; None if a row is not valid."""

def row_scores(family: str, parameters: tuple[float, ...], batch: _Batch, /) -> Floats:
    """The score of each row, for one unit of its weight."""

class Estimate(TypedDict):
    outcome: str
    #: Without a maximum, the highest value that the search met.
    loglik: float
    coef: Floats
    se: Floats
    #: Times its transpose it is the covariance.
    root: Floats
    frame: Floats
    summary: Floats

def fit(
    family: str,
    rows: _Batch | Passes,
    fixed: tuple[float, ...],
    frame: Floats | None,
    summary: Floats | None,
    near: tuple[float, ...] | None,
    /,
) -> Estimate:
    """`fixed` is NaN where a parameter is free. A profile gives the last three: its fit's
    frame and summary, and a neighbouring maximum."""

def merge_summaries(first: Floats, second: Floats, /) -> Floats: ...
def summarise(family: str, frame: Floats, batch: _Batch, /) -> Floats: ...
def evaluate(family: str, parameters: Floats, batch: _Batch, /) -> Floats: ...
def conditioned_log_density(
    family: str, x: Array, first: Floats, second: float, level: float, total: float, slack: float, /
) -> Floats: ...
def normal_log_density(x: Array, loc: Floats, whitener: Floats, level: float, /) -> Floats: ...
def scatter(x: Array, weights: Array | None, centre: Floats, /) -> Floats: ...
def normal_estimate(sums: Floats, centre: Floats, /) -> tuple[Floats, Floats, float, int, bool]: ...
def cheapest(p: Array, cost: Floats, slack: float, /) -> tuple[Indices, bool]:
    """The best action for each row of `p`, and whether `p` and `cost` are valid."""

def monotone_curve(x: Floats, hits: Floats, trials: Floats, rising: bool, /) -> Floats | None:
    """Rows of the distinct x, their hits, trials and levels. None if the rows cannot be used."""

def pool_violators(hits: Floats, trials: Floats, /) -> Floats: ...
def sum_errors(x: Floats, action: float, /) -> tuple[float, float, float]:
    """Of x - action: the sums of its squares, its positive parts and its negative parts."""
