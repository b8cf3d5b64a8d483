"""Successes whose probability varies from row to row: the trials of a row correlate by 1 / (1 + precision)."""

from collections.abc import Callable

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.mixed.engine.rows import Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Noise
from rlmem.mixed.families.base.log_gamma import log_shares, rising, rows_of_shapes
from rlmem.mixed.families.base.outcome import Outcome, Response
from rlmem.mixed.families.binomial import Binomial

# A row that separation has settled is certain long before its shape could underflow.
_FAR = 30


class BetaBinomial(Binomial):
    name = "beta_binomial"
    other_names = ("betabinom", "quasibinomial")
    lme4_name = None
    title = "Beta-binomial"
    options = ("quadrature",)
    dispersions = ("precision",)
    wider = None

    @classmethod
    def read(cls, response: Response) -> Outcome:
        outcome = super().read(response)
        if outcome.trials.max() <= 1:
            raise RlmemError('Single trials cannot be overdispersed. Set family="binomial".')
        return outcome

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        successes, trials = self.outcome.values, self.outcome.trials
        shares, parts = log_shares(self.link, np.clip(eta, -_FAR, _FAR)), []
        for share, count in zip(shares, (successes, trials - successes), strict=True):
            part = rising(np.exp(share[0] + extras[0]), count)
            part[0] += count * share[0]
            part[1] += count
            parts.append(part)
        whole = -rising(np.exp(extras[0]), trials)[:2]
        whole[1] -= trials
        return rows_of_shapes((parts[0], parts[1]), shares, whole)

    def start(self, x: Floats, offset: Floats) -> Floats:
        return np.append(2.0, super().start(x, offset))

    def _inflation(self, estimates: Estimates) -> Floats:
        return 1 + (self.outcome.trials - 1) / (1 + estimates.extras["precision"])

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return super().variance(eta, estimates) * self._inflation(estimates)

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        shapes = estimates.extras["precision"] * self.link.inverse(np.clip([eta, -eta], -_FAR, _FAR))
        return generator.binomial(self.outcome.trials.astype(np.int64), generator.beta(*shapes)).astype(float)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        plain, inflation = self.latent_noise(), float(self._inflation(estimates).mean())
        note = f"Overdispersion makes it {inflation:.3g} times as large."
        return Noise("Residual (with overdispersion)", plain.variance * inflation, (*plain.notes, note))


FAMILY = BetaBinomial
