"""The pictures of a report's figures."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from rlmem.core.console import printable
from rlmem.core.parallel.workers import run_locally
from rlmem.report.document import Document
from rlmem.report.panel import Figure

SIMULATED_STAMP = "Simulated data"
PANELS_WORTH_A_WORKER = 40


class Pictures(NamedTuple):
    """Each panel's SVG, so that the page can rearrange them to fit a phone; and the whole figure, by format.

    `whole` always has "svg". For a manuscript it has "pdf" and "png" too, unless no font has one of its letters.
    """

    panels: list[bytes]
    whole: dict[str, bytes]


def draw_figures(report: Document, jobs: int | None, manuscript: bool) -> tuple[dict[str, Pictures], list[str]]:
    """The pictures of each figure that can be drawn, and why the others cannot."""
    figures = {name: figure for name, figure in report.figures.items() if figure.panels}
    work = sum(len(figure.panels) for figure in figures.values()) * (2 if manuscript else 1)
    task = partial(_draw, stamp=SIMULATED_STAMP if report.simulated else "", manuscript=manuscript)
    with _only_new_garbage():
        answers = run_locally(
            task, list(figures.values()), jobs=jobs if work >= PANELS_WORTH_A_WORKER else 1, label="Drawing"
        )
    by_name = dict(zip(figures, answers, strict=True))
    faults = [f"figures.{name}: {answer}" for name, answer in by_name.items() if isinstance(answer, str)]
    drawn = {name: answer for name, answer in by_name.items() if not isinstance(answer, str)}
    for name, (_, remark) in drawn.items():
        if remark:
            print(printable(f"figures.{name} is saved as SVG only. {remark}", sys.stderr), file=sys.stderr)
    return {name: pictures for name, (pictures, _) in drawn.items()}, faults


@contextmanager
def _only_new_garbage() -> Iterator[None]:
    """Drawing makes so many objects that Python would search all the older ones for garbage again and again."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _draw(figure: Figure, stamp: str, manuscript: bool) -> tuple[Pictures, str] | str:
    """The pictures and why some format is missing, or else why there are none."""
    from rlmem.report.figures.canvas.drawing import draw  # matplotlib is slow to import

    try:
        files = draw(figure, ["pdf", "png"] if manuscript else [], stamp)
        return Pictures(files.panels, files.whole), files.remark
    except Exception as error:  # whatever matplotlib makes of the values, the fits behind them are worth more
        return f"it could not be drawn ({type(error).__name__}: {error})."
