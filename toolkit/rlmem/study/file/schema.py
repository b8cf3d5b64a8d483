"""What a study file may say."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from rlmem.core.seeds import DEFAULT_SEED
from rlmem.core.specs import Call, Names, Part
from rlmem.pipeline.table_spec import TableSpec
from rlmem.report.figures.specs import FigureSpec, StyleSpec

FORMAT = 1
DEFAULT_TASK = "task"
UNKNOWN = "FILL IN"  # what `init` writes where the data cannot settle a guess
SHARE_NAMES = ("tables", "joins", "fits", "analyses", "figures")

# Names become file names and page anchors.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]{0,63}$")]
Label = Annotated[str, StringConstraints(min_length=1, max_length=64)]


class TaskSpec(Call):
    table: str


class FitSpec(Call):
    title: str = ""
    task: str = DEFAULT_TASK
    full: dict[str, Any] = {}


class AnalysisSpec(Call):
    kind: str
    title: str = ""
    where: str | None = None
    full: dict[str, Any] = {}


class FindingSpec(Part):
    claim: str
    analysis: str
    term: str | None = None
    direction: Literal["positive", "negative"] | None = None


class SectionSpec(Part):
    title: str
    text: str = ""
    show: Names = []
    folded: Names = []


class CurveSpec(Part):
    """`choices` holds each choice's alternatives by name, and each alternative the keys of the study that it sets."""

    title: str = ""
    text: str = ""
    analysis: str
    term: str | None = None
    choices: dict[Name, Annotated[dict[Label, dict[str, Any]], Field(min_length=1)]]
    omit: list[dict[str, Names]] = []

    @model_validator(mode="after")
    def _something_varies(self) -> Self:
        if all(len(alternatives) < 2 for alternatives in self.choices.values()):
            raise ValueError("at least one choice needs two alternatives; the study's own is written name = {}")
        return self


class Study(Part):
    format: Literal[1] = 1
    extends: str | None = None
    title: str = "Study"
    description: str = ""
    simulated: bool = False
    seed: int = Field(DEFAULT_SEED, ge=0)
    inference: Literal["small_sample", "classic"] | None = None
    participant: Names = []
    pseudonyms: bool = True
    manuscript: bool = True
    corrected: bool = True
    replace_ids: Names = []
    tables: dict[Name, TableSpec] = Field(min_length=1)
    joins: dict[Name, TableSpec] = {}
    task: TaskSpec | None = None
    tasks: dict[Name, TaskSpec] = {}
    fits: dict[Name, FitSpec] = {}
    analyses: dict[Name, AnalysisSpec] = {}
    figures: dict[Name, FigureSpec] = {}
    style: StyleSpec = StyleSpec()
    robustness: dict[Name, CurveSpec] = {}
    findings: list[FindingSpec] = []
    sections: list[SectionSpec] = []
    labels: dict[str, str] = {}

    @property
    def all_tables(self) -> dict[str, TableSpec]:
        return self.tables | self.joins

    @property
    def all_tasks(self) -> dict[str, TaskSpec]:
        return self.tasks | ({DEFAULT_TASK: self.task} if self.task else {})

    @property
    def all_calls(self) -> dict[str, FitSpec | AnalysisSpec]:
        return self.fits | self.analyses

    def task_address(self, name: str) -> str:
        return f"tasks.{name}" if name in self.tasks else "task"

    def address(self, name: str) -> str:
        """Where the study file defines `name`, such as `analyses.memory`."""
        part = next(part for part in SHARE_NAMES if name in getattr(self, part))
        return f"{part}.{name}"

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        # Letter case does not tell files apart on Windows or macOS.
        for parts in (SHARE_NAMES, ("robustness",)):
            seen: dict[str, str] = {}
            for address in (f"{part}.{name}" for part in parts for name in getattr(self, part)):
                if (first := seen.setdefault(address.partition(".")[2].casefold(), address)) != address:
                    raise ValueError(f"{first} and {address} have the same name; rename one")
        return self
