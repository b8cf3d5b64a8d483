"""A fitted population in the user's terms: tests of its coefficients, and its spread."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.core.numerics.p_values import critical_value, term_columns
from rlmem.core.wording import label
from rlmem.formula.reference_levels import simple_effects
from rlmem.formula.term_hypotheses import main_effects, term_hypotheses
from rlmem.learning.population.effects import Effects, Part
from rlmem.learning.population.estimation import Solution
from rlmem.learning.population.normal import symmetric_basis

MOST_CONDITIONS = 8
# With fewer, though there are people enough, a standard error is itself a guess: the likelihood has a ridge.
FEWEST_DF = 3
Z = float(critical_value(np.inf))


class Summaries:
    """In the terms of the stated `effects`, from the `solution` for those or for `wider` ones.

    A stated coefficient is then the projection of the wider model's means on the stated predictors.
    """

    def __init__(self, effects: Effects, wider: Effects, solution: Solution) -> None:
        self.effects, self.population = effects, solution.population
        p, covariance = len(self.population.coefficients), solution.slope.covariance
        self.of_coefficients, self.of_spread = covariance[:p, :p], covariance[p:, p:]
        self.variation = solution.slope.variation()
        # By parameter: to its coefficients, with their constants; and from a person's values to their own effects.
        self.to_terms, self.at_centre, self.to_own = dict[str, Floats](), dict[str, Floats](), dict[str, Floats]()
        for part, wide in zip(effects.parts, wider.parts, strict=True):
            on_stated = _projection(wide.regression.fixed, part.regression.fixed)
            self.to_terms[part.name] = on_stated @ wide.to_terms @ np.eye(p)[wide.coefficients]
            self.at_centre[part.name] = on_stated @ wide.at_centre
            on_own = _projection(_own_columns(wider, wide), _own_columns(effects, part))
            self.to_own[part.name] = on_own @ wider.to_links[wide.values]

    def tests(self, part: Part, names: list[str], weights: Floats) -> dict[str, Any]:
        """Of combinations (k, terms) of one parameter's coefficients, with Satterthwaite's degrees of freedom.

        One with too few of these has no test and no interval.
        """
        on_all = weights @ self.to_terms[part.name]
        variance = np.einsum("kp,kp->k", on_all @ self.of_coefficients, on_all)
        spread = np.sum(np.einsum("vkp,kp->vk", on_all @ self.variation, on_all) ** 2, axis=0)
        # Where people's data say little the formula gives more df than there are people.
        most_df = len(self.population.design) - 1
        df = np.minimum(2 * variance**2 / np.maximum(spread, 1e-300), most_df)
        errors = np.where(df < min(FEWEST_DF, most_df / 4), np.nan, np.sqrt(variance))
        estimate = on_all @ self.population.coefficients + weights @ self.at_centre[part.name]
        return term_columns(names, estimate, errors, df)

    def table(self) -> pd.DataFrame:
        parts = [pd.DataFrame(self.tests(part, part.terms, np.eye(len(part.terms)))) for part in self.effects.parts]
        links = [part.link.name for part in self.effects.parts for _ in part.terms]
        return pd.concat(parts, ignore_index=True).assign(link=links)

    def main_effects(self) -> pd.DataFrame:
        """The coefficients that hold at a factor's reference level, as averages over its levels."""
        tables = [
            pd.DataFrame(self.tests(part, [f"{part.name}.{name}" for name in names], weights)).assign(
                link=part.link.name, over=over, where=where
            )
            for part in self.effects.parts
            for names, weights, over, where in main_effects(part.regression.design)
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def simple_effects(self) -> pd.DataFrame:
        """Where each effect within an interaction holds."""
        return pd.DataFrame(
            each._replace(term=f"{part.name}.{each.term}")
            for part in self.effects.parts
            for each in simple_effects(part.regression.design)
        )

    def whole_terms(self) -> pd.DataFrame:
        """Wald's type III F for the terms of each formula that has a factor or a term of several columns.

        It has the harmonic mean of the degrees of freedom of a term's contrasts.
        """
        rows = []
        for part in self.effects.parts:
            design = part.regression.design
            hypotheses = term_hypotheses(design)
            if not design.codings and all(len(weights) == 1 for weights in hypotheses.values()):
                continue
            for term, weights in hypotheses.items():
                on_all, size = weights @ self.to_terms[part.name], len(weights)
                axes = np.linalg.eigh(on_all @ self.of_coefficients @ on_all.T)[1]
                tests = self.tests(part, [""] * size, axes.T @ weights)
                f, df = np.mean(tests["statistic"] ** 2), 1 / np.mean(1 / tests["df"])
                rows.append((f"{part.name}.{term}", f, size, df, special.fdtrc(size, df, f)))
        return pd.DataFrame(rows, columns=["term", "statistic", "df_term", "df", "p"])

    def spread(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The SDs of people's own intercepts and slopes, and their correlations."""
        names, maps = [], []
        for part in self.effects.parts:
            own = self.to_own[part.name].copy()
            own[0] -= part.regression.within.mean(axis=0) @ own[1:]
            names += part.own_terms
            maps.append(own)
        return self._sds_and_correlations(names, np.vstack(maps))

    def reliability(self) -> pd.DataFrame:
        """The correlation of people's true values between each two conditions, for parameters with a few of those.

        The values of a numeric predictor are no conditions: a line through them would make up the correlations.
        """
        tables = []
        for part in self.effects.parts:
            cells, firsts = np.unique(self.effects.within[:, part.slopes], axis=0, return_index=True)
            if 1 < len(cells) <= MOST_CONDITIONS and part.regression.has_conditions:
                source, order = part.regression.conditions, np.lexsort(cells.T)
                names = [", ".join(label(value) for value in source.iloc[row]) for row in firsts[order]]
                own = np.column_stack([np.ones(len(cells)), cells[order]]) @ self.to_own[part.name]
                correlations = self._sds_and_correlations(names, own)[1].rename(columns={"term": "condition"})
                correlations.insert(0, "parameter", part.name)
                tables.append(correlations)
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _sds_and_correlations(self, names: list[str], maps: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Of combinations (k, q) of the values. Intervals are by the delta method, on log SDs and Fisher's z."""
        root = maps @ self.population.factor
        sds = np.linalg.norm(root, axis=1)
        unit = root / sds[:, None]
        changes = unit @ symmetric_basis(root.shape[1]) @ unit.T

        def margin(gradient: Floats) -> float:
            return Z * float(np.sqrt(gradient @ self.of_spread @ gradient))

        factors = np.exp([margin(changes[:, at, at] / 2) for at in range(len(names))])
        spreads = pd.DataFrame({"term": names, "sd": sds, "ci_low": sds / factors, "ci_high": sds * factors})
        rows = []
        for i, j in combinations(range(len(names)), 2):
            r = float(np.clip(unit[i] @ unit[j], -1 + 1e-12, 1 - 1e-12))
            half = margin((changes[:, i, j] - r * (changes[:, i, i] + changes[:, j, j]) / 2) / (1 - r * r))
            rows.append((names[i], names[j], r, *np.tanh(np.arctanh(r) + np.array([-half, half]))))
        return spreads, pd.DataFrame(rows, columns=["term", "with", "correlation", "ci_low", "ci_high"])


def _own_columns(effects: Effects, part: Part) -> Floats:
    return np.column_stack([np.ones(len(effects.within)), effects.within[:, part.slopes]])


def _projection(wide: Floats, stated: Floats) -> Floats:
    """The least-squares coefficients of the `stated` columns, for each of the `wide` ones, which begin with them."""
    q, r = np.linalg.qr(stated)
    return np.hstack([np.eye(stated.shape[1]), np.linalg.solve(r, q.T @ wide[:, stated.shape[1] :])])
