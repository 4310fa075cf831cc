"""Models and maxima as plain values, for files and pickles. docs/saving.md has the format."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from likely._native import core
from likely.data.design.groups import Grouping, Levels, group_codings
from likely.data.design.model import Model, Roles
from likely.data.design.parts import Encoder, parts_of, with_second, with_thresholds
from likely.data.encoding import Coding, FormulaEncoder
from likely.data.formula import MOST_PENALISED, Formula, formula_of_columns, parse_formula
from likely.data.matrices import MatrixEncoder
from likely.regression.cone import Cone, Part, lean
from likely.regression.families import Family
from likely.regression.maximum import Absorbed, Maximum, Penalised
from likely.regression.structured import Structured, uncentred

_NUMBERS = (
    "deviance",
    "pearson",
    "null_deviance",
    "log_determinant",
    "rows",
    "nobs",
    "weight",
    "constant",
    "penalty",
)


def model_state(model: Model) -> dict[str, Any]:
    first, *others = parts_of(model.encoder)
    state: dict[str, Any] = {
        "roles": dict(model.roles.places),
        "classes": model.classes,
        "counts_failures": model.counts_failures,
        "responses": model.responses,
        "chosen": model.chosen,
    }
    if model.groups:
        state["groups"] = _groups_state(model)
    if others:
        state["second"] = {"label": others[0].prefix[:-1], **_encoder_state(others[0].encoder)}
    elif first.encoder is not model.encoder:
        state["thresholds"] = True
    return state | _encoder_state(first.encoder)


def _encoder_state(encoder: Encoder) -> dict[str, Any]:
    state = {"intercept": encoder.intercept}
    if isinstance(encoder, MatrixEncoder):
        return state | {"width": encoder.width}
    formula = encoder.formula
    return state | {
        "formula": formula.text if formula.response else None,
        "columns": formula.others if formula.response else formula.predictors,
        "meanings": formula.meanings,
        "bases": [{"call": key, "learnt": learnt} for key, learnt in encoder.states.items()],
        "codings": [asdict(encoder.codings[variable.key]) for variable in formula.variables],
    }


def _groups_state(model: Model) -> dict[str, Any]:
    """The levels of each grouping variable, and each term's combinations of them."""
    assert model.encoder.formula
    groupings = {each.term: each.grouping for each in model.groups}
    levels = {
        v: own for g in groupings.values() for v, own in zip(g.variables, g.levels, strict=True)
    }
    cells = [groupings[term].cells for term in model.encoder.formula.groups]
    return {
        "levels": [levels[v].state() for v in model.encoder.formula.group_variables],
        "cells": [own and own.state() for own in cells],
    }


def _groupings_from(state: dict[str, Any], formula: Formula) -> list[Grouping]:
    levels = dict(
        zip(formula.group_variables, map(Levels.from_state, state["levels"]), strict=True)
    )
    return [
        Grouping(term.factors, [levels[v] for v in term.factors], own and Levels.from_state(own))
        for term, own in zip(formula.groups, state["cells"], strict=True)
    ]


def _encoder_from(state: dict[str, Any]) -> Encoder:
    encoder: Encoder
    if "width" in state:
        encoder = MatrixEncoder(int(state["width"]), bool(state["intercept"]), MOST_PENALISED)
    else:
        columns = tuple(state["columns"])
        if state["formula"] is None:
            formula = formula_of_columns(columns, bool(state["intercept"]))
        else:
            meanings = tuple((written, meant) for written, meant in state["meanings"])
            formula = parse_formula(state["formula"], columns, meanings)
        pairs = zip(formula.variables, state["codings"], strict=True)
        states = {each["call"]: each["learnt"] for each in state["bases"]}
        codings = {v.key: Coding(**coding) for v, coding in pairs}
        encoder = FormulaEncoder(formula, states, codings, MOST_PENALISED)
    return encoder


