"""Nussenbaum et al.'s model with a pair of learning rates for each kind of block."""

from typing import Any

import rlmem

RISK_PAYS = 1


def step(values: Any, memory: Any, trial: Any, p: Any) -> tuple[float, float]:
    pe = trial.outcome - values[trial.chosen]
    rate = p[(0 if trial.covariates[0] == RISK_PAYS else 2) + (0 if pe > 0 else 1)]
    values[trial.chosen] += rate * pe
    return pe, rate


RATES = ["alpha_pos_good", "alpha_neg_good", "alpha_pos_bad", "alpha_neg_bad"]
four_rates = rlmem.LearningModel(
    "four rates", step, [rlmem.Parameter(name, (0, 1), "beta(1.1, 1.1)") for name in RATES]
)
