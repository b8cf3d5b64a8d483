"""What a figure shows and how it looks, as a study file states it."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, field_validator

from rlmem.core.errors import RlmemError
from rlmem.core.specs import Call, Names, Part
from rlmem.core.wording import quoted
from rlmem.report.panel import Style

WIDTHS = {"one_column": 85.0, "two_columns": 175.0}  # mm
Value = bool | int | float | str


class StyleSpec(Part):
    """Lengths are in millimetres and sizes in points."""

    width: float | None = Field(default=None, ge=30, le=500)
    panel_height: float | None = Field(default=None, ge=15, le=300)
    columns: int | None = Field(default=None, ge=1, le=12)
    font: Names | None = None
    font_size: float | None = Field(default=None, ge=4, le=36)
    line_width: float | None = Field(default=None, gt=0, le=10)
    point_size: float | None = Field(default=None, gt=0, le=30)
    colors: Any = None

    @field_validator("width", mode="before")
    @classmethod
    def _preset(cls, width: object) -> object:
        if isinstance(width, str) and width not in WIDTHS:
            raise RlmemError(f"it should be a number of millimetres, or {quoted(WIDTHS, ' or ')}")
        return WIDTHS[width] if isinstance(width, str) else width

    @field_validator("colors")
    @classmethod
    def _known_colors(cls, colors: object) -> object:
        from matplotlib.colors import is_color_like

        listed = list(colors.values()) if isinstance(colors, dict) else colors
        if not isinstance(listed, list) or not listed or not all(isinstance(each, str) for each in listed):
            raise RlmemError('it should be a list of colours, or colours by level, as in { old = "#0072B2" }')
        if not all(map(is_color_like, listed)):
            raise RlmemError('each colour should be written as "#0072B2" or "navy"')
        return colors

    def under(self, own: "StyleSpec") -> Self:
        """With the keys that one figure sets for itself."""
        return self.model_copy(update=own.model_dump(exclude_none=True))

    def resolved(self, name_of: Callable[[object], str]) -> Style:
        stated = self.model_dump(exclude_none=True, exclude={"font", "colors"})
        if self.font:
            stated["fonts"] = (*self.font, *Style().fonts)
        if isinstance(self.colors, dict):
            stated["named_colors"] = {name_of(level): colour for level, colour in self.colors.items()}
        elif self.colors:
            stated["colors"] = tuple(self.colors)
        return Style(**stated)


class PlotSpec(Call):
    kind: str
    title: str = ""
    where: str | None = None
    facet: str | None = None
    order: dict[str, list[Value]] = Field(default_factory=dict)
    share_y: bool = True
    x_label: str | None = None
    y_label: str | None = None
    y_limits: Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)] | None = None
    y_reference: FiniteFloat | None = None

    @property
    def is_own(self) -> bool:
        """Whether it names a Python function, as "figures.py:draw"."""
        return ":" in self.kind


class FigureSpec(Part):
    title: str = ""
    caption: str = ""
    style: StyleSpec = StyleSpec()
    panels: list[PlotSpec] = Field(min_length=1)
