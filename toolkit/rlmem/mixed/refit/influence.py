"""Leave-one-participant-out influence."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.main_effects import settings
from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.wording import count, format_number, name_values, p_text
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.model.autocorrelation import Series
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import fitted_series, on_rows, participant_block
from rlmem.mixed.refit.refits import (
    Check,
    Terms,
    amount,
    chosen_terms,
    conclusion,
    followed,
    rehearse_participant,
    run_refits,
    sound_fit,
    tally,
    term_scale,
    term_tests,
)
from rlmem.mixed.refit.screening import changes_verdict, refit_where_needed

ALWAYS_EXACT = 100


@analysis(
    fit_kinds=("mixed_model",),
    rehearse=rehearse_participant,
    figure=UsualFigure(
        "influence", "The estimate without each participant in turn, and the band of their 95% intervals."
    ),
    hidden_details=("refits",),
)
def influence(
    fit: MixedFit, term: Terms = None, *, participant: str | None = None, exact: bool = False, jobs: int | None = None
) -> Check:
    """Refit a mixed model without each participant in turn.

    Predictors keep the scaling of the full fit, so the estimates are comparable. A participant's `dfbetas` is the full
    estimate less the estimate without them, in the latter's standard errors, as in R's influence.ME.

    With more than 100 participants, each fit is first approximated by one Newton step from the full fit. The model is
    then refitted without those who move it most, and without anyone who might change a verdict or whose `dfbetas` lies
    near the usual cutoff of 2 / √participants. So every number in `table` comes from a refit.

    Args:
        term: A term or a list. By default, those of the highest order. One that interacts with a factor is
            averaged over that factor's levels.
        participant: The grouping whose levels are left out. It is needed if the model has several.
        exact: Refit without everyone, in a time that grows with the square of their number.

    Returns:
        `table`: for each term the full fit's `estimate` and `p_model`; the `min` and `max` estimate, `p_min`,
        `p_max` and `largest_dfbetas` over the refits; and `decisive`, the number of participants without whom the
        test's verdict at .05 changes. `details["participants"]`: every participant, with `dfbetas`, `decisive`, any
        `failure`, and whether the row is `exact`. `summary`: participants, exact, conclusion, and how many of the
        exact refits failed or were singular.
    """
    model, terms = sound_fit(fit).model, chosen_terms(fit, term)
    block = participant_block(fit.design, participant)
    people = len(block.levels)
    tests, weights = followed(fit, terms)
    refit = partial(_without, model, terms, weights, block.codes, fitted_series(model))
    run = partial(run_refits, refit, terms=terms, jobs=jobs, label="Influence")
    if exact or people <= ALWAYS_EXACT:
        refits, error = run(range(people)).assign(exact=True), 0.0
    else:
        refits, error = refit_where_needed(fit, tests, weights, block.codes, run)
    refits = refits.astype({"singular": "boolean"})  # only a refit can tell
    counts, notes = tally(refits[refits.exact], "refits", "those participants' influence is unknown", limit=1)
    refitted = int(refits.exact.sum()) // len(terms)
    how = f"was refitted without each of the {people:,} levels of {block.group} in turn"
    if refitted < people:
        how = (
            f"was approximated by one Newton step without each of the {people:,} levels of {block.group} in turn, and "
            f"refitted without each of the {refitted:,} that mattered most or served as a check"
        )
        notes.append(
            f"{people - refitted:,} of the {people:,} participants have approximate rows (exact is False), and change "
            f"no verdict. In the refits that checked it, their method missed dfbetas by at most {format_number(error)}."
        )

    full = tests.set_index("term").loc[refits.term].reset_index()
    worked = refits.failure == ""
    flipped = changes_verdict(refits.estimate, refits.p, full.estimate, full.p)
    refits = refits.assign(dfbetas=(full.estimate - refits.estimate) / refits.se, decisive=flipped & worked)
    if taken := [column for column in block.keys if column in refits]:
        raise RlmemError(f'The results have their own "{taken[0]}". Rename your column of that name.')
    keys = pd.DataFrame({column: np.repeat(values, len(terms)) for column, values in block.keys.items()})

    def named(rows: pd.Series) -> str:
        return "; ".join(name_values(str(column), values[rows]) for column, values in keys.items())

    if counts["failed"]:
        notes.append(f"No refit was possible without {named(~worked)}.")
    rows, sentences = [], {}
    for name, part in refits.groupby("term", sort=False):
        row = {
            "term": name,
            "estimate": full.estimate[part.index[0]],
            "min": part.estimate.min(),
            "max": part.estimate.max(),
            "p_model": full.p[part.index[0]],
            "p_min": part.p.min(),
            "p_max": part.p.max(),
            "largest_dfbetas": part.dfbetas[part.dfbetas.abs().idxmax()],
            "decisive": int(part.decisive.sum()),
        }
        rows.append(row)
        sentences[str(name)] = _in_words(model, pd.Series(row), people, counts["failed"])
        own = refits.term == name
        about = f" of {name}" if len(terms) > 1 else ""
        notes.append(
            f"The estimate{about} moves most without {named(own & (refits.dfbetas == row['largest_dfbetas']))}."
        )
        if row["decisive"]:
            notes.append(f"The verdict{about} changes without any one of {named(own & refits.decisive)}.")
    notes.append("Influence is no reason to exclude anyone, and people who matter only together are not found.")
    return Check(
        table=pd.DataFrame(rows),
        summary={"participants": people, "exact": refitted, **counts, "conclusion": conclusion(fit, sentences)},
        details={"participants": pd.concat([keys, refits], axis=1)} | settings(fit, terms),
        method=f"The mixed model for {model.outcome.name} {how}, with predictors scaled as in the full fit.",
        notes=tuple(notes),
        scale=term_scale(model, "p_model", "p_min", "p_max"),
    )


def _without(
    model: Model, terms: list[str], weights: Floats, people: Integers, series: Series | None, person: int
) -> Floats:
    rows = np.flatnonzero(people != person)
    series = None if series is None else replace(series, codes=series.codes[rows], time=series.time[rows])
    rest = on_rows(model, rows, [block.codes[rows] for block in model.design.random], series)
    return term_tests(model, terms, rest.with_response(rest.outcome.values), weights)


def _in_words(model: Model, row: pd.Series, people: int, failed: int) -> str:
    estimate, low, high = amount(row.estimate, model), format_number(row["min"]), format_number(row["max"])
    significant = row.p_model < ALPHA
    if row.decisive:
        change = "no longer holds" if significant else "becomes significant"
        verdict = f"The effect {change} in {row.decisive:,} of the {people:,} refits"
    else:
        verdict = f"The effect is significant in {'every' if significant else 'no'} refit"
    edge = f"at worst {p_text(row.p_max)}" if significant else f"at best {p_text(row.p_min)}"
    unknown = f" This leaves out {count(failed, 'refit')} that failed." if failed else ""
    return (
        f"Leaving one person out gives estimates from {low} to {high}, against {estimate} from everyone. "
        f"{verdict} ({edge}).{unknown}"
    )
