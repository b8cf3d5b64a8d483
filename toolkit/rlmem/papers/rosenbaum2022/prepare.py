"""The few tables of this paper that need more than joins and expressions."""

import numpy as np
import pandas as pd

MODELS = {"td": "TD", "rstd": "TDRS", "four_lr": "FourLR", "utility": "Util"}
PARAMETER_COUNTS = {"td": 2, "rstd": 3, "four_lr": 5, "utility": 3}
PARAMETERS = {
    "Alpha": "alpha",
    "AlphaPos": "alpha_pos",
    "AlphaNeg": "alpha_neg",
    "AlphaPos2": "alpha_pos_forced",
    "AlphaNeg2": "alpha_neg_forced",
    "Beta": "beta",
    "Rho": "rho",
}
FREE_CHOICES = 108


def with_scene(trials: pd.DataFrame) -> pd.DataFrame:
    """The scene category is a word in the image's name, which for some people has a folder in front."""
    return trials.assign(scene=trials.imageShown.str.extract("(Indoor|Outdoor)", expand=False))


def saved_recovery(*files: pd.DataFrame) -> pd.DataFrame:
    """The authors' simulations, one file for each generating model, in the form that `simulate_recovery` gives."""
    tables = []
    for generating, saved in zip(MODELS, files, strict=True):
        columns = {"generating": generating}
        for model, k in PARAMETER_COUNTS.items():
            columns[f"bic_{model}"] = saved[f"AIC_{MODELS[model]}"] + k * (np.log(FREE_CHOICES) - 2)
        for theirs, ours in PARAMETERS.items():
            if f"Real{theirs}" in saved:
                columns |= {f"true_{ours}": saved[f"Real{theirs}"], f"fitted_{ours}": saved[f"Rec{theirs}"]}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def parameter_settings(*fits: pd.DataFrame) -> pd.DataFrame:
    """The bounds and prior of each model's parameters, from the fits' own tables."""
    table = pd.concat(fit.assign(model=model) for model, fit in zip(MODELS, fits, strict=True))
    table = table.dropna(subset="lower_bound")
    bounds = [f"{low:g} to {high:g}" for low, high in zip(table.lower_bound, table.upper_bound, strict=True)]
    return table.assign(bounds=bounds)[["model", "parameter", "bounds", "prior"]]


def against_simulated_range(people: pd.DataFrame, simulated: pd.DataFrame) -> pd.DataFrame:
    """The share of real asymmetry indices that lie within the lower three quartiles of the simulated ones."""
    top = simulated.true_ai[simulated.quartile <= 3].max()
    return pd.DataFrame({"people": [len(people)], "top_of_third_quartile": top, "share": (people.ai <= top).mean()})
