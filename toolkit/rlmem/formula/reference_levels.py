"""Where a coefficient holds. That of a term within an interaction is its effect where the other variables are 0."""

from typing import NamedTuple

import numpy as np

from rlmem.core.wording import name_values
from rlmem.formula.coding import column_name
from rlmem.formula.design import Design
from rlmem.formula.syntax import Node

# A mean within this many SDs of 0 counts as centred.
CENTRED = 0.25


def is_off_centre(design: Design, variable: Node) -> bool:
    """Whether it is a number whose 0 is not about its mean, nor midway between its two values."""
    if variable.text in design.codings or variable.text not in design.terms:
        return False
    columns = design.matrix[:, design.terms[variable.text]]
    is_symmetric = (np.abs(columns) == np.abs(columns[0])).all()
    return not is_symmetric and bool((np.abs(columns.mean(axis=0)) > CENTRED * columns.std(axis=0)).any())


class SimpleEffect(NamedTuple):
    """The `test` is that of a "coefficient", or that of a whole term in the "anova"."""

    term: str
    test: str
    where: str


def simple_effects(design: Design) -> list[SimpleEffect]:
    """The effects that are no average over the variables that they interact with."""
    fixed, rows = design.formula.fixed, []
    zeros = {variable.text: _zero_of(design, variable) for variable in fixed.variables}
    terms = {label: [variable.text for variable in term] for label, term in zip(fixed.labels, fixed.terms, strict=True)}
    for label, own in terms.items():
        larger = (other for other in terms.values() if set(own) < set(other))
        held = {text: zeros[text] for other in larger for text in other if text not in own and zeros[text]}
        if held:
            rows += [(name, "coefficient", " and ".join(held.values())) for name in design.names[design.terms[label]]]
        if numbers := [where for text, where in held.items() if text not in design.codings]:
            rows.append((label, "anova", " and ".join(numbers)))
    return [SimpleEffect(*row) for row in rows]


def uncentred_factors(design: Design) -> dict[str, list[str]]:
    """For each term that has any, the factors that it interacts with and that its coefficients do not average over."""
    fixed, found = design.formula.fixed, {}
    factors = [each for each in fixed.variables if each.text in design.codings and _zero_of(design, each)]
    for label, own in zip(fixed.labels, fixed.terms, strict=True):
        further = {each for term in fixed.terms if set(own) < set(term) for each in term if each not in own}
        if titles := [each.title for each in factors if each in further]:
            found[label] = titles
    return found


def _zero_of(design: Design, variable: Node) -> str:
    """Where its columns are 0, unless that is its average."""
    if variable.text not in design.codings:
        return f"{variable.title} = 0" if is_off_centre(design, variable) else ""
    coding = design.codings[variable.text]
    if np.allclose(coding.contrasts.mean(axis=0), 0):
        return ""
    references = [level for level, codes in zip(coding.levels, coding.contrasts, strict=True) if not codes.any()]
    return name_values(column_name(variable), references) if references else f"codes of 0 for {variable.title}"
