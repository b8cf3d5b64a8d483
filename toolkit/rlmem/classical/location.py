"""Tests of location: t tests with Cohen's d, and their rank-based counterparts."""

import math
import numbers
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlmem.classical.descriptives import summarise
from rlmem.classical.samples import Samples, check_design, take_samples
from rlmem.core.arguments import Names, as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_flag
from rlmem.core.numerics.least_squares import ROUNDING
from rlmem.core.numerics.p_values import TAILS, t_noncentrality_limits, term_columns
from rlmem.core.numerics.resampling import bootstrap, redrawn_notes, require_resamples
from rlmem.core.participants import Participant
from rlmem.core.registry import analysis
from rlmem.core.result import TERM_COLUMNS, Mention, Result, Scalar, Scale
from rlmem.core.seeds import DEFAULT_SEED, require_seed
from rlmem.core.wording import count
from rlmem.formula.variables import with_ranked_labels

# R's wilcox.test is exact below this size, if there are no ties.
EXACT_BELOW = 50
_NOT_INDEPENDENT = "equal_variances: this applies only to two independent groups. Leave it out."
_SHARED_FACTS = {"columns": ("columns", "group", "participant"), "participants": ("participant",), "quick": True}


def _check_against_mu(
    columns: Names, mu: float, group: str | None, levels: Sequence | None, participant: Participant
) -> None:
    check_design(columns, group, levels, participant)
    if not isinstance(mu, numbers.Real) or not math.isfinite(mu):
        raise RlmemError(f"mu: {mu!r} must be a number.")


def _check_t_test(
    columns: Names,
    mu: float,
    group: str | None,
    levels: Sequence | None,
    participant: Participant,
    equal_variances: bool,
    resamples: int | None,
    seed: int,
) -> None:
    _check_against_mu(columns, mu, group, levels, participant)
    require_flag("equal_variances", equal_variances)
    require_seed(seed)
    if resamples is not None:
        require_resamples(resamples)
    if len(as_list(levels)) > 2:
        raise RlmemError("levels: a t test compares two. Choose two, or use regression or rank_test.")
    if equal_variances and group is None:
        raise RlmemError(_NOT_INDEPENDENT)


@analysis(check=_check_t_test, **_SHARED_FACTS)
def t_test(
    data: pd.DataFrame,
    columns: Names,
    *,
    mu: float = 0,
    group: str | None = None,
    levels: Sequence | None = None,
    participant: Participant = None,
    equal_variances: bool = False,
    resamples: int | None = None,
    seed: int = DEFAULT_SEED,
) -> Result:
    """A two-sided t test with Cohen's d, as R's `t.test` and `effectsize::cohens_d` give them.

    Args:
        columns: One column, tested against `mu` or compared between the levels of `group`; or two paired columns.
        mu: The mean, or the difference (first minus second), under the null hypothesis.
        group: The column that says which group or condition each row belongs to.
        levels: The two levels of `group` to compare, in order. By default all, in declared or sorted order.
        participant: Average each participant's rows first. If participants have both levels of `group`, the test
            is paired. By default it is the study's, or a column named like an ID. False says that the rows are
            independent.
        equal_variances: Pool the variances of two groups, in place of Welch's test.
        resamples: Take the interval of d from this many bootstrap resamples, in place of the noncentral t.

    Returns:
        One row that tests the mean or the difference, with `d`, `d_ci_low` and `d_ci_high`.
        d = (estimate − mu) / s, where s is the SD of the sample or of the paired differences, the pooled SD, or for
        Welch's test the root of the mean of the two variances. `details["groups"]` describes each sample.
    """
    from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

    samples = take_samples(data, columns, group, levels, participant)
    if len(samples.values) > 2:
        raise RlmemError(
            f'group: "{group}" has {len(samples.values)} levels, and a t test compares two. '
            "Choose two with levels, or use regression or rank_test."
        )
    if equal_variances and not samples.independent:
        raise RlmemError(_NOT_INDEPENDENT)
    parts = samples.values if samples.independent else [samples.scores]
    sizes = np.array([len(part) for part in parts])
    if sizes.min() < 2:
        raise RlmemError(f"A t test of {samples.description} needs at least 2 values in each sample.")
    variances = np.array([part.var(ddof=1) for part in parts])
    if np.sqrt(variances.max()) <= ROUNDING * max(np.abs(values).max() for values in samples.values):
        raise RlmemError(f"There is no t test of {samples.description}: the values or differences do not vary.")

    if not samples.independent:
        se, df = DescrStatsW(samples.scores).std_mean, samples.n - 1
        test = "Paired t test" if samples.paired else "One-sample t test"
        unit = "the SD of the differences" if samples.paired else "the SD"
    elif equal_variances:
        se, df = CompareMeans.from_data(*parts).std_meandiff_pooledvar, samples.n - 2
        test, unit = "Two-sample t test", "the pooled SD"
    else:
        welch = CompareMeans.from_data(*parts)
        se, df = welch.std_meandiff_separatevar, welch.dof_satt()
        test, unit = "Welch's t test", "the root of the mean of the two variances"
    shares = (sizes - 1) / df if equal_variances else np.full(len(parts), 1 / len(parts))
    sd = np.sqrt(shares @ variances)
    estimate = parts[0].mean() - sum(part.mean() for part in parts[1:])
    if resamples is None:
        limits = t_noncentrality_limits((estimate - mu) / se, df) * se / sd
        interval = "from the noncentral t distribution"
    else:
        limits, failed = _bootstrap_d(parts, shares, estimate - mu, resamples, seed)
        interval = f"from a percentile bootstrap ({resamples:,} resamples, seed {seed})"
        samples.notes.extend(redrawn_notes(failed))
    effect = {"d": (estimate - mu) / sd, "d_ci_low": limits[0], "d_ci_high": limits[1]}
    return _result(
        samples,
        term_columns([samples.term], estimate, se, df, mu) | effect,
        f"{test} of {samples.description}{_against(samples, mu)}, two-sided. Cohen's d is in units of {unit}, "
        f"with its 95% interval {interval}.",
        Scale(estimate="M difference" if len(samples.values) > 1 else "M", statistic="t"),
        mu,
    )


