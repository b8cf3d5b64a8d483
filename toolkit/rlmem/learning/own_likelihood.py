"""A likelihood of choices that sums to more than 1 would win every comparison."""

import numpy as np

from rlmem.core.errors import RlmemError
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.trials import Trials

TRIALS_TRIED = 12


def require_probabilities(specification: Specification, trials: Trials) -> None:
    """Try each offer as the choice, on some of one person's trials. A joint density has no such limit."""
    model = specification.model
    if not (model.likelihood and trials.task.choice) or model.responses or specification.response.log_odds:
        return
    engine, batch = Engine.on(specification, trials), trials.batch
    person = np.searchsorted(batch.edges, batch.records["scored"].argmax(), side="right") - 1
    own, _ = batch.take(np.array([person]))
    scored = np.flatnonzero(own.records["scored"])
    for row in scored[:: max(1, len(scored) // TRIALS_TRIED)]:
        slots = np.flatnonzero(own.offers[row] >= 0)
        copies, _ = batch.take(np.full(len(slots), person))
        changed = copies.edges[:-1] + row
        copies.records["chosen"][changed], copies.records["slot"][changed] = own.offers[row, slots], slots
        probabilities = np.exp(engine.trace(copies, specification.typical(len(slots)))["loglik"][changed])
        # One that reads the response from a column, such as whether it was correct, is the same for every offer.
        total = probabilities.sum() if np.ptp(probabilities) > 0 else probabilities[0]
        if total > 1 + 1e-6:
            raise RlmemError(
                f'The likelihood of the model "{model.name}" gives probabilities that sum to {total:.3g} over the '
                "offers of a trial. Return the log of the choice's probability, or give log_odds in its place."
            )
