"""Predictive checks: does a fitted model behave as the people did?"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Flags, Floats, Integers, Records
from rlmem.core.errors import RlmemError, require_choice, require_columns, require_count
from rlmem.core.registry import Rehearsal, UsualFigure, analysis
from rlmem.core.result import Mention, Result, Scalar
from rlmem.core.seeds import DEFAULT_SEED, require_seed
from rlmem.core.wording import count, label, name_values, quoted
from rlmem.learning.checks.simulate import Simulator, known_trials
from rlmem.learning.hierarchical.hierarchical_fit import HierarchicalFit
from rlmem.learning.learning_fit import LearningFit, keyed
from rlmem.learning.map.parts import levels_of
from rlmem.learning.models.specification import Specification
from rlmem.learning.population.population_fit import PopulationFit
from rlmem.learning.task.batch import Batch
from rlmem.learning.task.labels import Labels
from rlmem.learning.task.trials import Trials, true_or_false

MOST_SIMULATIONS = 100_000
ROWS_AT_ONCE = 200_000
MOST_IN_BAND = 1000  # simulations
MOST_CONDITIONS = 12
# A statistic gives a value for each row of a batch, NaN where it has none; the rows of the original batch come with it.
Statistic = Callable[[Batch, Integers], Floats]


class Plan(NamedTuple):
    """What is measured on which rows of the batch, and each row's place on the curve and level of `by`, from 0."""

    statistic: Statistic
    name: str
    used: Flags
    place: Integers
    level: Integers
    levels: pd.DataFrame


def _check(options: object, column: object, correct: object, simulations: int, seed: int) -> None:
    if sum(given is not None for given in (options, column, correct)) > 1:
        raise RlmemError("Give only one of options, column and correct.")
    require_count("simulations", simulations, MOST_SIMULATIONS)
    require_seed(seed)


def _rehearse(arguments: dict[str, Any], pending: Collection[str]) -> Rehearsal:
    if known := known_trials(arguments["fit"]):
        _plan(*known, *(arguments[name] for name in ("options", "column", "correct", "rows", "over", "by")))
        Simulator.of(*known)
    return Rehearsal()


