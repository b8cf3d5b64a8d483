"""The two-lines test of a U shape (Simonsohn, 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from rlmem.classical.smoothing import MOST_KNOTS, Smooth, fit_smooth, knots_for, spline_basis
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import fits_exactly, independent_columns, robust_fit
from rlmem.core.numerics.p_values import ALPHA, critical_value, term_columns
from rlmem.core.numerics.standard_errors import cluster_errors
from rlmem.core.participants import Participant, Repeats, find_repeats, require_participant
from rlmem.core.registry import UsualFigure, analysis
from rlmem.core.result import Result, Scale
from rlmem.formula import Design, build_design
from rlmem.formula.variables import linear_formula, linear_outcome

LINES = ["line1", "line2"]
FEWEST_DISTINCT = 4
FEW_ROWS = 10
CURVE_POINTS = 101
# The breakpoint is put where the data peak, so a plateau after it seems to fall: at any sample size, in 6 to 8% of
# studies. Errors this much wider keep that to 5% (scripts/classical_error_rates.py).
ALLOWANCE = 1.1


class Points(NamedTuple):
    """The rows to fit, with centred covariates. `person` is None if they are independent."""

    x: Floats
    y: Floats
    covariates: Floats
    person: Integers | None


@dataclass(frozen=True)
class Line:
    """One side of an interrupted regression. `height` is at the breakpoint, with covariates at their means."""

    slope: float
    se: float
    df: float
    height: float
    n: int


def _check(formula: str, participant: Participant) -> None:
    require_participant(participant)
    fixed = linear_formula(formula, "two_lines").fixed
    if not fixed.intercept or fixed.offsets or not fixed.terms or len(fixed.terms[0]) > 1:
        raise RlmemError("formula: two_lines takes y ~ x, or y ~ x + covariates, with an intercept and no offset.")
    (tested,) = fixed.terms[0]
    for label, term in zip(fixed.labels[1:], fixed.terms[1:], strict=True):
        if any(set(tested.columns) <= set(variable.columns) for variable in term):
            raise RlmemError(f"formula: remove {label}. The two lines alone describe the effect of {tested.text}.")


@analysis(
    columns=("participant",),
    participants=("participant",),
    check=_check,
    quick=True,
    figure=UsualFigure("two_lines", "The two fitted lines; the dashed rule is the breakpoint."),
    hidden_details=("points", "lines", "smooth"),
)
def two_lines(
    formula: str,
    data: pd.DataFrame,
    *,
    participant: Participant = None,
    inference: Literal["small_sample", "classic"] = "small_sample",
) -> Result:
    """Test whether y first falls and then rises with x, or the reverse, without assuming a quadratic.

    In `y ~ x + covariates`, the first predictor is tested. A spline locates the flat region around the extreme: the
    rows between the 10th and 90th percentiles of x whose fit is within one standard error of it. Two lines that
    break at that region's median give z₁ and z₂, and the breakpoint is the region's |z₂| / (|z₁| + |z₂|) quantile,
    which hands more rows to the weaker line. Each slope then comes from an interrupted regression in which its own
    side includes the breakpoint, with HC3 standard errors.

    Args:
        formula: The outcome, the predictor to test and any covariates, such as "risk ~ age + sex".
        participant: As in `regression`. Each participant's rows are averaged if no predictor varies within them, and
            otherwise the errors are cluster-robust.
        inference: By default the errors are widened by 10% for the choice of the breakpoint, and p comes from t.
            "classic" gives the z tests of Simonsohn's script, which find a U on a plateau in about 7% of studies.

    Returns:
        A test, with `n`, of the slopes `line1` (low x) and `line2`. `summary` has `breakpoint`, `u_shaped` (both
        slopes significant, with opposite signs), `shape` ("U", "inverted U" or "none"), `n` and the names `x` and `y`.
        For a figure, `details` has "points" (`x`, `y`), "lines" (`term`, `x`, `y` at both ends) and "smooth" (`x`,
        `y`, `se`, `ci_low`, `ci_high`); the last two hold covariates at their means.
    """
    design = build_design(formula, data)
    y, notes = linear_outcome(design)
    name, x, covariates = _predictors(design)
    repeats = find_repeats(data, participant, design.rows)
    points = Points(x, y, covariates, None)
    if repeats is not None:
        points = _by_participant(points, repeats)
        notes += repeats.notes
    x, y, covariates, _ = points
    _require_enough(points, name, design.names[2:])
    smooth = fit_smooth(x, y, covariates)
    flat = _flat_region(x, y, covariates, smooth, name)
    at_median = _lines(points, np.median(flat), name)
    z1, z2 = (abs(line.slope) / (line.se or np.finfo(float).eps) for line in at_median)
    breakpoint = float(np.quantile(flat, z2 / (z1 + z2) if z1 + z2 else 0.5))
    lines = _lines(points, breakpoint, name)

    classic = inference == "classic"
    errors = [line.se if classic else ALLOWANCE * line.se for line in lines]
    df = [np.inf if classic and points.person is None else line.df for line in lines]
    columns = term_columns(LINES, [line.slope for line in lines], errors, df)
    u_shaped = bool((columns["p"] < ALPHA).all() and np.sign(columns["estimate"]).prod() < 0)
    bend = "U" if lines[0].slope < 0 else "inverted U"
    shape = bend if u_shaped else "none"
    if ties := int((x == breakpoint).sum()):
        notes.append(f"Rows at the breakpoint itself ({ties:,}) count toward both lines.")
    sides = dict(zip(LINES, lines, strict=True)).items()
    too_few = "too few for its normal p to be trusted"
    notes += [
        f"{term} rests on only {line.n} rows, {too_few}." for term, line in sides if classic and line.n < FEW_ROWS
    ]
    notes += [f"{term} has no test, since the outcome is constant there." for term, line in sides if line.se == 0]
    ends = np.array([[x.min(), breakpoint], [breakpoint, x.max()]])
    heights = [line.height + line.slope * (end - breakpoint) for line, end in zip(lines, ends, strict=True)]
    grid = np.linspace(x.min(), x.max(), CURVE_POINTS)
    curve, se = smooth.at(grid)
    margin = critical_value(np.inf) * se
    outcome = design.formula.response.title  # type: ignore[union-attr]
    return Result(
        table=pd.DataFrame(columns | {"n": [line.n for line in lines]}),
        summary={"breakpoint": breakpoint, "u_shaped": u_shaped, "shape": shape, "n": len(x), "x": name, "y": outcome}
        | {"formula": str(design.formula)},
        details={
            "points": pd.DataFrame({"x": x, "y": y}),
            "lines": pd.DataFrame({"term": np.repeat(LINES, 2), "x": ends.ravel(), "y": np.ravel(heights)}),
            "smooth": pd.DataFrame(
                {"x": grid, "y": curve, "se": se, "ci_low": curve - margin, "ci_high": curve + margin}
            ),
        },
        method=f"Two-lines test (Simonsohn, 2018), {design.formula}: an interrupted regression at the Robin Hood "
        f"breakpoint, with {_tests(points, repeats, classic)}. Each line includes the rows at the breakpoint. "
        "A U shape needs two slopes of opposite sign, each with p < .05.",
        notes=tuple(notes),
        scale=Scale(coefficients=True),
        mentions=design.mentions,
        id_columns=() if repeats is None else (repeats.column,),
    )


def _tests(points: Points, repeats: Repeats | None, classic: bool) -> str:
    widened = "" if classic else f", widened by {ALLOWANCE - 1:.0%} for the choice of the breakpoint,"
    if repeats is not None and points.person is not None:
        return f'standard errors clustered by "{repeats.column}" (CR2){widened} and t tests'
    means = "" if repeats is None else f' on the means of each "{repeats.column}"'
    return f"HC3 standard errors{widened} and {'z' if classic else 't'} tests{means}"


def _by_participant(points: Points, repeats: Repeats) -> Points:
    """A spline through trial rows would chase each person's level, if x is a trait of theirs."""
    people = pd.DataFrame(np.column_stack([points.y, points.x, points.covariates])).groupby(repeats.person)
    if (people.max() > people.min()).iloc[:, 1:].any(axis=None):
        return points._replace(person=repeats.person)
    traits = people.first().to_numpy()[:, 1:]
    return Points(traits[:, 0], people[0].mean().to_numpy(), traits[:, 1:] - traits[:, 1:].mean(axis=0), None)


