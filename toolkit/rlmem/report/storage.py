"""results.json: a Report as JSON, and back. Pydantic handles the records, and this file the tables in them."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core
from pydantic import ConfigDict, TypeAdapter, ValidationError

from rlmem.core.errors import RlmemError
from rlmem.core.result import Scalar
from rlmem.report.report import Report
from rlmem.report.results_format1 import migrated

FORMAT = 2
RESULTS_FILE = "results.json"
_COLUMN_TYPES = {"b": "boolean", "i": "integer", "u": "integer", "f": "number"}


def to_json(report: Report, outputs: list[str]) -> bytes:
    """Strict JSON. `outputs` lists the files of the run."""
    # A fitted model's further fields are left out. They serve prediction, which needs a new fit anyway.
    content = {"rlmem_results": FORMAT, "outputs": outputs, **_adapter().dump_python(report, warnings=False)}
    _simplify_summaries(content)
    return pydantic_core.to_json(_encoded(content), fallback=str)


def load_results(path: str | os.PathLike[str]) -> Report:
    """Open the `Report` that a run saved, without fitting anything.

    The results have all their tables. They do not hold the fitted models, so to predict or simulate, fit again.

    Args:
        path: A results.json, or the folder that holds one.
    """
    file = Path(path) / RESULTS_FILE if Path(path).is_dir() else Path(path)
    try:
        content = pydantic_core.from_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except (OSError, ValueError) as error:
        raise RlmemError(f"{file} cannot be read as results: {error}.") from None
    if not isinstance(content, dict) or "rlmem_results" not in content:
        raise RlmemError(f"{file} was not written by rlmem.")
    if content["rlmem_results"] not in (1, FORMAT):
        raise RlmemError(f"{file} has format {content['rlmem_results']!r}, which needs a newer rlmem.")
    try:
        content = _decoded(content)
        _simplify_summaries(content)
        report = _adapter().validate_python(migrated(content) if content["rlmem_results"] == 1 else content)
    except ValidationError as error:
        first = error.errors()[0]
        raise RlmemError(f"{file} is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']}).") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise RlmemError(f"{file} is damaged ({type(error).__name__}: {error}).") from None
    shown = {name for section in report.sections for name in (*section.show, *section.folded)}
    needed = shown.difference(report.figures).union(finding.analysis for finding in report.findings)
    if missing := needed.difference(report.entries):
        raise RlmemError(f'{file} is damaged (it lacks "{min(missing)}").')
    return report


@functools.cache
def _adapter() -> TypeAdapter[Any]:
    # Pydantic takes settings for a union, but not for a bare dataclass.
    return TypeAdapter(Report | None, config=ConfigDict(arbitrary_types_allowed=True))


def _simplify_summaries(content: dict[str, Any]) -> None:
    """A user's own summary may hold more than single values. Those are stored as the page prints them."""
    for entry in content["entries"].values():
        summary = entry["result"]["summary"]
        summary |= {name: str(value) for name, value in summary.items() if not isinstance(value, Scalar | np.generic)}


def _encoded(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            return {"columns": [_encoded_column(str(name), column) for name, column in value.items()]}
        case dict():
            return {key: _encoded(item) for key, item in value.items()}
        case list() | tuple():
            return [_encoded(item) for item in value]
        case float() | np.floating():
            return float(value) if math.isfinite(value) else {"float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def _decoded(value: Any) -> Any:
    match value:
        case {"columns": list(columns)} if len(value) == 1:
            table = pd.DataFrame(dict(enumerate(map(_decoded_column, columns))), copy=False)
            return table.set_axis([column["name"] for column in columns], axis=1)
        case {"float": "nan" | "inf" | "-inf" as text} if len(value) == 1:
            return float(text)
        case dict():
            return {key: _decoded(item) for key, item in value.items()}
        case list():
            return [_decoded(item) for item in value]
    return value


def _encoded_column(name: str, column: pd.Series) -> dict[str, Any]:
    """A blank is null, and infinity is the text "inf"."""
    kind = _COLUMN_TYPES.get(column.dtype.kind, "other")
    values = column.to_numpy(dtype=object, copy=True)
    values[column.isna().to_numpy()] = None
    if kind == "number":
        infinite = np.isinf(column.to_numpy(dtype=float, na_value=np.nan))
        values[infinite] = values[infinite].astype(str)
    mixed = kind == "other" and pd.api.types.infer_dtype(values) != "string"
    return {"name": name, "type": kind, "values": _encoded(values.tolist()) if mixed else values.tolist()}


def _decoded_column(column: dict[str, Any]) -> Any:
    values = column["values"]
    if column["type"] == "number":
        return np.array(values, dtype=float)
    if column["type"] == "other":
        return pd.Series([_decoded(value) if isinstance(value, dict) else value for value in values]).values
    plain, with_blanks = {"integer": (np.int64, "Int64"), "boolean": (bool, "boolean")}[column["type"]]
    return pd.array(values, dtype=with_blanks) if None in values else np.array(values, dtype=plain)
