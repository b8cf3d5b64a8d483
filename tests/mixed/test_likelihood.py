"""The likelihoods against their definitions, written out with dense matrices and numerical integrals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, optimize, special, stats

import rlmem
from mixed.studies import study
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.algebra import cells
from rlmem.mixed.engine.algebra.penalised_system import System
from rlmem.mixed.engine.covariance import Parameters
from rlmem.mixed.native import standardised_problem

LINKS = [("binomial", "logit"), ("binomial", "probit"), ("poisson", "log"), ("ordinal", "logit"), ("ordinal", "probit")]
DISPERSED = {
    "gamma": "exp(gaussian / 3)",
    "beta": "plogis(gaussian)",
    "negative_binomial": "I(poisson * ordinal)",
    "beta_binomial": "cbind(poisson * binomial, ordinal)",
}
LINKS += [*((family, None) for family in DISPERSED), ("beta_binomial", "probit")]


@pytest.fixture(params=[cells.AllCells, cells.FilledCells])
def kept_cells(request, monkeypatch):
    """Small crossed designs, stored as usual and as the large and sparse ones are."""
    if request.param is cells.FilledCells:
        monkeypatch.setattr(cells, "NARROW", 1)
        monkeypatch.setattr(cells, "SCATTERED_COST", 0)
    return request.param


def test_stirlings_remainder_is_precise():
    x, out = np.geomspace(1e-3, 50, 200), np.empty((4, 200))
    kernels.stirling_remainder(x, out)
    first = x * (special.digamma(x) - np.log(x)) + 0.5
    second, third = x**2 * special.polygamma(1, x) - x - 0.5, x**3 * special.polygamma(2, x) + x + 1
    value = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    np.testing.assert_allclose(out, [value, first, first + second, first + 3 * second + third], atol=1e-10)


def test_the_written_out_logistic_is_precise():
    eta = np.tile(np.linspace(-39, 39, 2001), 2)
    hit = np.repeat([0.0, 1.0], 2001)
    out, sign = np.empty((4, len(eta))), 2 * hit - 1
    kernels.logistic_rows(eta, hit, np.ones(len(eta)), out)
    np.testing.assert_allclose(out[0], special.log_expit(sign * eta), rtol=1e-13)
    np.testing.assert_allclose(out[1], sign * special.expit(-sign * eta), rtol=1e-13)
    np.testing.assert_allclose(out[2], special.expit(eta) * special.expit(-eta), rtol=1e-13)


@pytest.mark.parametrize(("family", "link"), LINKS)
@pytest.mark.parametrize(
    ("random", "points"), [("(x | id) + (w | item)", 1), ("(1 | id:block) + (x || id)", 1), ("(0 + x | id)", 3)]
)
def test_the_gradient_is_that_of_the_value(family, link, random, points):
    assert_gradient(family, link, random, points)


@pytest.mark.parametrize("random", ["(x | id) + (w | item) + (1 | trial)", "(1 | id:block) + (x | id)"])
def test_the_gradient_holds_however_crossed_groups_are_stored(kept_cells, random):
    assert_gradient("binomial", "probit", random, 1)


def assert_gradient(family, link, random, points):
    formula = f"{DISPERSED.get(family, family)} ~ x + {random}"
    model = rlmem.mixed_model(formula, study(8, 12), family, link=link, inference="classic").model
    arrays, problem = model.arrays, replace(standardised_problem(model)[0], points=points)
    objective = model.family.objective(problem, arrays.order)
    parameters, free = Parameters(arrays.blocks, np.eye(arrays.blocks[-1].stop)), len(objective.start)

    def at(position):
        return objective.evaluate(position[:free], parameters.factor(position[free:]), None, 1e-11)

    position = np.concatenate([objective.start, parameters.start + 0.3])
    numerical = [
        (at(position + step).value - at(position - step).value) / 2e-5 for step in 1e-5 * np.eye(len(position))
    ]
    point = at(position)
    np.testing.assert_allclose(np.concatenate([point.gradient, parameters.gradient(point)]), numerical, atol=1e-6)


@pytest.mark.parametrize("items", [[[0, 0], [0, 0]], [[0.6, 0], [-0.3, 0]], [[0, 0], [2, 1e-7]], [[1, 0], [0.5, -40]]])
def test_the_system_is_that_of_dense_matrices_even_where_a_variance_is_zero(kept_cells, items):
    model = rlmem.mixed_model("gaussian ~ x + (x | id) + (w | item)", study().sample(frac=0.3, random_state=1)).model
    z, factor = model.arrays.z, linalg.block_diag([[0.7, 0], [0.2, 0.4]], items)
    weights, identity = np.linspace(0.5, 2, model.design.n), np.eye(z.layout.size)
    dense, root = np.array([z.expand(effect) for effect in identity]).T, z.layout.transform(factor, identity).T
    penalised = identity + root.T @ dense.T * weights @ dense @ root
    information = dense.T @ np.linalg.solve(np.diag(1 / weights) + dense @ root @ root.T @ dense.T, dense)
    system = System(z.gram(weights), factor)
    assert isinstance(z.cells, kept_cells) and system.logdet == pytest.approx(np.linalg.slogdet(penalised)[1])
    np.testing.assert_allclose(system.solve(identity), np.linalg.inv(penalised), atol=1e-10)
    for number, blocks in enumerate(system.information()):
        at = z.layout.positions(number)
        np.testing.assert_allclose(blocks, information[at[:, None], at], rtol=1e-7, atol=1e-9)
    variances = (dense @ root @ np.linalg.solve(penalised, root.T @ dense.T)).diagonal()
    np.testing.assert_allclose(system.row_variances(z), variances)
    np.testing.assert_allclose(system.new_row_variances(z.slot, z.leading, z.columns, z.values), variances)


def test_quadrature_reaches_the_integral():
    data = study(6, 4)
    fit = rlmem.mixed_model("poisson ~ x + (1 | id)", data, "poisson", inference="classic", quadrature=30)
    (intercept, slope), sd = fit.table["estimate"], fit.details["random"]["sd"][0]
    assert sd > 0.1

    def density(b, rows):
        return stats.poisson.pmf(rows["poisson"], np.exp(intercept + slope * rows["x"] + b)).prod() * stats.norm.pdf(
            b, 0, sd
        )

    exact = sum(
        np.log(integrate.quad(density, -5, 5, rows, epsabs=0)[0]) for rows in ((r,) for _, r in data.groupby("id"))
    )
    assert fit.summary["loglik"] == pytest.approx(exact, abs=1e-6)


class DenseModel:
    """y ~ x with random intercepts and AR(1) errors, in the parameters (log SDs, log sigma, phi)."""

    def __init__(self, data, groups, series):
        def same(columns):
            codes = data.groupby(columns).ngroup().to_numpy()
            return codes[:, None] == codes

        self.y, self.x = data["y"].to_numpy(), np.column_stack([np.ones(len(data)), data["x"]])
        self.groups, self.series = [same(group.split(":")) for group in groups], same(series)
        self.distance = np.abs(data["trial"].to_numpy()[:, None] - data["trial"].to_numpy())

    def solve(self, parameters):
        *variances, residual = np.exp(2 * parameters[:-1])
        v = residual * self.series * parameters[-1] ** self.distance
        v = v + sum(variance * same for variance, same in zip(variances, self.groups, strict=True))
        inverse = np.linalg.inv(v)
        covariance = np.linalg.inv(self.x.T @ inverse @ self.x)
        beta = covariance @ self.x.T @ inverse @ self.y
        missed = self.y - self.x @ beta
        criterion = np.linalg.slogdet(v)[1] - np.linalg.slogdet(covariance)[1] + missed @ inverse @ missed
        return (criterion + (len(v) - 2) * np.log(2 * np.pi)) / 2, beta, covariance.diagonal()


@pytest.mark.parametrize(
    ("groups", "series", "phi"),
    [
        (["id", "item"], ["id"], 0.5),
        (["id", "item"], ["id", "block"], -0.5),
        (["id:block", "id"], ["id"], 0.5),
        (["item"], ["id"], 0.5),
    ],
)
def test_ar1_with_any_grouping_matches_the_dense_model(kept_cells, groups, series, phi):
    data, generator = study(7, 16), np.random.default_rng(3)
    errors = generator.multivariate_normal(np.zeros(16), phi ** np.abs(np.subtract.outer(range(16), range(16))), 7)
    data["y"] = data["x"] + errors.ravel() + 4 * np.sin(data["id"]) * ("id" in groups)
    for group in groups:
        codes = data.groupby(group.split(":")).ngroup()
        data["y"] += generator.normal(0, 1.5, codes.max() + 1)[codes]
    data = data.sample(frac=0.8, random_state=1)
    fit = rlmem.mixed_model(f"y ~ x + {' + '.join(f'(1 | {group})' for group in groups)}", data, ar1=("trial", series))
    dense = DenseModel(data, groups, series)
    optimum = np.append(np.log(fit.details["random"]["sd"]), fit.summary["phi"])
    value, beta, variances = dense.solve(optimum)
    assert fit.summary["loglik"] == pytest.approx(-value, abs=1e-7)
    np.testing.assert_allclose(fit.table[["estimate", "se"]], np.column_stack([beta, np.sqrt(variances)]), rtol=1e-6)

    def gradient(at):
        return np.array([dense.solve(at + h)[0] - dense.solve(at - h)[0] for h in 1e-4 * np.eye(len(at))]) / 2e-4

    np.testing.assert_allclose(gradient(optimum), 0, atol=2e-3)
    slopes = optimize.approx_fprime(optimum, lambda at: dense.solve(at)[2], 1e-6)
    spread = slopes @ np.linalg.solve(optimize.approx_fprime(optimum, gradient, 1e-4), slopes.T)
    np.testing.assert_allclose(fit.table["df"], 2 * variances**2 / spread.diagonal(), rtol=0.01)


@pytest.mark.parametrize("outlier", [2.2, 2.4, 2.6, 3.0])
def test_the_higher_of_two_peaks_is_found(outlier):
    # Two large groups agree and two single rows do not, so one peak is at an SD of 0 and another well above it.
    data = pd.DataFrame({"id": [0] * 40 + [1] * 40 + [2, 3], "x": [1, 1, -1, -1] * 20 + [0, 0], "trial": 0})
    data["y"] = [1, -1] * 40 + [outlier, -outlier]
    dense = DenseModel(data.assign(row=range(len(data))), ["id"], ["row"])
    peaks = [optimize.minimize(lambda at: dense.solve(np.append(at, 0))[0], [start, 0]).fun for start in (-9, 1)]
    assert rlmem.mixed_model("y ~ x + (1 | id)", data).summary["loglik"] == pytest.approx(-min(peaks), abs=1e-4)


def test_unconnected_studies_of_unequal_size_match_the_dense_model(kept_cells):
    parts = [
        study(people, trials, seed) for seed, (people, trials) in enumerate([(6, 9), (2, 3), (2, 4), (3, 8), (1, 2)])
    ]
    data = pd.concat([part.assign(id=part["id"] + 10 * k, item=part["item"] + 10 * k) for k, part in enumerate(parts)])
    data = data.assign(y=data["gaussian"] + data["item"] % 3).sample(frac=1, random_state=0)
    fit = rlmem.mixed_model("y ~ x + (1 | id) + (1 | item)", data)
    assert fit.model.arrays.z.layout.bins > 1 and isinstance(fit.model.arrays.z.cells, kept_cells)
    dense = DenseModel(data.assign(row=range(len(data))), ["id", "item"], ["row"])
    best = optimize.minimize(lambda at: dense.solve(np.append(at, 0))[0], np.zeros(3))
    assert fit.summary["loglik"] == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(fit.details["random"]["sd"], np.exp(best.x), rtol=1e-3)

    # Henderson's equations give the error of any prediction, here for people with items that they never met.
    new = pd.DataFrame({"x": 1.0, "id": [0, 0, 30, 11], "item": [3, 31, 2, 21]})
    both, (sd_id, sd_item, sigma) = pd.concat([data, new]), fit.details["random"]["sd"]
    dummies = [pd.get_dummies(both[name]) * sd for name, sd in (("id", sd_id), ("item", sd_item))]
    full = np.column_stack([np.ones(len(both)), both["x"], *dummies])
    old, fresh = full[: len(data)], full[len(data) :]
    inverse = np.linalg.inv(old.T @ old / sigma**2 + np.diag(np.arange(full.shape[1]) > 1))
    predicted = fit.predict(new, conditional=True)
    np.testing.assert_allclose(predicted["estimate"], fresh @ inverse @ old.T @ data["y"] / sigma**2)
    np.testing.assert_allclose(predicted["se"] ** 2, (fresh @ inverse @ fresh.T).diagonal())