def _predictors(design: Design) -> tuple[str, Floats, Floats]:
    """The tested predictor's name and values, and the centred covariates."""
    (tested,) = design.formula.fixed.terms[0]
    if tested.text in design.codings or design.terms[tested.text].stop != 2:
        raise RlmemError(f"formula: the first predictor is the one tested, and {tested.text} is not a single number.")
    return tested.title, design.matrix[:, 1], design.matrix[:, 2:] - design.matrix[:, 2:].mean(axis=0)


def _require_enough(points: Points, name: str, covariate_names: Sequence[str]) -> None:
    x, _, covariates, _ = points
    distinct = len(np.unique(x))
    if distinct < FEWEST_DISTINCT:
        raise RlmemError(f"{name} has only {distinct} distinct values, and two lines need {FEWEST_DISTINCT}.")
    needed = max(FEW_ROWS, min(distinct, MOST_KNOTS) + len(covariate_names) + 1)
    if len(x) < needed:
        raise RlmemError(f"This two-lines test needs at least {needed} complete rows, and there are {len(x)}.")
    if covariates.size:
        curves = spline_basis(x, knots_for(x))
        new = independent_columns(np.hstack([curves, covariates]))[curves.shape[1] :]
        if not new.all():
            raise RlmemError(
                f"formula: remove {covariate_names[int(new.argmin())]}. It is constant, or follows from {name} "
                "and the other covariates."
            )


