"""What the built-in learning models, their parameters and the usual abbreviations stand for."""

import re
from collections.abc import Callable, Iterable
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


def learning_labels() -> dict[str, str]:
    return {name: meaning.short for name, meaning in (MODELS | PARAMETERS).items()}


def definitions(result: Result, headings: Iterable[str], name_of: Callable[[object], str]) -> list[str]:
    """`α = learning rate`, for whatever the result's table abbreviates."""
    found: dict[str, str] = {}
    if result.kind in LEARNING_KINDS:
        table = result.table
        models = [*table.get("model", ()), *table.get("generating", ())]
        found |= {name_of(name): f"{MODELS[name].long} model" for name in models if _is_abbreviated(name)}
        # A model of the user's own may mean something else by these names.
        if re.split(r"\W", str(result.summary.get("model", "td")))[0] in MODELS:
            names = [name for name in table.get("parameter", ()) if name in PARAMETERS]
            found |= {name_of(name): PARAMETERS[name].long for name in names}
    if result.kind not in ("", TABLE, "describe"):  # their headings are the user’s
        words = re.findall(r"[A-Za-z]+", " ".join(headings))
        found |= {word: ABBREVIATIONS[word] for word in words if word in ABBREVIATIONS}
    return [f"{short} = {long}" for short, long in found.items() if short.casefold() != long.casefold()]


def _is_abbreviated(model: object) -> bool:
    return model in MODELS and MODELS[str(model)].short != MODELS[str(model)].long