def _bootstrap_d(parts: list[Floats], shares: Floats, shift: float, resamples: int, seed: int) -> tuple[Floats, int]:
    """Percentile limits of d, resampling each sample by itself, and the number of resamples without variance."""
    means, variances, failed = [], [], 0
    for index, part in enumerate(parts):

        def moments(sums: Floats, n: int = len(part), scale: float = part.var()) -> Floats:
            variance = (sums[1] - sums[0] ** 2 / n) / (n - 1)
            return np.array([sums[0] / n, np.where(variance >= 1e-10 * scale, variance, np.nan)])

        centred = np.sort(part) - part.mean()
        draws, failures = bootstrap(moments, np.column_stack([centred, centred**2]), resamples, seed, purpose=index)
        means.append(draws[0])
        variances.append(draws[1])
        failed += failures
    return np.quantile((shift + means[0] - sum(means[1:])) / np.sqrt(shares @ np.array(variances)), TAILS), failed


@analysis(check=_check_against_mu, **_SHARED_FACTS)
def signed_rank_test(
    data: pd.DataFrame,
    columns: Names,
    *,
    mu: float = 0,
    group: str | None = None,
    levels: Sequence | None = None,
    participant: Participant = None,
) -> Result:
    """Wilcoxon's signed-rank test of one column against `mu`, or of pairs, as R's `wilcox.test`.

    The arguments are those of `t_test`. Zero differences are left out. p is exact for fewer than 50 differences
    without ties or zeros, and otherwise normal, with corrections for continuity and ties.

    Returns:
        One row: the median (of the differences) as `estimate`, the sum of positive ranks V as `statistic`, `p`, and
        the `rank_biserial` correlation. `details["groups"]` has each sample's median.
    """
    from scipy import stats

    data, numbered = with_ranked_labels(data, columns, paired=True)
    samples = take_samples(data, columns, group, levels, participant)
    samples.notes.extend(numbered)
    if samples.independent:
        raise RlmemError(
            f'group: a signed-rank test needs pairs. Name the participant column that pairs the levels of "{group}", '
            "or use rank_test for independent groups."
        )
    shifted = samples.scores - mu
    signed = shifted[shifted != 0]
    if not len(signed):
        raise RlmemError(f"There is no signed-rank test of {samples.description}: every difference is zero.")
    zeros = len(shifted) - len(signed)
    ranks = stats.rankdata(np.abs(signed))
    exact = len(signed) < EXACT_BELOW and not zeros and len(np.unique(ranks)) == len(ranks)
    v = ranks[signed > 0].sum()
    row = {
        "estimate": np.median(samples.scores),
        "statistic": v,
        "p": stats.wilcoxon(signed, correction=True, method="exact" if exact else "asymptotic").pvalue,
        "rank_biserial": 2 * v / ranks.sum() - 1,
    }
    if zeros:
        samples.notes.append(f"Left out of the ranks: {count(zeros, 'zero difference')}.")
    median, symbol = ("median difference", "Mdn difference") if samples.paired else ("median", "Mdn")
    method = (
        f"Wilcoxon signed-rank test of {samples.description}{_against(samples, mu)}, {_rank_p(exact)}. The estimate "
        f"is the {median}, and the statistic V is the sum of the positive ranks."
    )
    return _result(samples, row, method, Scale(estimate=symbol, statistic="V"), mu)


