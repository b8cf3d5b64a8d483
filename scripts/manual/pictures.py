"""The manual's images: saving a figure small, the gallery of learning models, and the top of a report."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import rlmem

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#888888"
# Two settings of each built-in learner. The legend names the parameters in which they differ.
SETTINGS = {
    "td": ({"alpha": 0.15}, {"alpha": 0.6}),
    "rstd": ({"alpha_pos": 0.5, "alpha_neg": 0.1}, {"alpha_pos": 0.1, "alpha_neg": 0.5}),
    "four_lr": (
        {"alpha_pos": 0.3, "alpha_neg": 0.3, "alpha_pos_forced": 0.3, "alpha_neg_forced": 0.3},
        {"alpha_pos": 0.3, "alpha_neg": 0.3, "alpha_pos_forced": 0.05, "alpha_neg_forced": 0.05},
    ),
    "confirmation": ({"alpha_confirm": 0.3, "alpha_disconfirm": 0.3}, {"alpha_confirm": 0.3, "alpha_disconfirm": 0.05}),
    "utility": ({"alpha": 0.3, "rho": 1}, {"alpha": 0.3, "rho": 2}),
    "kalman": ({"drift": 0.001, "initial_variance": 10}, {"drift": 0.2, "initial_variance": 10}),
    "pearce_hall": (
        {"kappa": 1, "eta": 0.1, "initial_associability": 0.8},
        {"kappa": 1, "eta": 0.7, "initial_associability": 0.8},
    ),
}


def save_figure(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    _save_small(picture, path)


def draw_learners(folder: Path) -> None:
    """Each learner's value and rate, for one option whose outcomes fall from about 75 to about 30 halfway."""
    outcomes = np.repeat([75, 30], 20) + np.random.default_rng(1).normal(0, 9, 40)
    trials = pd.DataFrame({"id": 1, "trial": range(1, 41), "choice": "a", "points": outcomes, "other": np.nan})
    trials["forced"] = trials["trial"].between(18, 30)
    task = {"participant": "id", "trial": "trial", "choice": "choice", "choices": ["a", "b"], "outcome": "points"}
    task |= {"outcome_range": [0, 100], "forced": "forced", "trust": ["choice"]}
    for model, settings in SETTINGS.items():
        figure = Figure(figsize=(6.4, 2.1), layout="constrained")
        values, rates = figure.subplots(1, 2)
        values.plot(trials["trial"], outcomes, ".", color=GREY)
        own_task = task | {"forgone": "other"} if model == "confirmation" else task
        varied = [name for name, value in settings[0].items() if value != settings[1][name]]
        for parameters, color, line in zip(settings, (BLUE, ORANGE), ("-", "--"), strict=True):
            fit = rlmem.fit_learning(trials, model, own_task, parameters=parameters | {"beta": 0.05})
            label = ", ".join(f"{name} = {parameters[name]}" for name in varied)
            values.plot(trials["trial"], fit.details["trials"]["value"], line, color=color, label=label)
            rates.plot(trials["trial"], fit.details["trials"]["rate"], line, color=color)
        for axes, name, top in ((values, "Value", 100), (rates, "Learning rate", 1)):
            axes.set(xlabel="Trial", ylabel=name, ylim=(0, top))
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=1 if len(label) > 40 else 2, frameon=False, fontsize=9)
        save_figure(figure, folder / f"model-{model}.png")


def photograph(report: Path, path: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        page.goto(report.as_uri())
        _save_small(io.BytesIO(page.screenshot()), path)


def _save_small(picture: io.BytesIO, path: Path) -> None:
    Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
