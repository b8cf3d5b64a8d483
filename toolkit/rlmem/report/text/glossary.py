"""What the built-in learning models, their parameters and the usual abbreviations stand for."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from rlmem.core.result import Result
from rlmem.report.document import TABLE


class Meaning(NamedTuple):
    short: str
    long: str


MODELS = {
    "td": Meaning("TD", "temporal-difference"),
    "rstd": Meaning("RSTD", "risk-sensitive temporal-difference"),
    "four_lr": Meaning("FourLR", "four-learning-rate"),
    "utility": Meaning("Utility", "nonlinear-utility"),
    "confirmation": Meaning("Confirmation", "confirmation-bias"),
    "kalman": Meaning("Kalman filter", "Kalman filter"),
    "pearce_hall": Meaning("Pearce-Hall", "Pearce-Hall"),
}
PARAMETERS = {
    "alpha": Meaning("α", "learning rate"),
    "alpha_pos": Meaning("α+", "learning rate after better-than-expected outcomes"),
    "alpha_neg": Meaning("α−", "learning rate after worse-than-expected outcomes"),
    "alpha_pos_forced": Meaning("α+, forced", "learning rate after better-than-expected outcomes of forced trials"),
    "alpha_neg_forced": Meaning("α−, forced", "learning rate after worse-than-expected outcomes of forced trials"),
    "ai": Meaning("AI", "asymmetry index, the two learning rates’ difference over their sum"),
    "ai_forced": Meaning("AI, forced", "asymmetry index of forced trials"),
    "alpha_confirm": Meaning("α, confirming", "learning rate for outcomes that speak for the choice made"),
    "alpha_disconfirm": Meaning("α, disconfirming", "learning rate for outcomes that speak against it"),
    "confirmation_bias": Meaning("Confirmation bias", "the two learning rates’ difference over their sum"),
    "stickiness": Meaning("Stickiness", "log odds added to the previous choice"),
    "lapse": Meaning("Lapse rate", "share of choices made at random"),
    "forgetting": Meaning("Forgetting", "share by which unchosen values return to their start on each trial"),
    "start_value": Meaning("Start value", "start value"),
    "beta": Meaning("β", "inverse temperature"),
    "rho": Meaning("ρ", "curvature of utility"),
    "drift": Meaning("Drift variance", "how fast the learner expects values to change"),
    "initial_variance": Meaning("Initial variance", "the learner’s uncertainty before any outcome"),
    "kappa": Meaning("κ", "learning rate at full associability"),
    "eta": Meaning("η", "rate at which associability follows surprise"),
    "initial_associability": Meaning("Initial associability", "associability before any outcome"),
    "theta": Meaning("θ", "inverse temperature on trial 10"),
    "c": Meaning("c", "change of the inverse temperature over trials"),
    "sigma": Meaning("σ", "SD of the responses around the model’s prediction"),
}
ABBREVIATIONS = {
    "OR": "odds ratio",
    "HDI": "highest-density interval",
    "AIC": "Akaike information criterion",
    "BIC": "Bayesian information criterion",
    "DIC": "deviance information criterion",
    "WAIC": "widely applicable information criterion",
    "pV": "effective number of parameters",
    "ESS": "effective sample size",
    "MCSE": "Monte Carlo standard error",
    "RMSE": "root mean squared error",
    "ICC": "intraclass correlation",
    "AUC": "area under the ROC curve",
}
# The names in the cells of other kinds of result.
CELLS = {
    "explained_variance": {
        "r2_marginal": "Marginal R²",
        "r2_conditional": "Conditional R²",
        "icc": "ICC",
        "icc_unadjusted": "Unadjusted ICC",
    },
    "trial_learning_rates": {
        "missing": "Blank cell",
        "invalid_estimate": "Estimate outside the valid range",
        "last_trial": "Last trial of a block",
        "no_next_estimate": "Next estimate invalid or absent",
        "zero_error": "Prediction error of 0",
        "extreme_rate": "Extreme rate",
        "kept": "Kept",
    },
}
# Anywhere else, "alpha" may be a brain rhythm.
LEARNING_KINDS = (
    "fit_learning",
    "compare_learning",
    "winning_models",
    "parameter_recovery",
    "parameter_reliability",
    "model_recovery",
    "simulate_recovery",
)


OWN_MODEL = "own_model"
SPELT_AS_SYMBOLS = ("alpha", "beta", "rho", "kappa", "eta", "theta", "sigma", "alpha_pos", "alpha_neg")


def marking_own(result: Result) -> Result:
    """A fit of the user's own model says so, if that has the name of a built-in one."""
    model = getattr(getattr(result, "specification", None), "model", None)
    if model is None or model.name not in MODELS or model.step.__module__.startswith("rlmem."):
        return result
    return replace(result, summary=result.summary | {OWN_MODEL: True})


