"""From a result to its sentences, by its kind."""

from collections.abc import Callable, Collection

import pandas as pd

from rlmem.core.result import Result
from rlmem.core.wording import p_text
from rlmem.report.text.names import Names
from rlmem.report.text.prose import classical, learning, models
from rlmem.report.text.prose.sentence import Sentence, listed, tested, tests_in, verdict

MOST_FOUND = 12
MOST_NULL = 2
MOST_LISTED = 6
NOT_CONVERGED = " The model did not converge."
WRITERS: dict[str, Callable[[Result, Names], list[Sentence]]] = {
    "t_test": classical.location_test,
    "signed_rank_test": classical.location_test,
    "rank_test": classical.location_test,
    "describe": classical.describe,
    "correlation": classical.correlation,
    "compare_correlations": classical.compare_correlations,
    "compare_regressions": classical.nested_models,
    "compare_models": classical.nested_models,
    "two_lines": classical.two_lines,
    "mediation": classical.mediation,
    "d_prime": classical.d_prime,
    "bayes_factor": classical.bayes_factor,
    "meta_analysis": classical.meta_analysis,
    "equivalence_test": classical.equivalence_test,
    "intraclass_correlation": classical.intraclass_correlation,
    "regression": models.model,
    "mixed_model": models.model,
    "corrected_model": models.model,
    "anova": models.anova,
    "repeated_anova": models.repeated_anova,
    "marginal_means": models.marginal_means,
    "marginal_contrasts": models.marginal_contrasts,
    "simple_slopes": models.simple_slopes,
    "explained_variance": models.explained_variance,
    "parametric_bootstrap": models.parametric_bootstrap,
    "fit_learning": learning.fit_learning,
    "winning_models": learning.posterior,
    "predictive_check": learning.predictive_check,
    "parameter_recovery": learning.parameter_recovery,
    "parameter_reliability": learning.parameter_reliability,
    "model_recovery": learning.model_recovery,
}


def sentences_of(result: Result, name: Names) -> list[Sentence]:
    """A sentence for each test, or for what the result describes."""
    if result.table.empty:
        return []
    try:
        sentences = WRITERS.get(result.kind, _of_any_kind)(result, name)
    except LookupError:  # a user's function may hand on a result of ours with another table
        sentences = _of_any_kind(result, name)
    if sentences and result.summary.get("corrected") is True:
        sentences = [sentences[0]._replace(text=f"From the corrected model: {sentences[0].text}"), *sentences[1:]]
    if result.unconverged:
        return [each._replace(text=each.text + NOT_CONVERGED) for each in sentences]
    return sentences


def in_brief(sentences: list[Sentence], claimed: Collection[str | None] = ()) -> list[Sentence]:
    """As a paper tells them: what was found or `claimed`, and one sentence for the tests that found nothing."""
    sentences = [each for each in sentences if not each.minor or each.term in claimed]
    tests = [each for each in sentences if each.found is not None]
    found = [each for each in tests if each.found]
    doubt = NOT_CONVERGED if any(each.text.endswith(NOT_CONVERGED) for each in tests) else ""
    if not tests:
        return sentences if len(sentences) <= MOST_FOUND else []
    if len(found) > MOST_FOUND:
        return [Sentence(f"Of the {len(tests):,} tests, {len(found):,} found an effect.{doubt}", found=True)]
    null = [each for each in tests if not each.found and each.term not in claimed]
    effects = [each.effect for each in null]
    if len(null) <= MOST_NULL or (len(tests) <= MOST_LISTED and not all(effects)):
        return sentences
    which = f"the other {len(null):,}" if len(null) < len(tests) else f"the {len(null):,}"
    if any(each.p is None for each in null):
        text = f"For {which} differences, the 95% HDI included zero"
    else:
        text = f"None of {which} tests was significant"
        if all(effects) and len(null) <= MOST_LISTED:
            text = f"There was no significant effect of {listed(effects, 'or')}"
        text += f" (lowest {p_text(min(each.p or 0 for each in null))})"
    return [*(each for each in sentences if each not in null), Sentence(f"{text}.{doubt}", found=False)]


def _of_any_kind(result: Result, name: Names) -> list[Sentence]:
    if "conclusion" in result.summary:
        return [Sentence(name.prose(str(result.summary["conclusion"])))]
    return [
        tested(f"the result for {_subject(row, name)} {verdict(row)}", result, row) for row in tests_in(result.table)
    ]


def _subject(row: pd.Series, name: Names) -> str:
    """The row's first cell, and any further text that tells it from its neighbours."""
    first, others = name(row.iloc[0]), [name(cell) for cell in row.iloc[1:] if isinstance(cell, str) and cell]
    return f"{first} ({', '.join(others)})" if others else first