def model_from(state: dict[str, Any]) -> Model:
    encoder = _encoder_from(state)
    if second := state.get("second"):
        encoder = with_second(encoder, _encoder_from(second), second["label"])
    elif state.get("thresholds"):
        encoder = with_thresholds(encoder, state["classes"])
    roles = Roles(dict(state["roles"]), (), False)
    groups = []
    if isinstance(encoder, FormulaEncoder) and encoder.formula.groups:
        groups = group_codings(encoder, _groupings_from(state["groups"], encoder.formula))
    return Model(
        encoder,
        roles,
        state["classes"],
        state["counts_failures"],
        state["responses"],
        state["chosen"],
        groups=groups,
    )


def maximum_state(maximum: Maximum) -> dict[str, Any]:
    centre, replaced, combinations = maximum.basis.parts()
    cone = maximum.cone
    state = {name: getattr(maximum, name) for name in _NUMBERS}
    if maximum.absorbed is not None:
        state["absorbed"] = maximum.absorbed._asdict()
    if maximum.penalised is not None:
        state["penalised"] = maximum.penalised._asdict()
    return state | {
        "status": maximum.status,
        "coef": maximum.coef,
        "centre": centre,
        "replaced": replaced,
        "combinations": combinations,
        "inverse": packed(maximum.inverse),
        "inverse_border": maximum.inverse_border,
        "parameters": maximum.parameters,
        "extra_information": maximum.extra_information,
        "dropped": list(maximum.dropped),
        "null_space": maximum.null_space,
        # Only their order of size matters, and the exact ones are values from the data.
        "magnitudes": np.ldexp(np.sign(maximum.magnitudes), np.frexp(maximum.magnitudes)[1]),
        "response_fingerprint": f"{maximum.response_fingerprint:016x}",
        "cone": cone and _cone_state(cone.without_rows(maximum.rows, maximum.magnitudes)),
    }


def packed(matrix: Any) -> Any:
    """A covariance that is formed on demand is stored by its parts."""
    return asdict(matrix) if isinstance(matrix, Structured) else matrix


def unpacked(state: Any) -> Any:
    return Structured(**state) if isinstance(state, dict) else state


def _cone_state(cone: Cone) -> dict[str, Any]:
    """Many constant levels have directions that are nearly all zeros."""
    directions: Any = cone.directions
    if lean(directions) is not directions:
        places = np.flatnonzero(directions)
        directions = {
            "shape": directions.shape,
            "at": places.tolist(),
            "values": directions.flat[places],
        }
    return asdict(replace(cone, directions=directions))


def _cone_from(state: dict[str, Any]) -> Cone:
    directions = own = state["directions"]
    if isinstance(own, dict):
        directions = np.zeros(own["shape"])
        directions.flat[own["at"]] = own["values"]
    parts = [Part(**part) for part in state["parts"]]
    return replace(Cone(**state), directions=directions, parts=parts)


def maximum_from(state: dict[str, Any], columns: int, family: Family) -> Maximum:
    basis = core.glm.Basis(state["centre"], state["replaced"], state["combinations"])
    size, inverse = columns * family.predictors, unpacked(state["inverse"])
    shapes = state["coef"].shape, len(state["centre"]), state["null_space"].shape
    if shapes != ((size,), columns, (size, len(state["dropped"]))) or inverse.shape not in (
        (size, size),
        (0, 0),
    ):
        raise ValueError("its arrays do not match its model")
    return Maximum(
        status=state["status"],
        coef=state["coef"],
        estimates=basis.uncentre(state["coef"]),
        basis=basis,
        inverse=inverse,
        unscaled=uncentred(inverse, basis),
        dropped=state["dropped"],
        null_space=state["null_space"],
        magnitudes=state["magnitudes"],
        inverse_border=state["inverse_border"],
        parameters=state["parameters"],
        extra_information=state["extra_information"],
        divergence=None,
        masked=0,
        response_fingerprint=int(state["response_fingerprint"], 16),
        fingerprint=0,
        passes=0,
        penalised=Penalised(**state["penalised"]) if "penalised" in state else None,
        absorbed=Absorbed(**state["absorbed"]) if "absorbed" in state else None,
        cone=state["cone"] and _cone_from(state["cone"]),
        **{name: float(state[name]) for name in _NUMBERS},  # type: ignore[arg-type]
    )
