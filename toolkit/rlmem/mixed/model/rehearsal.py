"""What `rlmem check` can tell about a mixed model, even if some of its columns await a learning fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rlmem.core.errors import require_choice, require_columns
from rlmem.core.registry import Rehearsal
from rlmem.core.result import same_term
from rlmem.formula.design import Design, build_design
from rlmem.formula.syntax import Node
from rlmem.formula.terms import Formula, Terms, parse_formula
from rlmem.mixed.families import family_named
from rlmem.mixed.families.base.family import Family
from rlmem.mixed.model.model import specify
from rlmem.mixed.model.settings import Settings


class KnownModel(NamedTuple):
    """Unless the `design` is `whole`, it has only the main effects and the groupings that need no fit.

    `awaited` are the other predictors.
    """

    design: Design
    family: type[Family]
    whole: bool = True
    awaited: tuple[str, ...] = ()

    def require_term(self, term: str) -> None:
        """It must be a coefficient or a whole term. Thresholds have a bar in their names."""
        names = [*self.design.names, *self.design.terms]
        if "|" in term or any(same_term(term, name) for name in names):
            return
        if self.whole:
            require_choice("term", term, names)
        # Within an interaction, even the reference level can have a coefficient.
        names += [f"{text}{level}" for text, coding in self.design.codings.items() for level in coding.levels]
        for part in term.split(":"):
            if not part.startswith(self.awaited):
                require_choice("term", part, dict.fromkeys(each for name in names for each in name.split(":")))


def rehearse_model(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    """Make every check that comes before the fit, on the model without the terms that use `pending` columns."""
    data = arguments["data"]
    settings = Settings(**{name: value for name, value in arguments.items() if name != "data"})
    formula = parse_formula(settings.formula)
    awaited = [column for column in (*formula.columns, *settings.further_columns) if column in pending]
    if not awaited:
        return Rehearsal(model=KnownModel(specify(settings, data).design, family_named(settings.family)))

    require_columns(data, [*formula.columns, *settings.further_columns])
    rehearsal, part = rehearse_predictors(arguments, pending), _known_part(formula, pending)
    if part is not None:
        if set(settings.further_columns) & set(pending):
            settings = replace(settings, ar1=None, weights=None)
        specify(replace(settings, **_codings(arguments, formula, part)), data, part, also_needed=awaited)
    return rehearsal


def rehearse_predictors(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    """For a mixed model or regression with some `pending` columns, code the predictors that have none."""
    formula = parse_formula(arguments["formula"])
    known = [variable for variable in formula.predictors if _is_known([variable], pending)]
    intercept = Terms(intercept=True, terms=())
    groupings = {term.group: replace(term, effects=intercept) for term in formula.random}
    part = replace(
        formula,
        response=None,
        fixed=replace(intercept, terms=tuple((variable,) for variable in known)),
        random=tuple(term for term in groupings.values() if _is_known(term.factors, pending)),
    )
    needed = [column for column in formula.columns if column in pending]
    design = build_design(part, arguments["data"], also_needed=needed, **_codings(arguments, formula, part))
    awaited = tuple(variable.text for variable in formula.predictors if variable not in known)
    return Rehearsal(model=KnownModel(design, family_named(arguments["family"]), whole=False, awaited=awaited))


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


def _codings(arguments: dict[str, Any], whole: Formula, part: Formula) -> dict[str, Any]:
    """`reference` and `contrasts`, without the entries for predictors that are not in `part`."""

    def names(formula: Formula) -> set[str]:
        return {name for each in formula.predictors for name in (each.text, each.title, *each.columns)}

    left_out = names(whole) - names(part)
    codings = {name: arguments[name] for name in ("reference", "contrasts")}
    for argument, given in codings.items():
        if isinstance(given, Mapping):
            codings[argument] = {name: value for name, value in given.items() if name not in left_out}
    return codings
