"""Does a model fit? The residuals of a mixed model, and a learning model's behaviour beside the people's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.core.seeds import DEFAULT_SEED, stream
from rlmem.core.wording import label
from rlmem.report.figures.data_plots import mean_table
from rlmem.report.panel import Layer, Panel

SIMULATIONS = 250
BINS, FEWEST_IN_BIN = 12, 20
MOST_EFFECTS = 4
MOST_TRIALS_MARKED = 40
TAIL, MIDDLE = 100, 300  # the points kept in a quantile plot


def residuals(fit: Result, *, name_of: Callable[[object], str] = str, seed: int = DEFAULT_SEED) -> list[Panel]:
    """Residuals against predictions, and normal quantile plots of the residuals and of the random effects."""
    model: Any = fit
    if not hasattr(model, "estimates"):
        raise RlmemError("fit: this plot needs a mixed model, and not one that was loaded from a file.")
    if model.model.family.additive_sd(model.estimates) is not None:
        fitted, missed = model.fitted().dropna().to_numpy(), model.residuals("pearson").dropna().to_numpy()
        x_label, y_label, notes = "Fitted value", "Standardised residual", []
    else:
        # Fitted values with shrunken random effects would show a trend even if the model were right.
        fitted, missed = model.estimates.linear_predictor(model.design, {}), quantile_residuals(model, seed)
        x_label, y_label = f"Prediction of the fixed effects ({fit.scale.link} scale)", "Quantile residual"
        notes = [
            f"A quantile residual is an observation’s rank among {SIMULATIONS} simulations from the fitted model, as "
            "a normal score, with ties broken at random."
        ]
    points = pd.DataFrame({"x": fitted, "y": missed})
    bins = min(BINS, max(1, len(points) // FEWEST_IN_BIN))
    middles = points.x.groupby(np.ceil(bins * points.x.rank(pct=True))).transform("mean")
    against = Panel(
        [Layer("points", points.round(4)), Layer("errors", mean_table(points.assign(x=middles), "ci"))],
        x_label=x_label,
        y_label=y_label,
        y_reference=0,
        notes=[*notes, "Open circles are the mean residuals in ranges of the prediction, with 95% intervals."],
    )
    effects = [
        (f"{name_of(block.group)}: {name_of(name)}", term.effects[:, at])
        for block, term in zip(model.design.random, model.estimates.random, strict=True)
        for at, name in enumerate(block.names)
        if term.effects[:, at].std() > 0 and len(term.effects) > 2
    ]
    return [
        against,
        _quantiles(missed, "", y_label),
        *(_quantiles(values, title, "Random effect") for title, values in effects[:MOST_EFFECTS]),
    ]


def quantile_residuals(fit: Any, seed: int) -> Floats:
    """Standard normal under the model, also for counts and categories (Dunn and Smyth, 1996)."""
    from rlmem.mixed.fit.prediction import draw  # it loads the compiled engine

    generator, observed = stream(seed, "residuals"), fit.model.outcome.values
    below, tied = np.zeros((2, len(observed)))
    for _ in range(SIMULATIONS):
        simulated = draw(fit.model, fit.estimates, generator, conditional=True)
        below += simulated < observed
        tied += simulated == observed
    return special.ndtri((below + generator.random(len(observed)) * (tied + 1)) / (SIMULATIONS + 1))


def _quantiles(values: Floats, title: str, y_label: str) -> Panel:
    """The line goes through the quartiles, as R's `qqline`. The band is that of each order statistic."""
    n = len(values)
    ends = np.arange(min(TAIL, n))
    ranks = 1 + np.unique(np.concatenate([ends, n - 1 - ends, np.linspace(0, n - 1, MIDDLE).astype(int)]))
    normal = special.ndtri((ranks - 0.5) / n)
    first, third = np.quantile(values, [0.25, 0.75])
    centre, slope = (first + third) / 2, (third - first) / (2 * special.ndtri(0.75))
    low, high = (centre + slope * special.ndtri(special.betaincinv(ranks, n + 1 - ranks, p)) for p in (0.025, 0.975))
    line = pd.DataFrame({"x": normal, "y": centre + slope * normal, "low": low, "high": high})
    points = pd.DataFrame({"x": normal, "y": np.sort(values)[ranks - 1]})
    return Panel(
        [Layer("band", line), Layer("line", line.iloc[[0, -1]]), Layer("points", points)],
        title=title,
        x_label="Normal quantile",
        y_label=y_label,
        notes=["Normal values follow the line, and each falls within the band 95% of the time."],
    )


def learning_curves(fit: Result) -> list[Panel]:
    """A predictive check: the observed and simulated statistic over trials, and for each participant."""
    curve, people = fit.details["curve"], fit.details["participants"].dropna(subset=["observed", "simulated"])
    statistic = str(fit.summary["statistic"])
    name = statistic[:1].upper() + statistic[1:]
    observed = pd.DataFrame({"x": curve.position, "y": curve.observed, "series": "Observed"})
    simulated = pd.DataFrame({"x": curve.position, "y": curve.simulated, "series": "Simulated"})
    note = "Means over participants, and over the model’s simulations of the same trials"
    if by := str(fit.summary.get("by", "")):
        observed, simulated = (table.assign(series=curve[by].map(label)) for table in (observed, simulated))
        layers = [Layer("line", simulated), Layer("points", observed)]
        note = "Points are the participants’ means, and lines those of the model’s simulations of the same trials"
    else:
        layers = [Layer("line", observed), Layer("line", simulated)]
        layers += [Layer("points", observed)] if len(curve) <= MOST_TRIALS_MARKED else []
    if "simulated_low" in curve:  # results of format 1 have no band
        layers.append(Layer("band", simulated.assign(low=curve.simulated_low, high=curve.simulated_high)))
        note += "; the band holds the middle 95% of the simulated samples"
    over_trials = Panel(
        layers,
        x_label=str(fit.summary.get("over", "trial")).capitalize(),
        y_label=name,
        legend=by,
        notes=[f"{note}."],
    )
    columns = {"observed": "x", "simulated": "y", "simulated_low": "low", "simulated_high": "high"}
    each = Panel(
        [Layer("whiskers", people[list(columns)].rename(columns=columns).sort_values(["x", "y"]))],
        x_label="Observed",
        y_label="Simulated",
        diagonal=True,
        square=True,
        notes=[f"Each participant’s {statistic}, with the middle 95% of the simulations."],
    )
    return [over_trials, each]
