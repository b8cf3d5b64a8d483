"""results.json: a Report as JSON, and back."""

import dataclasses
import json
import math
import os
import re
import types
import typing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core

from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.report.report import Report

FORMAT = 1
RESULTS_FILE = "results.json"
MOST_BYTES_LISTED = 2**22
_LISTED = re.compile(rb'[^{]*\{\s*"rlmem_results":\s*\d+,\s*"outputs":\s*(\[[^]]*\])')


def to_json(report: Report, outputs: list[str]) -> bytes:
    """Strict JSON. `outputs` lists the files of the run, which are the only ones that a later run may replace."""
    content = {"rlmem_results": FORMAT, "outputs": outputs, **_plain(report)}
    return pydantic_core.to_json(content, fallback=str)


def stored_outputs(folder: Path) -> set[str]:
    """The files that the last run wrote into `folder`. Their list comes first, so the rest need not be read."""
    try:
        with (folder / RESULTS_FILE).open("rb") as file:
            listed = _LISTED.match(file.read(MOST_BYTES_LISTED))
        return set(map(str, json.loads(listed[1]))) if listed else set()
    except (OSError, ValueError):
        return set()


def load_results(path: str | os.PathLike[str]) -> Report:
    """The Report in a results.json, or in the folder that holds one."""
    file = Path(path) / RESULTS_FILE if Path(path).is_dir() else Path(path)
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise RlmemError(f"{file} cannot be read as results: {error}.") from None
    if not isinstance(content, dict) or "rlmem_results" not in content:
        raise RlmemError(f"{file} was not written by rlmem.")
    if content["rlmem_results"] != FORMAT:
        raise RlmemError(f"{file} has format {content['rlmem_results']!r}, which needs a newer rlmem.")
    try:
        report = _rebuilt(Report, content)
        shown = {name for section in report.sections for name in (*section.show, *section.folded)}
        for name in shown - report.figures.keys() - report.entries.keys():
            raise KeyError(name)
        return report
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise RlmemError(f"{file} is damaged ({type(error).__name__}: {error}).") from None


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return {"columns": [_plain_column(str(name), column) for name, column in value.items()]}
    if dataclasses.is_dataclass(value):
        # A fitted model's further fields serve prediction, which needs a new fit anyway.
        fields = dataclasses.fields(Result if isinstance(value, Result) else value)
        return {field.name: _plain(getattr(value, field.name)) for field in fields}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _plain_column(name: str, column: pd.Series) -> dict[str, Any]:
    """A blank is null, and infinity is the text "inf"."""
    kinds = {"b": "boolean", "i": "integer", "u": "integer", "f": "number"}
    kind = kinds.get(column.dtype.kind, "other")
    values = column.to_numpy(dtype=object, copy=True)
    values[column.isna().to_numpy()] = None
    if kind == "number":
        infinite = np.isinf(column.to_numpy(dtype=float, na_value=np.nan))
        values[infinite] = values[infinite].astype(str)
    mixed = kind == "other" and pd.api.types.infer_dtype(values) != "string"
    return {"name": name, "type": kind, "values": _plain(values.tolist()) if mixed else values.tolist()}


def _rebuilt(kind: Any, value: Any) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    optional = origin in (types.UnionType, typing.Union)
    if value is None and optional:
        return None
    if value is None or (kind is str and not isinstance(value, str)):
        raise TypeError(f"{value!r} stands for {getattr(kind, '__name__', kind)}")
    if isinstance(value, dict) and set(value) == {"float"} and origin is not dict:
        return float(value["float"])
    if optional:
        return _rebuilt(parts[0], value)
    if kind is pd.DataFrame:
        return pd.DataFrame({column["name"]: _rebuilt_column(column) for column in value["columns"]})
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _rebuilt(hint, value[name]) for name, hint in typing.get_type_hints(kind).items()})
    if origin is dict:
        return {key: _rebuilt(parts[1], item) for key, item in value.items()}
    if origin in (list, tuple):
        return origin(_rebuilt(parts[0], item) for item in value)
    return value


def _rebuilt_column(column: dict[str, Any]) -> pd.Series:
    values = column["values"]
    if column["type"] == "number":
        return pd.Series(np.array(values, dtype=float))
    if column["type"] == "other":
        return pd.Series([_rebuilt(object, value) if isinstance(value, dict) else value for value in values])
    plain, with_blanks = {"integer": (np.int64, "Int64"), "boolean": (bool, "boolean")}[column["type"]]
    return pd.Series(pd.array(values, dtype=with_blanks) if None in values else np.array(values, dtype=plain))
