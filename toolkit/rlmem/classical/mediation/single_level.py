"""Mediation with one row for each participant."""

import numpy as np
import pandas as pd

from rlmem.classical.mediation.intervals import Inference
from rlmem.classical.mediation.paths import (
    PATHS,
    M,
    X,
    Y,
    eliminate,
    paths_of,
    residual_squares,
    unpack,
    upper_products,
)
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import centre, robust_fit
from rlmem.core.numerics.p_values import term_columns
from rlmem.core.result import Result

# In simulations a bootstrap interval covered 92% with 30 rows, and 95% with 60.
FEW_ROWS = 50


def single_level(values: Floats, names: list[str], inference: Inference) -> Result:
    """OLS t tests of a, b, c and c′, and an interval for ab. `values` has the columns covariates, x, m, y."""
    n, size = len(values), values.shape[1] + 1
    if n <= size:
        raise RlmemError(f"This mediation needs at least {size + 1} complete rows, and there are {n}.")
    # Sorted, so that the order of the user's rows does not change the resamples.
    values = values[np.lexsort(values.T[::-1])]
    products = upper_products(np.column_stack([np.ones(n), centre(values)]))

    def reduce(sums: Floats) -> Floats:
        return eliminate(unpack(sums, size), size - 1)

    reduced = reduce(products.sum(axis=0)[:, None])
    singular = np.isnan(reduced[..., 0].diagonal())
    if singular.any():
        index = singular.argmax()
        raise RlmemError(
            f'"{names[index - 1]}" is constant, or follows exactly from the covariates and x, so its effect cannot '
            "be told apart. Remove it, or what duplicates it."
        )
    estimates = paths_of(reduced)[:, 0]
    df = np.array([n - size + 2, n - size + 1, n - size + 2, n - size + 1])
    noise = residual_squares(reduced)[[0, 2, 1, 2], 0] / df
    for_x, for_m = 1 / reduced[X, X, 0], 1 / reduced[M, M, 0]
    se = np.sqrt(noise * [for_x, for_m, for_x, for_x + estimates[0] ** 2 * for_m])
    if inference.interval == "monte_carlo":
        # The larger error keeps the level under unequal variances, and never lets ab be surer than its own paths.
        larger = np.fmax(se[:2], _robust_errors(values))
        (indirect, notes), failed = inference.product_table(estimates[:2], larger, df[:2]), 0
        source = (
            f"{inference.resamples:,} Monte Carlo draws of a and b (seed {inference.seed}), from t distributions with "
            "the larger of their classical and HC3 standard errors"
        )
    else:
        indirect, failed, notes = inference.bootstrap_table(["ab"], lambda sums: paths_of(reduce(sums))[-1:], products)
        source = inference.describe_bootstrap("rows")
        if n < FEW_ROWS:
            notes.append(f"With only {n} rows, the bootstrap interval may be too narrow.")
    return Result(
        table=pd.concat([pd.DataFrame(term_columns(PATHS[:4], estimates[:4], se, df)), indirect], ignore_index=True),
        summary={"n": n, "redrawn": failed},
        method="Paths are least-squares coefficients with t tests. The 95% interval and p of the indirect effect ab "
        f"come from {source}.",
        notes=tuple(notes),
    )


def _robust_errors(values: Floats) -> list[float]:
    """Those of a and b."""
    columns = np.column_stack([np.ones(len(values)), centre(values)])
    return [robust_fit(columns[:, :outcome], columns[:, [outcome]])[1][-1, 0] for outcome in (M, Y)]