@analysis(
    fit_kinds=("fit_learning",),
    simulates=True,
    check=_check,
    rehearse=_rehearse,
    figure=UsualFigure("learning_curves", "The data beside the model’s simulations."),
)
def predictive_check(
    fit: LearningFit,
    *,
    options: Sequence[Any] | None = None,
    column: str | None = None,
    correct: str | None = None,
    rows: str | None = None,
    over: Literal["trial", "presentation"] = "trial",
    by: str | None = None,
    simulations: int = 100,
    seed: int = DEFAULT_SEED,
) -> Result:
    """Simulate each person's own trials at their fitted parameters, and set the result beside what they did.

    The statistic is a mean over free trials: the share of choices of `options`; without them, the share of repeats of
    the latest choice under the same cue, where it is on offer; and in an estimation task, the absolute error,
    |outcome - estimate|.

    Args:
        fit: A result of `fit_learning`. A choice task needs `payoffs`. Each simulation of a hierarchical fit takes
            its own posterior draw.
        options: The labels of the options to count.
        column: Instead of `options`: the task's outcome, or a further response that the model draws, such as a time.
            Its mean is checked.
        correct: Instead of `options`: a column that names each trial's correct option, coded as the choice is. The
            share of correct choices is checked. A trial on which it is blank is left out.
        rows: A true/false column of the fitted data that marks the trials to use. It should describe the trial, not
            the response to it. By default all trials; for `options`, those that offer one of them and something else.
        over: What the curve runs over: the "trial" in the block, or the "presentation" in the block of the trial's cue
            (without cues, of its set of offers).
        by: A column of conditions, such as the set size. Each gets its own curve.
        simulations: For each person.

    Returns:
        `table`: the mean, SD and range over people of the observed and the simulated statistic. `summary`: their
        correlation `r`, and the share of people `covered` by their interval. `details["participants"]`: `n`,
        `observed`, `simulated` (the mean), and the middle 95% of the simulations, `simulated_low` to `simulated_high`.
        `details["curve"]`: observed and simulated means by `position` in the block, with the middle 95% of the first
        1,000 simulations of the whole sample. With `by`, `details["conditions"]` has the same for each
        condition as a whole.
    """
    if not isinstance(fit, LearningFit):
        raise RlmemError("fit must be a result of fit_learning.")
    trials, real = fit.trials, fit.trials.batch
    counted = [label(option).strip() for option in as_list(options)]
    plan = _plan(fit.specification, trials, options, column, correct, rows, over, by)
    statistic, name, used = plan[:3]
    length = int(plan.place.max()) + 1
    place, positions = plan.level * length + plan.place, len(plan.levels) * length

    def measure(batch: Batch, source: Integers) -> tuple[Floats, Floats, Floats]:
        """Each person's mean, how many trials it rests on, and each person's sums and counts by position."""
        values = statistic(batch, source)
        valid = used.take(source) & ~np.isnan(values)
        values, at, n = np.where(valid, values, 0), place.take(source), batch.totals(valid)
        cells = at + positions * np.arange(len(n)).repeat(np.diff(batch.edges))
        by_position = np.array([np.bincount(cells, weights, len(n) * positions) for weights in (values, valid)], float)
        return batch.totals(values) / np.where(n > 0, n, np.nan), n, by_position.reshape(2, len(n), positions)

    observed, n, seen = measure(real, np.arange(len(real.records)))
    seen, samples = seen.sum(axis=1), np.zeros((2, min(simulations, MOST_IN_BAND), positions))
    simulator = Simulator.of(fit.specification, trials)
    simulated, played = np.full((3, len(n)), np.nan), np.zeros(seen.shape)
    for person, generator in enumerate(simulator.streams(seed, "predict")):
        means = []
        at_once = max(1, ROWS_AT_ONCE // (real.edges[person + 1] - real.edges[person]))
        for done in range(0, simulations if n[person] else 0, at_once):
            copies = np.full(min(at_once, simulations - done), person)
            parameters = fit.simulated_parameters(copies, generator)
            mean, _, by_position = measure(*simulator.play(copies, parameters, [generator] * len(copies)))
            means += mean[~np.isnan(mean)].tolist()
            played += by_position.sum(axis=1)
            samples[:, done : done + len(copies)] += by_position[:, : max(0, MOST_IN_BAND - done)]
        if means:
            simulated[:, person] = np.mean(means), *np.quantile(means, [0.025, 0.975])

    columns = dict(zip(("simulated", "simulated_low", "simulated_high"), simulated, strict=True))
    participants = keyed(trials.roster, {"n": n.astype(int), "observed": observed}, columns)
    checked = participants.dropna(subset=["observed", "simulated"])
    pair = checked[["observed", "simulated"]]
    table = pair.agg(["mean", "std", "min", "max"]).T.rename(columns={"std": "sd"}).reset_index(names="source")
    covered = checked["observed"].between(checked["simulated_low"], checked["simulated_high"])
    summary = {"participants": len(checked), "r": float(pair.corr().iloc[0, 1]), "covered": float(covered.mean())}
    cells, curve = _means(seen, played, samples)
    keys = plan.levels.take(cells // length).reset_index(drop=True)
    details = {"participants": participants, "curve": keyed(keys, {"position": cells % length + 1}, curve)}
    if by is not None:
        cells, whole = _means(*(x.reshape(*x.shape[:-1], -1, length).sum(axis=-1) for x in (seen, played, samples)))
        details["conditions"] = keyed(plan.levels.take(cells).reset_index(drop=True), whole)
    layout: dict[str, Scalar] = ({} if over == "trial" else {"over": over}) | ({} if by is None else {"by": by})
    unchecked = np.isnan(simulated[0])
    at = "draws from their posterior" if isinstance(fit, HierarchicalFit | PopulationFit) else "their fitted parameters"
    left_out = [f"Left out, with no trial to check: {trials.name(unchecked)}."] if unchecked.any() else []
    return Result(
        table=table,
        summary={"statistic": name, **summary, **layout, "simulations": int(simulations), "seed": int(seed)},
        details=details,
        method=f"The {fit.specification.describe()} played each participant's own trials "
        f"{count(simulations, 'time')} at {at}. The check is the {name}, on free trials"
        + (f' marked by "{rows}"' if rows else "")
        + (f', overall and for each level of "{by}".' if by else "."),
        notes=tuple(left_out),
        mentions=tuple(Mention(trials.task.response, ('"', option, '"')) for option in counted),
    )


def _means(seen: Floats, played: Floats, samples: Floats) -> tuple[Integers, dict[str, Floats]]:
    """From sums and counts by cell: the cells that both people and model filled, and their columns."""
    both = np.flatnonzero(seen[1] * played[1])
    sums, counts = samples[:, :, both]
    band = pd.DataFrame(sums / np.where(counts > 0, counts, np.nan)).quantile([0.025, 0.975]).to_numpy()
    means = {"observed": seen[0, both] / seen[1, both], "simulated": played[0, both] / played[1, both]}
    return both, means | {"simulated_low": band[0], "simulated_high": band[1]}


def _plan(
    specification: Specification,
    trials: Trials,
    options: Sequence[Any] | None,
    column: str | None,
    correct: str | None,
    rows: str | None,
    over: str,
    by: str | None,
) -> Plan:
    task, records = trials.task, trials.batch.records
    if (correct or over != "trial") and set(task.cues).intersection(specification.drawn):
        raise RlmemError("This model sets the cues itself, so correct and over cannot follow the recorded ones.")
    if column is not None:
        statistic, name = _mean_of(column, specification, records), f'mean of "{column}"'
    elif correct is not None:
        statistic, name = _accuracy(trials, correct), "share of correct choices"
    else:
        counted = None if options is None else [label(option).strip() for option in as_list(options)]
        statistic, name = _statistic(trials, counted, marked=rows is not None)
    used = records["scored"] & (True if rows is None else true_or_false(trials.data, rows)[trials.rows] == 1)
    if np.isnan(statistic(trials.batch, np.arange(len(records)))[used]).all():
        raise RlmemError(f"No free trial is left on which to check the {name}. Check options and rows.")
    place = records["position"].astype(np.intp) - 1
    if over == "presentation":
        shown = [records["cue_index"]] if task.cues else np.sort(trials.offers.codes, axis=1).T
        place = pd.Series(place).groupby([np.cumsum(place == 0), *shown]).cumcount().to_numpy()
    if by is None:
        return Plan(statistic, name, used, place, np.zeros_like(place), pd.DataFrame(index=[0]))
    if by in (task.participant, task.response, task.outcome, *specification.drawn):
        raise RlmemError(f'by: "{by}" is no condition. Name a column that was settled before the trial.')
    level = levels_of(trials, "by", by).clip(0)
    known, firsts = np.unique(level[used], return_index=True)
    if len(known) > MOST_CONDITIONS:
        raise RlmemError(f'by: "{by}" has {len(known):,} levels, and the limit is {MOST_CONDITIONS}. Group them.')
    levels = trials.data[[by]].take(trials.rows[used][firsts])
    return Plan(statistic, name, used, place, np.searchsorted(known, level).clip(max=len(known) - 1), levels)


def _mean_of(column: str, specification: Specification, records: Records) -> Statistic:
    task = specification.task
    fields = {name: name for name in specification.drawn if records.dtype[name].kind == "f"}
    fields |= {task.outcome: "outcome"} if task.choice else {task.response: "estimate"}
    if column not in fields:
        accuracy = " For accuracy, set correct to the column that names each trial's correct option."
        raise RlmemError(
            f'column: "{column}" is not simulated, so the model has no values to set beside it. It simulates '
            f"{quoted(fields)}.{accuracy if task.choice else ''}"
        )
    return lambda batch, _: batch.records[fields[column]]


def _accuracy(trials: Trials, column: str) -> Statistic:
    task, codes = trials.task, trials.offers.codes
    if not task.choice:
        raise RlmemError("correct has no meaning in an estimation task. Remove it.")
    require_columns(trials.data, [column])
    named = trials.data[column].take(trials.rows)
    if isinstance(task.choice_coding, tuple):
        given = Labels(task.choice_coding).encode(named)
        right = given[:, None] == np.arange(codes.shape[1])
    else:
        given = Labels(trials.offers.labels.values).encode(named)
        right = given[:, None] == codes
    right &= codes >= 0
    asked = trials.batch.records["scored"] & (given >= 0)
    remedy = f'It must name the correct option, coded as "{task.choice}" is, not say whether that was correct.'
    if (stray := asked & ~right.any(axis=1)).any():
        row = int(stray.argmax())
        raise RlmemError(
            f'correct: "{column}" is "{label(named.iloc[row])}" {trials.where(row)}, which was not on offer. {remedy}'
        )
    if asked.any() and named[asked].isin([0, 1]).all() and (named == trials.batch.records["outcome"])[asked].all():
        raise RlmemError(f'correct: "{column}" is the same as the outcome. {remedy}')
    return lambda batch, source: np.where(asked[source], right[source, batch.records["slot"]], np.nan)


def _statistic(trials: Trials, names: list[str] | None, marked: bool) -> tuple[Statistic, str]:
    if trials.task.estimate:
        if names is not None:
            raise RlmemError("options has no meaning in an estimation task. Remove it.")
        return lambda batch, _: np.abs(batch.records["outcome"] - batch.records["estimate"]), "mean absolute error"
    if names is None:
        return _repeats(trials), "share of repeated choices" + (" under the same cue" if trials.task.cues else "")
    for name in names:
        require_choice("options", name, trials.offers.labels.codes)
    counted = np.isin(trials.offers.codes, [trials.offers.labels.codes[name] for name in names])
    others = ~counted & (trials.offers.codes >= 0)
    open_question = np.asarray(marked | (counted.any(axis=1) & others.any(axis=1)))

    def chosen(batch: Batch, source: Integers) -> Floats:
        return np.where(open_question[source], counted[source, batch.records["slot"]], np.nan)

    return chosen, f"share of choices of {name_values('option', names)}"


def _repeats(trials: Trials) -> Statistic:
    """Whether each choice repeats the block's latest one under its cue; NaN where that is not on offer."""
    codes, cues, back = trials.offers.codes, trials.batch.records["cue_index"], _back_to_latest(trials.batch.records)

    def repeated(batch: Batch, source: Integers) -> Floats:
        # Missed trials stay missed, so the latest choice lies as far back as it did unless the model draws the cues.
        same_cues = np.array_equal(batch.records["cue_index"], cues.take(source))
        distance = back.take(source) if same_cues else _back_to_latest(batch.records)
        offered, own = codes.take(source, axis=0), np.arange(len(source))
        chosen = offered.take(own * codes.shape[1] + batch.records["slot"].clip(0))
        latest = chosen.take(own - distance)
        on_offer = functools.reduce(np.logical_or, (column == latest for column in offered.T))
        return np.where(on_offer & (distance > 0), chosen == latest, np.nan)

    return repeated


def _back_to_latest(records: Records) -> Integers:
    """How many rows before each choice lies the latest one of its block and cue, or 0 if there is none."""
    rows, back = np.flatnonzero(records["slot"] >= 0), np.zeros(len(records), np.int64)
    rows = rows[np.argsort(records["cue_index"][rows], kind="stable")]
    back[rows[1:]] = np.diff(rows) * (np.diff(records["cue_index"][rows]) == 0)
    return np.where(back < records["position"], back, 0)
