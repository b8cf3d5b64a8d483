"""The likelihood of a person's choices, worked out for all of their trials at once.

The trial loop only notes each choice in a column of a table: its *gaps*, the log odds of every other slot against the
chosen one. Exponentials would take most of a trial's time, and here the processor takes four or eight in one step.
"""

import math

import numpy as np
from numba.extending import register_jitable

from rlmem.core.array_types import Floats
from rlmem.learning.kernel.machine_code import CALLED_ONLY

# The table's rows: 1 / the choice's probability, the share of lapses, each offer's part of that share, and the gaps.
ODDS, LAPSES, GUESS, FIRST_GAP = range(4)
LARGE = 1e150  # two such numbers can be multiplied without overflow

LOG2_E = 1 / math.log(2)
LOG_2, LOG_2_REST = 0.693147180369123816490, 1.90821492927058770002e-10  # whole multiples of the first are exact
ROUNDER = (
    1.5 * 2.0**52 + 1023
)  # adding this rounds a number, and leaves the exponent of 2 to its power in the last bits
SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@register_jitable(**CALLED_ONLY, fastmath={"contract"})
def exp(x: float) -> float:
    """Within two units of the last digit for x from -700 to 709, and infinite above. The system's own is a call, which
    keeps a loop to one number at a time."""
    if x < -700:
        x = -700.0
    if x > 710:
        x = 710.0
    rounded = x * LOG2_E + ROUNDER
    twos = rounded - ROUNDER
    rest, series = x - twos * LOG_2 - twos * LOG_2_REST, SERIES[0]
    for term in range(1, len(SERIES)):
        series = series * rest + SERIES[term]
    return series * np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)


@register_jitable(**CALLED_ONLY, fastmath={"reassoc"})
def _product(table: Floats, trials: int) -> float:
    product = 1.0
    for t in range(trials):
        product *= table[ODDS, t]
    return product


def choices_loglik(table: Floats, trials: int, lapses: bool) -> float:
    """Of the first columns of the table, whose `ODDS` it fills in."""
    for t in range(trials):
        table[ODDS, t] = 1.0
    for row in range(FIRST_GAP, len(table)):
        for t in range(trials):
            table[ODDS, t] += exp(table[row, t])
    if lapses:
        for t in range(trials):
            table[ODDS, t] = 1 / ((1 - table[LAPSES, t]) / table[ODDS, t] + table[GUESS, t])
    product = _product(table, trials)  # which saves a logarithm on each trial
    if product < math.inf:
        return -math.log(product)

    loglik, product = 0.0, 1.0
    for t in range(trials):
        odds = table[ODDS, t]
        if odds > LARGE:
            widest = 0.0
            for row in range(FIRST_GAP, len(table)):
                widest = max(widest, table[row, t])
            if widest == math.inf:
                return -math.inf
            loglik, odds = loglik - widest, 0.0
            for row in range(FIRST_GAP, len(table)):
                odds += math.exp(table[row, t] - widest)
        product *= odds
        if product > LARGE:
            loglik, product = loglik - math.log(product), 1.0
    return loglik - math.log(product)
