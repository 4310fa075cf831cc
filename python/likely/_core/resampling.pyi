from collections.abc import Callable

from likely._types import Floats, Indices

LINEAR: int
WELCH: int
MEDIANS: int
BETWEEN_GROUPS: int

def tally(
    runs: Indices,
    kind: int,
    values: Floats,
    scores: Floats,
    ranks: Indices,
    lower: float,
    upper: float,
    arrangements: float,
    draws: int,
    seed: int,
    kept: Floats,
    /,
) -> tuple[int, int]: ...
def list_arrangements(
    runs: Indices, rows: Indices, flush: Callable[[int], None], draws: int, seed: int, /
) -> None: ...
def deal_codes(counts: list[int], bits: object, /) -> Indices: ...
def sum_tail(
    runs: Indices, values: Indices, order: Indices, excess: int, /
) -> tuple[float, float]: ...
def fourfold_tails(strata: Indices, /) -> tuple[float, float, float]: ...
def conditional_odds_ratio(strata: Indices, /) -> float: ...
def lower_odds_limit(strata: Indices, tail: float, /) -> float: ...
def network_p_value(table: Indices, steps: int, stored: int, /) -> float: ...
def count_rarer_tables(table: Indices, draws: int, seed: int, /) -> int: ...