@analysis(check=check_design, **_SHARED_FACTS)
def rank_test(
    data: pd.DataFrame, columns: Names, *, group: str, levels: Sequence | None = None, participant: Participant = None
) -> Result:
    """Compare one column between independent groups by ranks, as R's `wilcox.test` and `kruskal.test`.

    The arguments are those of `t_test`.

    Returns:
        One row. For two groups, the Mann-Whitney test: the difference of medians as `estimate`, R's W as
        `statistic`, `p` and `rank_biserial`. For more, the Kruskal-Wallis test: H as `statistic`, `df`, `p` and
        `epsilon_squared` = H / (n − 1). `details["groups"]` has each group's median.
    """
    from scipy import stats

    data, numbered = with_ranked_labels(data, columns)
    samples = take_samples(data, columns, group, levels, participant)
    samples.notes.extend(numbered)
    if not samples.independent:
        raise RlmemError("group: rank_test compares independent groups. For pairs, use signed_rank_test.")
    pooled, sizes = np.concatenate(samples.values), [len(values) for values in samples.values]
    distinct = len(np.unique(pooled))
    if distinct == 1:
        raise RlmemError(f"There is no rank test of {samples.description}: the values do not vary.")
    if len(sizes) > 2:
        h, p = stats.kruskal(*samples.values)
        row = {
            "term": [str(group)],
            "statistic": h,
            "df": len(sizes) - 1.0,
            "p": p,
            "epsilon_squared": h / (samples.n - 1),
        }
        method = f"Kruskal-Wallis test of {samples.description}; H is corrected for ties and referred to chi-squared."
        return _result(samples, row, method, Scale(estimate="Mdn", statistic="H"))

    first, second = samples.values
    exact = max(sizes) < EXACT_BELOW and distinct == len(pooled)
    w, p = stats.mannwhitneyu(first, second, method="exact" if exact else "asymptotic")
    difference = np.median(first) - np.median(second)
    row = {"estimate": difference, "statistic": w, "p": p, "rank_biserial": 2 * w / np.prod(sizes) - 1}
    method = (
        f"Mann-Whitney test of {samples.description}, {_rank_p(exact)}. The estimate is the difference of the "
        "medians, and the statistic W counts the pairs in which the first group is higher."
    )
    return _result(samples, row, method, Scale(estimate="Mdn difference", statistic="W"))


def _against(samples: Samples, mu: float) -> str:
    if len(samples.values) == 1:
        return f" against {mu:g}"
    return f" (null difference {mu:g})" if mu else ""


def _rank_p(exact: bool) -> str:
    return "with an exact two-sided p" if exact else "with a two-sided normal p, corrected for continuity and ties"


def _result(samples: Samples, row: dict, method: str, scale: Scale, mu: float = 0) -> Result:
    groups = [{"term": name, **summarise(values)} for name, values in zip(samples.names, samples.values, strict=True)]
    spelt: list[tuple[str, ...]] = [("", name) for name in samples.names]
    if len(samples.names) == 2:
        spelt.append(("", samples.names[0], " - ", samples.names[1]))
    summary: dict[str, Scalar] = {"n": samples.n, "paired": samples.paired, "mu": float(mu)}
    if samples.group is not None:
        summary |= {"response": str(samples.measure), "group": str(samples.group)}
    if samples.participant is not None:
        summary["participants"] = samples.n
    return Result(
        table=pd.DataFrame(dict.fromkeys(TERM_COLUMNS, np.nan) | {"term": [samples.term]} | row),
        summary=summary,
        details={"groups": pd.DataFrame(groups)},
        method=method,
        notes=tuple(samples.notes),
        scale=scale,
        id_columns=tuple(as_list(samples.participant)),
        mentions=() if samples.group is None else tuple(Mention(samples.group, parts) for parts in spelt),
    )
