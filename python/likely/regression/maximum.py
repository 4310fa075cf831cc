"""One call of the core's solver, and what it returns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from likely._native import core
from likely._types import Array, Floats
from likely.errors import ConvergenceError
from likely.regression.cone import Cone
from likely.regression.families import Family
from likely.regression.rows import Rows


class Quadratic(NamedTuple):
    """A penalty of sum(strength * (coef - mean)²), with a normal prior for each random term.

    A column's strength is `ridge` plus `smoothing` times the strengths that are to be chosen.
    """

    ridge: Floats
    mean: Floats
    smoothing: Floats
    #: For each grouped term, whether its covariance is chosen. If not, it is absorbed.
    random: Sequence[bool] = ()
    reml: bool = True
    free_dispersion: bool = False
    #: The saturated log-likelihood less `Maximum.constant`, with its first two derivatives, at a
    #: log dispersion. None stands for the normal one.
    saturated: Callable[[float], tuple[float, float, float]] | None = None


class Penalised(NamedTuple):
    """What a fit under a quadratic penalty adds. Variances are relative to the dispersion."""

    strengths: Floats
    #: The whole strength on each column, and half the penalty at the estimates.
    ridge: Floats
    value: float
    covariances: list[Floats]
    #: The maximised marginal or restricted log-likelihood, and the dispersion there.
    criterion: float
    dispersion: float
    #: Term by term, effect by effect, and level by level.
    effects: Floats
    #: For each grouped term, the sum over its levels of their posterior covariance in spherical
    #: form. Its edf is the number of its effects less the trace.
    spherical: list[Floats]
    #: For each, a row a level. Each effect has its posterior covariance with the coefficients in
    #: the basis, then with its level's effects.
    tables: list[Floats]
    #: For every two terms in turn, a row for each pair of levels that share a row of the data: the
    #: two as one number, then the covariances of their effects. It is empty for a dense crossing.
    pairs: Sequence[Floats] = ()


class Absorbed(NamedTuple):
    """What absorbed effects add. Directions run over the coefficients, and then the effects."""

    #: Factor by factor, and level by level. The first level of each connected set has none.
    effects: Floats
    #: Of the effects, and how many of their dependencies involve three factors or more.
    rank: int
    hidden: int
    #: The connected sets of the factors (0, 1), (0, 2), (1, 2), (0, 3), ...
    set_counts: list[int]
    #: A blend of the directions that move no fitted row. What it moves has no finite estimate.
    open: Floats
    #: The separated rows; and a blend of the directions that do not move those either.
    separated: int = 0
    aliases: Floats | None = None
    #: For each effect, a number with the sign of its limit if its level's responses are constant.
    ray: Floats | None = None
    #: For any other separation, directions in which the likelihood rises for ever, as columns; and
    #: 1 for each level that has no fitted row.
    members: Floats | None = None
    empty: Floats | None = None
    #: The fields of the two largest factors' `Graph`, if they separate any rows.
    graph: Sequence[Array] = ()


class Maximum(NamedTuple):
    """Coefficients and directions are of the centred columns, unless said otherwise."""

    status: str
    coef: Floats
    #: The coefficients of the design's own columns.
    estimates: Floats
    basis: "core.glm.Basis"
    #: The inverse information in the basis, and for the design's own columns.
    inverse: Floats
    unscaled: Floats
    #: The columns that border `inverse` for the extra parameters, on their working scale.
    inverse_border: Floats
    #: The coefficients that were held at 0, and for each a direction that changes no predictor.
    dropped: Sequence[int]
    null_space: Floats
    magnitudes: Floats
    divergence: Floats | None
    masked: float
    deviance: float
    pearson: float
    null_deviance: float
    log_determinant: float
    parameters: list[float]
    #: Of each extra parameter, with the means held; or that of the criterion which chose it.
    extra_information: list[float]
    rows: float
    nobs: float
    weight: float
    constant: float
    response_fingerprint: int
    fingerprint: int
    passes: int
    penalised: Penalised | None = None
    absorbed: Absorbed | None = None
    #: Under separation: a direction that takes out the separated rows, and all such directions.
    separating: Floats | None = None
    cone: Cone | None = None
    #: The penalty at these coefficients, on the scale of the mean half deviance.
    penalty: float = 0.0

    @property
    def effects(self) -> Floats | None:
        """Those that are absorbed, if any are."""
        return None if self.absorbed is None else self.absorbed.effects


class FirstPass(NamedTuple):
    """The sums of all the rows at a point near the maximum, which give a start."""

    request: "core.glm.Request"
    sums: "core.glm.Sums"
    centre: list[float]


#: Centred coefficients, sums from which to find some, or nothing.
Start: TypeAlias = Floats | FirstPass | None


class Problem(NamedTuple):
    rows: Rows
    family: Family
    firth: bool = False
    #: With the covariance and the null deviance, and not just the deviance.
    complete: bool = True
    #: The columns in the model; empty for all.
    wanted: Sequence[bool] = ()
    #: Rows of the centred coefficients that are held at the targets.
    constraints: Floats | None = None
    targets: Floats | None = None
    penalty: Quadratic | None = None

    def at(self, last: Maximum) -> "Problem":
        """The same problem, which starts any extra parameter near where `last` left it."""
        if not (self.family.parts and last.parameters):
            return self
        return self._replace(family=self.family.at(last.parameters).restarted())

    def resumed(
        self, last: Maximum, separating: Floats | None = None, separation_ruled_out: bool = False
    ) -> Maximum:
        """A solution that starts from `last`, if that got anywhere."""
        start = last.coef if len(last.coef) else None
        return self.at(last).solve(start, separating, separation_ruled_out)

    def solve(
        self,
        start: Start = None,
        separating: Floats | None = None,
        separation_ruled_out: bool = False,
    ) -> Maximum:
        """The rows that the `separating` directions fit exactly are left out."""
        rows, family = self.rows, self.family
        coef, first_pass = (None, start) if isinstance(start, FirstPass) else (start, None)
        try:
            answer = core.glm.solve(
                rows.source,
                family.native,
                watcher=rows.watcher,
                estimate_extras=family.estimates_extras,
                firth=self.firth,
                separation_ruled_out=separation_ruled_out,
                complete=self.complete,
                wanted=[*self.wanted] * family.predictors,
                start=coef,
                separating=separating,
                constraints=self.constraints,
                targets=self.targets,
                penalty=self.penalty,
                first_pass=first_pass,
            )
        except core.glm.BadRows:
            raise rows.refusal(family) from None
        if self.penalty is not None:
            answer["penalised"] = Penalised(**answer["penalised"])
        if answer["absorbed"] is not None:
            answer["absorbed"] = Absorbed(**answer["absorbed"])
        maximum = Maximum(**answer)
        rows.verify(maximum.fingerprint)
        return maximum


def require_found(maximum: Maximum, family: Family) -> Maximum:
    if maximum.status in ("converged", "boundary", "separated"):
        return maximum
    if maximum.status == "infeasible":
        raise ConvergenceError(
            f"No coefficients were found that give every row a valid mean ({family.describe()}). "
            "Choose a link that allows any predictor, such as log or logit."
        )
    raise ConvergenceError(
        f"The fit found no maximum ({family.describe()}). The likelihood may rise without end, as "
        "when the responses of a group lie outside the link's range. Try another link."
    )
