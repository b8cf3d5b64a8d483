"""Random-effects model selection: how common each model is among people (Stephan et al., 2009; Rigoux et al., 2014)."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import digamma, entr, expit, gammainc, gammaincinv, gammaln, logsumexp, softmax

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats
from rlmem.core.columns import numeric_column, rows_to_analyse
from rlmem.core.errors import RlmemError
from rlmem.core.registry import analysis
from rlmem.core.result import Result, Scale
from rlmem.core.wording import count

CONVINCING = 0.95
MOST_ITERATIONS = 100_000
SHARES = Scale(share_columns=("exceedance", "protected_exceedance"), p_columns=("omnibus_risk",))
SELECTION_TEXT = (
    "Random-effects selection (Stephan et al., 2009) estimates each model's frequency among people under a uniform "
    "prior; its protected exceedance is the probability that it is the commonest, allowing that all may be equally "
    "common (Rigoux et al., 2014)."
)


class Selection(NamedTuple):
    """`counts` are those of the Dirichlet posterior; `risk` is the probability that all models are equally common."""

    counts: Floats
    exceedance: Floats
    risk: float

    @property
    def columns(self) -> dict[str, Floats]:
        protected = (1 - self.risk) * self.exceedance + self.risk / len(self.counts)
        return {"frequency": self.counts / self.counts.sum(), "protected_exceedance": protected}

    def sentence(self, names: Sequence[str]) -> str:
        frequency, protected = self.columns.values()
        top = int(frequency.argmax())
        found = f"frequency {frequency[top]:.2f}, protected exceedance {min(protected[top], 0.99):.2f}"
        if protected[top] > 0.99:
            found += " or more"
        if protected[top] > CONVINCING:
            return f'"{names[top]}" is the commonest model among people ({found}).'
        return f'No model is clearly the commonest among people; "{names[top]}" leads ({found}).'


def select(evidence: Floats) -> Selection:
    """From (people, models) of log evidence, by variational Bayes."""
    evidence, k = evidence - evidence.max(axis=1, keepdims=True), evidence.shape[1]
    counts = np.ones(k)
    for _ in range(MOST_ITERATIONS):
        shares = softmax(evidence + digamma(counts), axis=1)
        counts, before = 1 + shares.sum(axis=0), counts
        if np.abs(counts - before).max() < 1e-9 * len(evidence):
            break
    # At convergence, the free energy's terms in the expected log frequencies cancel.
    differing = (shares * evidence + entr(shares)).sum() + gammaln(k) + gammaln(counts).sum() - gammaln(counts.sum())
    alike = (logsumexp(evidence, axis=1) - np.log(k)).sum()
    return Selection(
        counts, np.array([_exceedance(counts, model) for model in range(k)]), float(expit(alike - differing))
    )


def _exceedance(counts: Floats, model: int) -> float:
    """A Dirichlet's parts are independent gammas over their sum, so this is the chance that one is the largest."""
    from scipy.integrate import quad

    others = np.delete(counts, model)
    return quad(lambda share: gammainc(others, gammaincinv(counts[model], share)).prod(), 0, 1, epsabs=1e-7)[0]


def _check(columns: Sequence[str]) -> None:
    if len(set(as_list(columns))) < max(2, len(as_list(columns))):
        raise RlmemError("columns must name a different column for each of at least two models.")


@analysis(columns=("columns",), check=_check, quick=True)
def model_selection(
    data: pd.DataFrame, columns: Sequence[str], measure: Literal["bic", "aic", "log_evidence"]
) -> Result:
    """Random-effects selection among models that were fitted elsewhere. `compare_learning` does it for fits of ours.

    Args:
        data: One row for each person.
        columns: One for each model.
        measure: What they hold. The log evidence is taken to be -BIC / 2, or -AIC / 2.

    Returns:
        `table`: each model's Dirichlet `count`, its `frequency`, `exceedance` and `protected_exceedance`.
        `summary["omnibus_risk"]` is the probability that all are equally common.
    """
    names = as_list(columns)
    keep, notes = rows_to_analyse(data, names)
    scores = np.column_stack([numeric_column(data, name) for name in names])
    if (infinite := np.isinf(scores) & keep[:, None]).any():
        row, column = np.argwhere(infinite)[0]
        raise RlmemError(f'The column "{names[column]}" is infinite in row {row + 1}. Correct it, or leave it blank.')
    found = select(scores[keep] if measure == "log_evidence" else -scores[keep] / 2)
    table = pd.DataFrame({"model": names, "count": found.counts, **found.columns})
    table.insert(3, "exceedance", found.exceedance)
    source = "log evidence" if measure == "log_evidence" else f"-{measure.upper()} / 2 as the log evidence"
    return Result(
        table=table,
        summary={"participants": int(keep.sum()), "omnibus_risk": found.risk, "conclusion": found.sentence(names)},
        method=f"The {count(len(names), 'model')} were compared by each participant's {source}. {SELECTION_TEXT}",
        notes=tuple(notes),
        scale=SHARES,
    )