def model_of(fit: Result) -> list[str]:
    """The name of a fit's model, which is blank unless it is built in, and then those of its extras."""
    name, *extras = str(fit.summary.get("model", "")).split("+")
    return [name if name in MODELS and not fit.summary.get(OWN_MODEL) else "", *extras]


class Glossary:
    """The built-in meanings that hold in one result. A model of the user's own may mean anything by the same names.

    `fits` are the report's learning fits, by name. `others` are the parameters that an own model has too, each with
    the built-in models in which the meaning holds.
    """

    def __init__(self, result: Result, fits: Mapping[str, Result]) -> None:
        self.models: dict[str, list[str]] = {}
        self.parameters: set[str] = set()
        self.others: dict[str, list[str]] = {}
        self.labels: dict[str, str] = {}
        if result.kind not in LEARNING_KINDS:
            return
        table, own = result.table, set[str]()
        named = dict.fromkeys(map(str, [*table.get("model", ()), *table.get("generating", ())]))
        made = {name: model_of(fits[name]) if name in fits else [name if name in MODELS else ""] for name in named}
        self.models = {name: parts for name, parts in made.items() if parts[0]}
        if "model" in result.summary and not made:
            made = {"": model_of(result)}
        elif not made:  # it could be of any of the fits
            made = {name: model_of(fit) for name, fit in fits.items()} or {"": ["td"]}
        for name, (model, *extras) in made.items():
            known = set(PARAMETERS if model else PARAMETERS.keys() & extras)
            if {"model", "parameter"} <= set(table):
                held = set(table.parameter[table.model == name])
                for parameter in held & known:
                    self.others.setdefault(parameter, []).append(name)
            else:
                held = set(PARAMETERS)
            own |= held - known
        self.parameters = PARAMETERS.keys() - own
        self.others = {name: models for name, models in self.others.items() if name in own}
        self.labels = {name: each.short for name, each in MODELS.items() if self._is_called(name, fits, result)}
        self.labels |= {name: PARAMETERS[name].short for name in (*self.parameters, *SPELT_AS_SYMBOLS)}

    @staticmethod
    def _is_called(name: str, fits: Mapping[str, Result], result: Result) -> bool:
        """Whether the name of a built-in model stands for that model here."""
        return not result.summary.get(OWN_MODEL) and (name not in fits or model_of(fits[name])[0] == name)

    def meanings(self, result: Result, name_of: Callable[[object], str]) -> dict[str, str]:
        found = {
            name_of(name): f"{MODELS[model].long} model{''.join(f', plus “{extra}”' for extra in extras)}"
            for name, (model, *extras) in self.models.items()
            if extras or MODELS[model].short != MODELS[model].long
        }
        for name in result.table.get("parameter", ()):
            if name in self.parameters:
                found[name_of(name)] = PARAMETERS[name].long
            elif name in self.others:
                found[f"{name_of(name)} in {' and '.join(map(name_of, self.others[name]))}"] = PARAMETERS[name].long
        return found


def definitions(result: Result, headings: Iterable[str], meanings: Mapping[str, str]) -> list[str]:
    """`α = learning rate`, for whatever the result's table abbreviates."""
    found = dict(meanings)
    if result.kind not in ("", TABLE, "describe"):  # their headings are the user’s
        words = re.findall(r"[A-Za-z]+", " ".join(headings))
        found |= {word: ABBREVIATIONS[word] for word in words if word in ABBREVIATIONS}
    return [f"{short} = {long}" for short, long in found.items() if short.casefold() != long.casefold()]
