"""The study file: what it may say, and reading it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from rlmem.core.errors import RlmemError, suggest
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.data.delimited import decode

FORMAT = 1
MOST_BYTES = 2**20
DEFAULT_TASK = "task"

# Names become file names and page anchors.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]{0,63}$")]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Call(Part):
    """A part whose further keys are the arguments of a function."""

    model_config = ConfigDict(extra="allow")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class JoinSpec(Part):
    table: str
    on: Names | dict[str, str]
    columns: Names | dict[str, str] | None = None


class TableSpec(Part):
    """One source, then in this order: `rename`, `with`, `where`, `columns`, `summarise`, `keep`."""

    title: str = ""
    file: str | None = None
    missing: list[str | int | float] = []
    decimal: Literal[".", ","] | None = None
    file_column: str | None = None
    python: str | None = None
    inputs: Names = []
    table: str | None = None
    rename: dict[str, str] = {}
    joined: list[JoinSpec] = Field([], alias="with")
    where: str | None = None
    columns: dict[str, str] = {}
    by: Names = []
    summarise: dict[str, str] = {}
    keep: Names | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.file, self.python, self.table].count(None) != 2:
            raise ValueError("give exactly one of file, python and table")
        for source, keys in (("file", {"missing", "decimal", "file_column"}), ("python", {"inputs"})):
            if getattr(self, source) is None and (stray := keys & self.model_fields_set):
                raise ValueError(f"{stray.pop()} applies only to a table from {source}")
        if self.by and not self.summarise:
            raise ValueError("by groups the rows for summarise, which is missing")
        return self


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


class PlotSpec(Call):
    kind: str
    title: str = ""
    where: str | None = None
    facet: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    y_limits: Annotated[list[int | float], Field(min_length=2, max_length=2)] | None = None
    y_reference: int | float | None = None


class FigureSpec(Part):
    title: str = ""
    caption: str = ""
    panels: list[PlotSpec] = Field(min_length=1)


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


class Study(Part):
    format: Literal[1] = 1
    extends: str | None = None
    title: str = "Study"
    description: str = ""
    simulated: bool = False
    seed: int = Field(DEFAULT_SEED, ge=0)
    participant: Names = []
    pseudonyms: bool = True
    replace_ids: Names = []
    tables: dict[Name, TableSpec] = Field(min_length=1)
    joins: dict[Name, TableSpec] = {}
    task: TaskSpec | None = None
    tasks: dict[Name, TaskSpec] = {}
    fits: dict[Name, FitSpec] = {}
    analyses: dict[Name, AnalysisSpec] = {}
    figures: dict[Name, FigureSpec] = {}
    findings: list[FindingSpec] = []
    sections: list[SectionSpec] = []
    labels: dict[str, str] = {}

    @property
    def all_tables(self) -> dict[str, TableSpec]:
        return self.tables | self.joins

    @property
    def all_tasks(self) -> dict[str, TaskSpec]:
        return self.tasks | ({DEFAULT_TASK: self.task} if self.task else {})

    def address(self, name: str) -> str:
        """Where the study file defines `name`, such as `analyses.memory`."""
        part = next(part for part in ("tables", "joins", "fits", "analyses", "figures") if name in getattr(self, part))
        return f"{part}.{name}"

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        # Letter case does not tell files apart on Windows or macOS.
        seen: dict[str, str] = {}
        for part in ("tables", "joins", "fits", "analyses", "figures"):
            for name in getattr(self, part):
                if (first := seen.setdefault(name.casefold(), f"{part}.{name}")) != f"{part}.{name}":
                    raise ValueError(f"{first} and {part}.{name} have the same name; rename one")
        return self


def read_study(path: Path) -> Study:
    """Read and validate a study file. Nothing in it runs yet."""
    try:
        content = _content(path)
        if isinstance(base := content.get("extends"), str):
            content = _laid_over(_base_content(path, base), content)
        if isinstance(stated := content.get("format"), int) and stated > FORMAT:
            raise RlmemError(f"it has format {stated}, which needs a newer rlmem.")
        return Study.model_validate(content)
    except OSError as error:
        raise RlmemError(f"The study file {path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        hint = (
            " Write paths with / or in single quotes." if "escape" in str(error).lower() or "hex" in str(error) else ""
        )
        raise RlmemError(f"{path} is not valid TOML: {error}.{hint}") from None
    except RecursionError:
        raise RlmemError(f"{path} is nested too deeply for a study file.") from None
    except ValidationError as error:
        raise RlmemError(f"{path}: {_first_problem(error)}") from None
    except RlmemError as error:
        raise RlmemError(f"{path}: {error}") from None


def _content(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise RlmemError("it is past the limit of 1 MiB for a study file.")
    return tomllib.loads(decode(path.read_bytes()))


def _base_content(path: Path, name: str) -> dict[str, Any]:
    # In one folder, the paths in both files mean the same.
    base = path.parent / name
    if base.parent != path.parent or not base.is_file():
        raise RlmemError(f'extends: "{name}" must be the name of a study file in the same folder.')
    try:
        content = _content(base)
    except tomllib.TOMLDecodeError as error:
        raise RlmemError(f"extends: {name} is not valid TOML: {error}.") from None
    if "extends" in content:
        raise RlmemError(f"extends: {name} itself extends a study. Name one that does not.")
    return content


def _laid_over(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Findings and sections follow the base's. Any other key, or named part, takes the place of its namesake."""
    merged = base | own
    for key in base.keys() & own.keys():
        if key in ("findings", "sections") and isinstance(base[key], list) and isinstance(own[key], list):
            merged[key] = base[key] + own[key]
        elif key != "task" and isinstance(base[key], dict) and isinstance(own[key], dict):
            merged[key] = base[key] | own[key]
    return merged


def _first_problem(error: ValidationError) -> str:
    # A misspelt key also leaves the right one missing, and is the more useful of the two to hear about.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place = [key for key in problem["loc"] if "[" not in str(key)]
    where = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in place).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"{where} is an unknown key. {suggest(place[-1], _keys_at(place[:-1]))}"
    if problem["type"] == "missing":
        return f"{where} is missing."
    if problem["type"] == "string_pattern_mismatch":
        return f"{where}: a name holds up to 64 letters, digits, _ and -."
    reason = problem["msg"].removeprefix("Value error, ")
    found = "" if isinstance(problem["input"], dict) else f", not {problem['input']!r}"
    return f"{where}: {reason}{found}." if where else f"{reason}."


def _keys_at(place: list[int | str]) -> list[str]:
    part: type[Part] = Study
    steps = iter(place)
    for key in steps:
        field = next(field for name, field in part.model_fields.items() if key == (field.alias or name))
        part = get_args(field.annotation)[-1]
        next(steps)  # the name or position within that table or list
    return [field.alias or name for name, field in part.model_fields.items()]
