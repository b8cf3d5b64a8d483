"""What a figure shows, as a study file states it."""

from typing import Annotated

from pydantic import Field, FiniteFloat

from rlmem.core.specs import Call, Part


class PlotSpec(Call):
    kind: str
    title: str = ""
    where: str | None = None
    facet: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    y_limits: Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)] | None = None
    y_reference: FiniteFloat | None = None


class FigureSpec(Part):
    title: str = ""
    caption: str = ""
    panels: list[PlotSpec] = Field(min_length=1)
