"""What the parts of a study file have in common, wherever they are defined."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Call(Part):
    """A part whose further keys are the arguments of a function."""

    model_config = ConfigDict(extra="allow")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
