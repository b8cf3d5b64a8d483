"""Nussenbaum et al.'s model with a pair of learning rates for each kind of block."""

from typing import Any

import rlmem

RISK_PAYS = 1


def step(values: Any, memory: Any, trial: Any, p: Any) -> tuple[float, float]:
    pe = trial.outcome - values[trial.chosen]
    if trial.block_type_num == RISK_PAYS:
        rate = p.alpha_pos_good if pe > 0 else p.alpha_neg_good
    else:
        rate = p.alpha_pos_bad if pe > 0 else p.alpha_neg_bad
    values[trial.chosen] += rate * pe
    return pe, rate


RATES = ["alpha_pos_good", "alpha_neg_good", "alpha_pos_bad", "alpha_neg_bad"]
four_rates = rlmem.LearningModel(
    "four rates", step, [rlmem.Parameter(name, (0, 1), "beta(1.1, 1.1)") for name in RATES]
)
