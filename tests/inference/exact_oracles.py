"""Slow, obvious twins of the exact tests, in rational arithmetic."""

import itertools
import math
import statistics
from collections import Counter
from fractions import Fraction


def mean_difference(x, y):
    return statistics.mean(x) - statistics.mean(y)


def median_difference(x, y):
    return statistics.median(x) - statistics.median(y)


def welch_t(x, y):
    """The signed square of t."""
    difference = mean_difference(x, y)
    variance = statistics.variance(x) / len(x) + statistics.variance(y) / len(y)
    if variance == 0:
        return math.copysign(math.inf, difference) if difference else 0
    return difference * abs(difference) / variance


def ranks(values):
    return [Fraction(2 * sum(w < v for w in values) + values.count(v) + 1, 2) for v in values]


def rank_sum(x, y):
    return sum(ranks(x + y)[: len(x)])


def signed_rank(x, y):
    differences = [a - b for a, b in zip(x, y, strict=True) if a != b]
    return sum(
        r
        for r, difference in zip(ranks([abs(g) for g in differences]), differences, strict=True)
        if difference > 0
    )


def relabellings(labels, strata):
    """Every distinct way to move labels within strata."""
    members = [[i for i, s in enumerate(strata) if s == one] for one in sorted(set(strata))]
    orders = [set(itertools.permutations(labels[i] for i in own)) for own in members]
    for choice in itertools.product(*orders):
        moved = dict(zip(itertools.chain(*members), itertools.chain(*choice), strict=True))
        yield [moved[i] for i in range(len(labels))]


def tails(statistic, labels, strata):
    """P(T <= t) and P(T >= t) for a function of the labels."""
    observed = statistic(labels)
    null = [statistic(moved) for moved in relabellings(labels, strata)]
    return sum(t <= observed for t in null) / len(null), sum(t >= observed for t in null) / len(
        null
    )


def two_sample_tails(statistic, x, y, strata):
    units = sorted(zip(strata, range(len(strata)), x + y, strict=True))

    def of_labels(labels):
        return statistic(*([v for _, i, v in units if labels[i] == group] for group in (0, 1)))

    return tails(of_labels, [0] * len(x) + [1] * len(y), strata)


def sum_counts(values, chosen):
    """How many subsets of that size have each sum."""
    counts = [Counter({0: 1})] + [Counter() for _ in range(chosen)]
    for value in values:
        for size in range(chosen, 0, -1):
            for total, ways in counts[size - 1].items():
                counts[size][total + value] += ways
    return counts[chosen]


def fisher(table):
    rows, columns = [sum(row) for row in table], [sum(col) for col in zip(*table, strict=True)]

    def weights(left, rest):
        if not rest:
            yield 1
            return
        for cells in itertools.product(*(range(min(n, rest[0]) + 1) for n in left[:-1])):
            if 0 <= (last := rest[0] - sum(cells)) <= left[-1]:
                own = math.prod(map(math.factorial, (*cells, last)))
                after = [n - cell for n, cell in zip(left, (*cells, last), strict=True)]
                yield from (own * weight for weight in weights(after, rest[1:]))

    observed = math.prod(math.factorial(cell) for row in table for cell in row)
    counts = Counter(weights(rows, columns))
    rare = sum(Fraction(times, weight) for weight, times in counts.items() if weight >= observed)
    return float(rare / sum(Fraction(times, weight) for weight, times in counts.items()))
