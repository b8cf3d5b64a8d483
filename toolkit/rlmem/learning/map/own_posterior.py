"""Draws from each person's own posterior, whose mode a fit by maximum a posteriori has found."""

from functools import partial

import numpy as np
from scipy.special import expit, logit

from rlmem.core.array_types import Flags, Floats
from rlmem.core.parallel.workers import run_tasks
from rlmem.core.seeds import stream
from rlmem.learning.convergence import diagnose
from rlmem.learning.kernel.compiled_model import Engine
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.map.curvature import log_posterior
from rlmem.learning.task.batch import Batch

CHAINS = 4
WINDOWS = (50, 50, 100)
ITERATIONS = 300
MOST_ROUNDS = 4
RHAT_BELOW = 1.05
ROWS_AT_ONCE, DRAWS_AT_ONCE = 40_000, 100_000  # for each chain
DEGREES = 4  # of the t distribution that proposes jumps


def own_posterior_draws(fit: LearningFit, number: int, seed: int, jobs: int | None = None) -> tuple[Floats, Flags]:
    """(number, people, parameters) under the fit's priors and bounds, and whose chains still disagree.

    Many people's Metropolis chains advance together, on the logit of each parameter's place between its bounds. They
    alternate a random walk with jumps from a t distribution, both shaped by the warm-up. Half start at the estimate and
    half around it, so that R-hat can see a posterior that they have not explored.
    """
    if not fit.specification.free:
        return np.tile(fit.estimates, (number, 1, 1)), np.zeros(len(fit.estimates), dtype=bool)
    batch, length = fit.trials.batch, max(ITERATIONS, 2 * number)
    engine = fit.engine
    # Few enough people to keep their trials and draws small, and enough to pay for each call of compiled code.
    size = max(1, min(ROWS_AT_ONCE * len(batch.sizes) // len(batch.records), DRAWS_AT_ONCE // length))
    groups = np.array_split(np.arange(len(batch.sizes)), -(-len(batch.sizes) // size))
    parts = [
        (batch.take(people)[0], fit.estimates[people], stream(seed, "own posterior", at))
        for at, people in enumerate(groups)
    ]
    answers = run_tasks(partial(_sample, engine, number, length), parts, jobs=jobs, threads=True, label="Posteriors")
    draws, unsettled = zip(*answers, strict=True)
    return np.concatenate(draws, axis=1), np.concatenate(unsettled)


def _sample(
    engine: Engine, number: int, length: int, part: tuple[Batch, Floats, np.random.Generator]
) -> tuple[Floats, Flags]:
    """Only the people whose chains disagree go on, for twice as long each time."""
    chains = _Chains(engine, *part)
    for window in WINDOWS:
        chains.tune(chains.run(window)[window // 3 :])
    kept, draws = chains.run(length), np.empty((number, *chains.estimates.shape))
    unsettled = np.ones(len(chains.estimates), dtype=bool)
    for done in range(1, MOST_ROUNDS + 1):
        people, k = kept.shape[2:]
        pooled = kept.swapaxes(0, 1).reshape(-1, people, k)
        draws[:, unsettled] = chains.parameters(pooled[np.linspace(0, len(pooled) - 1, number).astype(int)])
        rhat = diagnose(kept.transpose(2, 3, 1, 0).reshape(people * k, CHAINS, -1))[0].reshape(people, k)
        disagree = ~(rhat < RHAT_BELOW).all(axis=1)
        unsettled[unsettled] = disagree
        if not disagree.any() or done == MOST_ROUNDS:
            break
        kept = kept[:, :, disagree]
        chains.keep(disagree)
        chains.tune(kept)
        kept = np.concatenate([kept, chains.run(length, thin=2 ** (done - 1))])[1::2]
    return draws, unsettled


class _Chains:
    """Positions are (chains, people, free parameters). `batch` has everyone's trials once for each chain."""

    def __init__(self, engine: Engine, batch: Batch, estimates: Floats, generator: np.random.Generator) -> None:
        self.engine, self.estimates, self.generator = engine, estimates, generator
        self.batch, free = batch.take(np.tile(np.arange(len(estimates)), CHAINS))[0], engine.specification.free
        self.columns = list(free)
        self.low, high = np.array([parameter.bounds for parameter in free.values()]).T
        self.width = high - self.low
        self.centre = logit(((estimates[:, self.columns] - self.low) / self.width).clip(1e-4, 1 - 1e-4))
        people, k = self.centre.shape
        self.shape = np.tile(np.eye(k) / 2, (people, 1, 1))
        self.position = (
            self.centre + generator.normal(size=(CHAINS, people, k)) * (np.arange(CHAINS) % 2)[:, None, None]
        )
        self.height = self._log_posterior(self.position)

    def keep(self, people: Flags) -> None:
        self.batch = self.batch.take(np.flatnonzero(np.tile(people, CHAINS)))[0]
        self.estimates, self.centre, self.shape = self.estimates[people], self.centre[people], self.shape[people]
        self.position, self.height = self.position[:, people], self.height[:, people]

    def parameters(self, positions: Floats) -> Floats:
        values = np.tile(self.estimates, (len(positions), 1, 1))
        values[..., self.columns] = self.low + self.width * expit(positions)
        return values

    def run(self, draws: int, thin: int = 1) -> Floats:
        generator, k = self.generator, len(self.columns)
        kept, whiten = np.empty((draws, *self.position.shape)), np.linalg.inv(self.shape)

        def log_jump(position: Floats) -> Floats:
            distance = (np.einsum("pij,cpj->cpi", whiten, position - self.centre) ** 2).sum(axis=2)
            return -(DEGREES + k) / 2 * np.log1p(distance / DEGREES)

        for at in range(draws * thin):
            step = np.einsum("pij,cpj->cpi", self.shape, generator.normal(size=self.position.shape))
            if at % 2:
                proposed = (
                    self.centre + step / np.sqrt(generator.chisquare(DEGREES, self.height.shape) / DEGREES)[..., None]
                )
                correction = log_jump(self.position) - log_jump(proposed)
            else:
                proposed, correction = self.position + step * 2 / np.sqrt(k), np.zeros(self.height.shape)
            height = self._log_posterior(proposed)
            moves = height + correction > self.height - generator.exponential(size=height.shape)
            self.position[moves], self.height[moves] = proposed[moves], height[moves]
            kept[at // thin] = self.position
        return kept

    def tune(self, kept: Floats) -> None:
        self.centre = kept.mean(axis=(0, 1))
        deviations = (kept - self.centre).reshape(-1, *self.centre.shape)
        covariance = np.einsum("npi,npj->pij", deviations, deviations) / len(deviations)
        # A trace of the old shape keeps the new one invertible where no chain has moved.
        self.shape = np.linalg.cholesky(covariance + self.shape @ self.shape.swapaxes(1, 2) / 100)

    def _log_posterior(self, positions: Floats) -> Floats:
        values = self.parameters(positions)
        height = log_posterior(self.engine, self.batch, values.reshape(-1, values.shape[2])).reshape(CHAINS, -1)
        return height - (np.logaddexp(0, positions) + np.logaddexp(0, -positions)).sum(axis=2)
