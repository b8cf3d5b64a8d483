"""What `rlmem check` can tell about a mixed model, even if some of its columns await a learning fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlmem.core.errors import require_columns
from rlmem.core.registry import Rehearsal
from rlmem.formula.design import build_design
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula, Terms, parse_formula
from rlmem.mixed.model.model import specify
from rlmem.mixed.model.settings import Settings


def rehearse_model(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    """Make every check that comes before the fit, on the model without the terms that use `pending` columns."""
    data = arguments["data"]
    settings = Settings(**{name: value for name, value in arguments.items() if name != "data"})
    formula = parse_formula(settings.formula)
    awaited = [column for column in (*formula.columns, *settings.further_columns) if column in pending]
    if not awaited:
        specify(settings, data)
        return Rehearsal()

    require_columns(data, [*formula.columns, *settings.further_columns])
    known = [variable for variable in formula.predictors if _is_known([variable], pending)]
    main_effects = Terms(intercept=True, terms=tuple((variable,) for variable in known))
    predictors = replace(formula, response=None, fixed=main_effects, random=())
    build_design(predictors, data, also_needed=awaited, **_codings(settings, formula, predictors))

    part = _known_part(formula, pending)
    if part is not None:
        if set(settings.further_columns) & set(pending):
            settings = replace(settings, ar1=None, weights=None)
        specify(replace(settings, **_codings(settings, formula, part)), data, part, also_needed=awaited)
    return Rehearsal()


def _is_known(variables: Sequence[Node], pending: Collection[str]) -> bool:
    return not any(column in pending for variable in variables for column in variable.columns)


def _known_part(formula: Formula, pending: Collection[str]) -> Formula | None:
    """The formula without the terms that await a fit, if that leaves a mixed model."""

    def known(side: Terms) -> Terms:
        terms = tuple(term for term in side.terms if _is_known(term, pending))
        return Terms(side.intercept, terms, tuple(each for each in side.offsets if _is_known([each], pending)))

    random = [replace(term, effects=known(term.effects)) for term in formula.random if _is_known(term.factors, pending)]
    random = [term for term in random if term.effects.intercept or term.effects.terms]
    if not random or formula.response is None or not _is_known([formula.response], pending):
        return None
    fixed = known(formula.fixed)
    return replace(formula, fixed=replace(fixed, intercept=fixed.intercept or not fixed.terms), random=tuple(random))


def _codings(settings: Settings, whole: Formula, part: Formula) -> dict[str, Any]:
    """`reference` and `contrasts`, without the entries for predictors that are not in `part`."""

    def names(formula: Formula) -> set[str]:
        return {name for each in formula.predictors for name in (each.text, each.title, *each.columns)}

    left_out = names(whole) - names(part)
    codings: dict[str, Any] = {"reference": settings.reference, "contrasts": settings.contrasts}
    for argument, given in codings.items():
        if isinstance(given, Mapping):
            codings[argument] = {name: value for name, value in given.items() if name not in left_out}
    return codings
