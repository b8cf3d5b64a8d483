"""Summaries of a recovery study, from a table with a row for each simulated person."""

from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.columns import complete_rows, numeric_column
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.numerics.fisher import fisher_interval
from rlmem.core.registry import analysis
from rlmem.core.result import Mention, Result
from rlmem.core.wording import count, label, name_values
from rlmem.learning.checks.compare_learning import sole_winners
from rlmem.learning.hierarchical.criteria import CRITERION_NAMES
from rlmem.learning.task.trials import true_or_false


@analysis(columns=("by",), quick=True)
def parameter_recovery(data: pd.DataFrame | Result, *, by: str | None = None) -> Result:
    """How closely fitted parameters follow the values that generated the data.

    Args:
        data: The result of `simulate_recovery`, or any table with `generating` (the model's name) and pairs of
            columns `true_<parameter>` and `fitted_<parameter>`, blank where a model lacks the parameter.
        by: A column whose groups are summarised apart.

    Returns:
        `table`: a row for each model, parameter and group, named in `term` as "model.parameter[.group]", with `n`,
        Pearson's `r` and its Fisher interval, `bias` (mean of fitted - true), `rmse` and the generating range.
    """
    data = _simulations(data)
    names = [name for name in _suffixes(data, "true_") if f"fitted_{name}" in data]
    if not names:
        raise RlmemError("The data need pairs of columns named true_<parameter> and fitted_<parameter>.")
    keep, notes = complete_rows(data, ["generating"] if by is None else ["generating", by])
    values = {name: [numeric_column(data, f"{kind}_{name}") for kind in ("true", "fitted")] for name in names}
    rows, mentions = [], []
    for model, simulated in data[keep].groupby("generating", sort=False, observed=True):
        groups = [(None, simulated)] if by is None else list(simulated.groupby(by, observed=True))
        for name, (true, fitted) in values.items():
            for group, members in groups:
                x, y = true[members.index], fitted[members.index]
                both = np.isfinite(x) & np.isfinite(y)
                term, where, keys = f"{model}.{name}", "", {}
                if by is not None:
                    mentions += [Mention(by, (before, label(group))) for before in (f"{term}.", "")]
                    term, where, keys = f"{term}.{label(group)}", f" in {name_values(by, [group])}", {"group": group}
                if lost := int((np.isfinite(x) != np.isfinite(y)).sum()):
                    notes.append(
                        f"{model}.{name}{where}: left out {count(lost, 'row')} with only one of the two values."
                    )
                if both.any():
                    rows.append({"term": term, "model": model, "parameter": name} | keys | _agreement(x[both], y[both]))
    if not rows:
        raise RlmemError("No row has both a true and a fitted value.")
    table = pd.DataFrame(rows)
    notes += _unconverged(data)
    return Result(
        table=table,
        summary={"n": int(keep.sum()), "r_min": float(table["r"].min())},
        method="Parameter recovery is the Pearson correlation of generating with fitted values over the simulations"
        + ("." if by is None else f", within each group of {by}."),
        notes=tuple(notes),
        mentions=tuple(mentions),
    )


@analysis(quick=True)
def model_recovery(
    data: pd.DataFrame | Result, *, criterion: Literal["bic", "aic", "marginal", "dic", "waic"] | None = None
) -> Result:
    """How often the model that generated the data also fits them best.

    Args:
        data: The result of `simulate_recovery`, or any table with `generating` and a column `bic_<model>` for each
            fitted model.
        criterion: "bic" (the default) or "aic"; for hierarchical fits, "marginal" (the default), "dic" or "waic".

    Returns:
        `table`: a row for each generating model and a column for each rival, with the share of simulated people for
        whom the generating model has the strictly lower criterion of the two.
        `details["confusion"]`: the share of each generating model's people that each model fits best.
        `details["inversion"]`: for each best-fitting model, the share of its people that each model generated.
    """
    data = _simulations(data)
    if criterion is None:
        criterion = "bic"
        for hierarchical in ("dic", "marginal"):
            if _suffixes(data, f"{hierarchical}_"):
                criterion = hierarchical
    models = _suffixes(data, f"{criterion}_")
    if len(models) < 2:
        raise RlmemError(f"Model recovery needs a column {criterion}_<model> for each of at least two models.")
    columns = [f"{criterion}_{model}" for model in models]
    keep, notes = complete_rows(data, ["generating", *columns])
    if not keep.any():
        raise RlmemError(f"No row has a value in generating and in all of {', '.join(columns)}.")
    scores = np.column_stack([numeric_column(data, column) for column in columns])[keep]
    generating = data["generating"][keep].map(label).astype(str).reset_index(drop=True)
    require_columns(data, [f"{criterion}_{model}" for model in generating.unique()])
    own = generating.to_numpy()[:, None] == np.array(models)

    wins = pd.DataFrame(np.where(own, np.nan, scores[own][:, None] < scores), columns=models)
    best = sole_winners(scores)
    winners = pd.DataFrame(best, columns=models).groupby(generating, sort=False)
    inversion = (winners.sum() / winners.sum().sum()).T.rename_axis(index="best", columns=None)
    notes += _unconverged(data)
    if tied := int((~best.any(axis=1)).sum()):
        notes.append(f"The lowest criterion is tied, and counts for no model, in {count(tied, 'row')}.")
    return Result(
        table=wins.groupby(generating, sort=False).mean().reset_index(),
        summary={"n": len(scores), "recovered": float(best[own].mean())},
        details={"confusion": winners.mean().reset_index(), "inversion": inversion.reset_index()},
        method="Model recovery is the share of simulations in which the generating model had a lower "
        f"{CRITERION_NAMES.get(criterion, criterion.upper())} than each rival.",
        notes=tuple(notes),
    )


def _simulations(data: pd.DataFrame | Result) -> pd.DataFrame:
    table = data.table if isinstance(data, Result) else data
    require_columns(table, ["generating"])
    return table.reset_index(drop=True)


def _unconverged(data: pd.DataFrame) -> list[str]:
    failed = int((true_or_false(data, "converged") == 0).sum()) if "converged" in data else 0
    return [f"Counted, though a fit did not converge: {count(failed, 'simulation')}."] if failed else []


def _suffixes(data: pd.DataFrame, prefix: str) -> list[str]:
    return [name.removeprefix(prefix) for name in map(str, data.columns) if name.startswith(prefix)]


def _agreement(true: Floats, fitted: Floats) -> dict[str, float]:
    n = len(true)
    r = np.corrcoef(true, fitted)[0, 1] if n > 2 and np.ptp(true) > 0 and np.ptp(fitted) > 0 else np.nan
    low, high = fisher_interval(r, n - 2)
    return {
        "n": n,
        "r": r,
        "ci_low": float(low),
        "ci_high": float(high),
        "bias": np.mean(fitted - true),
        "rmse": np.sqrt(np.mean((fitted - true) ** 2)),
        "true_min": true.min(),
        "true_max": true.max(),
    }
