"""The pictures of a report's figures."""

from functools import partial
from typing import NamedTuple

from rlmem.core.parallel.workers import run_locally
from rlmem.report.document import Document
from rlmem.report.panel import Figure

SIMULATED_STAMP = "Simulated data"
PANELS_WORTH_A_WORKER = 30


class Pictures(NamedTuple):
    """Each panel's SVG, so that the page can rearrange them to fit a phone; and the whole figure, by format."""

    panels: list[bytes]
    whole: dict[str, bytes]


def draw_figures(report: Document, jobs: int | None, manuscript: bool) -> tuple[dict[str, Pictures], list[str]]:
    """The pictures of each figure that can be drawn, and why the others cannot."""
    figures = {name: figure for name, figure in report.figures.items() if figure.panels}
    work = sum(len(figure.panels) for figure in figures.values()) * (3 if manuscript else 1)
    task = partial(_draw, stamp=SIMULATED_STAMP if report.simulated else "", manuscript=manuscript)
    answers = run_locally(
        task, list(figures.values()), jobs=jobs if work >= PANELS_WORTH_A_WORKER else 1, label="Drawing"
    )
    by_name = dict(zip(figures, answers, strict=True))
    faults = [f"figures.{name}: {answer}" for name, answer in by_name.items() if isinstance(answer, str)]
    return {name: answer for name, answer in by_name.items() if not isinstance(answer, str)}, faults


def _draw(figure: Figure, stamp: str, manuscript: bool) -> Pictures | str:
    """The pictures, or why there are none."""
    from rlmem.report.figures.drawing import draw  # matplotlib is slow to import

    try:
        return Pictures(*draw(figure.panels, ["svg", "pdf"] if manuscript else [], stamp))
    except Exception as error:  # whatever matplotlib makes of the values, the fits behind them are worth more
        return f"it could not be drawn ({type(error).__name__}: {error})."
