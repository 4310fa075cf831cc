"""One call of the core's solver, and what it returns."""

from collections.abc import Sequence
from typing import NamedTuple

from likely._native import core
from likely._types import Floats
from likely.errors import ConvergenceError
from likely.regression.cone import Cone
from likely.regression.families import Family
from likely.regression.rows import Rows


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
    #: Of each extra parameter, with the means held.
    extra_information: list[float]
    rows: float
    nobs: float
    weight: float
    constant: float
    response_fingerprint: int
    fingerprint: int
    passes: int
    #: Under separation: a direction that takes out the separated rows, and all such directions.
    separating: Floats | None = None
    cone: Cone | None = None
    #: The penalty at these coefficients, on the scale of the mean half deviance.
    penalty: float = 0.0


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

    def solve(
        self,
        start: Floats | None = None,
        separating: Floats | None = None,
        separation_ruled_out: bool = False,
    ) -> Maximum:
        """The rows that the `separating` directions fit exactly are left out."""
        rows, family = self.rows, self.family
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
                start=start,
                separating=separating,
                constraints=self.constraints,
                targets=self.targets,
            )
        except core.glm.BadRows:
            raise rows.refusal(family) from None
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