def _flat_region(x: Floats, y: Floats, covariates: Floats, smooth: Smooth, name: str) -> Floats:
    """The x of the middle rows that the spline cannot tell from its extreme."""
    ordered, tenth = np.sort(x), (len(x) - 1) // 10
    # The same rows as between the interpolated percentiles, without their rounding error.
    middle = ordered[(ordered > ordered[tenth]) & (ordered < ordered[-1 - tenth])]
    if not len(middle):
        raise RlmemError(f"No value of {name} lies between its 10th and 90th percentiles, so there is no breakpoint.")
    position = (x - ordered[0]) / np.ptp(x)
    quadratic = np.column_stack([np.ones(len(x)), position, position**2, covariates])
    starts_rising = robust_fit(quadratic, y[:, None])[0][1, 0] > 0
    curve, se = smooth.at(middle)
    peak = curve if starts_rising else -curve
    return middle[peak + se >= peak.max()]


def _lines(points: Points, breakpoint: float, name: str) -> list[Line]:
    x, y, covariates, person = points
    lines, distance = [], x - breakpoint
    for side, own in (("below", distance <= 0), ("above", distance >= 0)):
        matrix = np.column_stack([own, own * distance, ~own, ~own * distance, covariates])
        # The other side may hold one value of x, and then has no slope.
        kept = independent_columns(matrix)
        estimates, errors = (part[:, 0] for part in robust_fit(matrix[:, kept], y[:, None]))
        height, slope, se = estimates[0], estimates[1], errors[1]
        residuals = y - matrix[:, kept] @ estimates
        df = float(min(own.sum() - 2, len(x) - kept.sum()))
        if kept[1] and person is not None:
            basis, triangle = np.linalg.qr(matrix[:, kept])
            clustered = cluster_errors(np.linalg.inv(triangle), basis, residuals, person)
            (se,), (df,) = clustered.of(np.eye(len(triangle))[1:2])
        if not kept[1] or np.isnan(se):
            raise RlmemError(
                f"Too few distinct values of {name} lie at or {side} the breakpoint ({breakpoint:.4g}) to test a "
                "slope there, so no U shape can be shown."
            )
        if fits_exactly(residuals, y):
            raise RlmemError("The lines fit exactly, so there is no noise to test their slopes against.")
        if fits_exactly(residuals[own], y) and abs(slope) * np.ptp(x) < 1e-10 * np.ptp(y):
            # A floor or ceiling: the slope and its error are both rounding, and their ratio could be anything.
            slope, se = 0.0, 0.0
        lines.append(Line(slope, se, df, height, int(own.sum())))
    return lines
