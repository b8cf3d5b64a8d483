"""Whether a finding replicates: one term, over several fits or saved studies."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from rlmem.classical.meta import pool
from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import TERM_COLUMNS, Result, Scale, same_term
from rlmem.core.wording import quoted
from rlmem.report.document import Document
from rlmem.report.storage import load_results
from rlmem.report.text.sentences import where_text
from rlmem.report.text.terms import pieces_of

Study = Result | Document | str | os.PathLike[str]
# Residual SDs this far apart are in different units, such as seconds and milliseconds.
MOST_SPREAD_RATIO = 10
FEW_STUDIES = 5


@analysis(
    quick=True,
    figure=UsualFigure("forest", "Each study's estimate and the pooled ones, with 95% intervals."),
    open_details=("studies", "common_effect"),
)
def meta_analysis(
    fits: Mapping[str, Study] | Sequence[Study], term: str | Mapping[str, str], *, analysis: str | None = None
) -> Result:
    """Pool one term over independent studies, allowing its true size to vary between them.

    The variance between studies is Paule and Mandel's. The test is Knapp and Hartung's t on k − 1 degrees of freedom,
    with a standard error no smaller than the usual one. In R: `metafor::rma(method = "PM", test = "adhoc")`.

    Args:
        fits: Results with a table of tests, by study or in a list. With `analysis`, also `Report`s or output folders.
        term: The term's name or, where the studies name it differently, its name by study.
        analysis: The name of the result to take from each `Report` or folder.

    Returns:
        `table`: the random-effects mean and its test. `details["studies"]`: each study's test, `n` and `weight`.
        `details["common_effect"]`: the inverse-variance mean, which speaks of these studies alone. `summary`: the
        number of `studies`, the SD between them `tau`, `i2`, and Cochran's `q` with its `q_p`.
    """
    results = _results(fits, analysis)
    terms = dict(term) if isinstance(term, Mapping) else dict.fromkeys(results, term)
    if terms.keys() != results.keys():
        raise RlmemError(f"term: give one name, or one for each of {quoted(results)}.")
    studies = pd.DataFrame([{"study": name, **_test_of(name, result, terms[name])} for name, result in results.items()])
    _require_one_scale(results, terms)
    _require_one_meaning(results, dict(zip(studies.study, studies.term, strict=True)))
    if (twins := studies.study[studies.duplicated(["estimate", "se"], keep=False)]).size:
        raise RlmemError(f"fits: {quoted(twins, ' and ')} have the same result. Each study must have its own people.")
    pooled = pool(studies.term[0], studies.estimate.to_numpy(), studies.se.to_numpy())
    notes = ["The studies are taken to have different participants, and to code and measure their variables alike."]
    if len(studies) < FEW_STUDIES:
        notes.append(
            "So few studies say little about how the effect varies between studies, and the interval is wide for that "
            "reason. The common effect is that of these studies alone."
        )
    first = next(iter(results.values())).scale
    return Result(
        table=pooled.random,
        summary={"studies": len(studies), **pooled.heterogeneity},
        details={"studies": studies.assign(weight=pooled.weights), "common_effect": pooled.common},
        method=f"Random-effects meta-analysis of {len(studies)} studies, with the Paule-Mandel variance between "
        "studies and the Knapp-Hartung t test, its standard error no smaller than the usual one.",
        notes=tuple(notes),
        scale=Scale(link=first.link, estimate=first.estimate, coefficients=first.coefficients, p_columns=("q_p",)),
    ).inheriting(list(results.values()))


def _results(fits: object, analysis: str | None) -> dict[str, Result]:
    if isinstance(fits, list | tuple):
        fits = {f"Study {number}": fit for number, fit in enumerate(fits, 1)}
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise RlmemError("fits: give two or more studies, in a list or by name.")
    results = {}
    for name, fit in fits.items():
        if isinstance(fit, str | os.PathLike):
            fit = load_results(fit)
        if isinstance(fit, Document):
            require_choice(f'analysis, in "{name}"', analysis, fit.entries)
            fit = fit[str(analysis)]
        if not isinstance(fit, Result):
            raise RlmemError(f'fits: "{name}" is not a result, a Report or the folder of a run.')
        results[str(name)] = fit
    return results


def _test_of(name: str, result: Result, term: str) -> dict[str, Any]:
    if not set(TERM_COLUMNS) <= set(result.table):
        raise RlmemError(f'fits: "{name}" has no table of estimates and standard errors.')
    rows = result.table[[same_term(str(other), term) for other in result.table.term]]
    if len(rows) != 1:
        raise RlmemError(f'term: "{term}" is not one row of "{name}". {suggest(term, result.table.term)}')
    row = rows.iloc[0]
    if result.unconverged or not row.se > 0 or pd.isna(row.estimate):
        raise RlmemError(f'fits: "{name}" has no sound estimate and standard error of "{term}". See its notes.')
    return {**row[TERM_COLUMNS], "n": result.summary.get("n")}


def _require_one_scale(results: Mapping[str, Result], terms: Mapping[str, str]) -> None:
    """Refuse estimates that cannot be in the same units, as far as the results tell."""
    symbols = {name: "b" if fit.scale.coefficients else fit.scale.estimate for name, fit in results.items()}
    outcomes = {name: str(fit.summary.get("formula", "")).partition("~")[0].strip() for name, fit in results.items()}
    _require_alike("link", {name: fit.scale.link for name, fit in results.items()})
    _require_alike("kind of estimate", {name: symbol for name, symbol in symbols.items() if symbol})
    _require_alike("term", terms, _form)
    linear = [name for name, fit in results.items() if fit.scale.link == "identity"]
    _require_alike("outcome", {name: outcomes[name] for name in linear if outcomes[name]}, _form)
    spreads = pd.Series({name: results[name].summary.get("sigma") for name in linear}, dtype=float).dropna()
    if spreads.max() > MOST_SPREAD_RATIO * spreads.min():
        raise RlmemError(
            f'The estimates are on different scales: the residual SD is {spreads.max():.3g} in "{spreads.idxmax()}" '
            f'and {spreads.min():.3g} in "{spreads.idxmin()}". Put the outcomes in the same units, or scale() both.'
        )


def _require_one_meaning(results: Mapping[str, Result], terms: Mapping[str, str]) -> None:
    """Refuse a term that answers another question in one study than in the next."""
    kinds = {name: "corrected" if fit.kind == "corrected_model" else "not corrected" for name, fit in results.items()}
    _require_alike("model", kinds)
    places, codings, contrasts = {}, {}, dict[str | None, dict[str, str]]()
    for name, fit in results.items():
        places[name] = f"the effect{where_text(fit, pd.Series({'term': terms[name]})) or ' overall'}"
        pieces = pieces_of(fit).get(terms[name], []) if fit.scale.coefficients else []
        if sides := sorted((piece for piece in pieces if piece.level is not None), key=lambda piece: str(piece.level)):
            codings[name] = " and ".join(sorted("treatment" if piece.is_dummy else "sum" for piece in sides))
            contrast = ", ".join(f"{piece.level} against {piece.reference}" for piece in sides)
            # Studies may have other names for their levels, so only contrasts that share a name are compared.
            for level in (level for piece in sides for level in (piece.level, piece.reference)):
                contrasts.setdefault(level, {})[name] = contrast
    _require_alike("term", places, lambda place: place.endswith("overall"))
    _require_alike("coding", codings)
    for sharing in contrasts.values():
        _require_alike("contrast", sharing)


def _require_alike(what: str, values: Mapping[str, str], key: Callable[[str], object] = str) -> None:
    distinct = {str(key(value)): f'{value} in "{name}"' for name, value in values.items()}
    if len(distinct) > 1:
        raise RlmemError(
            f"The estimates are on different scales: the {what} is {' and '.join(distinct.values())}. Fit the studies "
            "with the same kind of model, and the same transformations and contrasts."
        )


def _form(text: str) -> list[str]:
    """A term or outcome without its columns' names: `scale(ai):valence` has the form of `sign:scale(bias)`."""
    plain = re.sub(r"\b(?:as\.)?factor\(([^()]*)\)", r"\1", text)
    names = r"`[^`]*`|[^\W\d][\w.]*(?![\w.(])"
    return sorted(re.sub(names, "", part).replace(" ", "") if "(" in part else "" for part in plain.split(":"))
