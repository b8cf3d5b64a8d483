"""JSON and MATLAB files, where the table lies somewhere in a tree of names."""

import io
import json
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.wording import label, name_values
from rlmem.data.formats.delimited import plain_text
from rlmem.data.formats.sheet import Cells, Record, SeveralTablesError, Sheet, readable, require_size

ELEMENT = "element"
SETTINGS = 10  # a vector shorter than this, beside longer ones, holds settings
Columns = dict[str, Sequence[Any] | np.ndarray]


def read_json(text: str, sheet: str | None, header: Sequence[str], record: Record) -> Sheet:
    """One value, or several in a row, as in JSON Lines and the results of JATOS."""
    decoder, values, at = json.JSONDecoder(), [], 0
    text = text.strip()
    with readable("JSON"):
        while at < len(text):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
            while text[at : at + 1].isspace():
                at += 1
    rows = [row for value in values for row in (value if isinstance(value, list) else [value])]
    is_tree = len(values) == 1 and isinstance(values[0], dict)
    return _sheet(_table(values[0] if is_tree else {"rows": rows}, sheet, header, record))


def read_mat(content: bytes, sheet: str | None, header: Sequence[str], record: Record) -> Sheet:
    from scipy.io import loadmat

    if content.startswith(b"MATLAB 7.3"):
        raise RlmemError("it is in MATLAB's format 7.3. Save it again with save(..., '-v7').")
    with readable("a MATLAB file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each further object that it cannot read
        variables = loadmat(io.BytesIO(content), simplify_cells=True)
    if variables.pop("None", None) is not None or "__function_workspace__" in variables:
        record.notes.append("Left out MATLAB objects such as strings and tables, which only MATLAB can read.")
    return _sheet(_table({name: value for name, value in variables.items() if name[0] != "_"}, sheet, header, record))


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        value = _as_dict(value)
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        elif type(value).__name__ not in ("MatlabOpaque", "MatlabFunction"):
            yield prefix + name, value


def _as_dict(value: Any) -> Any:
    """SciPy leaves a struct inside a cell array as an object."""
    return {name: getattr(value, name) for name in value._fieldnames} if hasattr(value, "_fieldnames") else value


def _length(value: Any) -> int:
    """0 for a single value."""
    return len(value) if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim) else 0


def _is_records(value: Any) -> bool:
    return _length(value) > 0 and all(isinstance(_as_dict(row), dict) for row in value)


def _width(value: Any) -> int:
    """The columns of a matrix, or 0."""
    if isinstance(value, np.ndarray):
        return value.shape[1] if value.ndim == 2 else 0
    return len(value[0]) if _length(value) and len({_length(row) for row in value}) == 1 and _length(value[0]) else 0


def _table(tree: dict[str, Any], sheet: str | None, header: Sequence[str], record: Record) -> Columns:
    """A list of records, vectors of one length, or a matrix; with the single values beside it as constant columns."""
    leaves = dict(_leaves(tree))
    arrays = {name: value for name, value in leaves.items() if _length(value)}
    if sheet is not None:
        paths = (name.rsplit(".", up)[0] for name in arrays for up in range(name.count(".") + 1))
        require_choice("sheet", sheet, dict.fromkeys(paths))
    within = {name: value for name, value in arrays.items() if sheet is None or f"{name}.".startswith(f"{sheet}.")}
    if sheet in arrays and not _is_records(arrays[sheet]) and not _width(arrays[sheet]):
        # A vector stands for all of its length.
        within = {name: value for name, value in arrays.items() if len(value) == len(arrays[sheet])}
        within = {name: value for name, value in within.items() if not _is_records(value)}
    records = [name for name in within if _is_records(within[name])]
    matrices = [name for name in within if name not in records and _width(within[name])]
    flat = [name for name in within if name not in records + matrices and np.ndim(within[name][0]) < 2]
    lengths = Counter(len(within[name]) for name in flat)
    rows = max(lengths, key=lambda length: (lengths[length] > 1, length), default=0)
    vectors = [name for name in flat if len(within[name]) == rows]
    if len(vectors) == 1 and (records or matrices):
        vectors = []
    found = [name for name in matrices if _width(within[name]) == len(header)] if header else records + vectors[:1]
    if not header:
        # Shorter vectors can be the answers of an aborted session, beside its whole schedule.
        rivals = {len(within[name]): name for name in reversed(flat) if vectors and len(within[name]) != rows}
        found += [name for length, name in rivals.items() if length >= SETTINGS and lengths[length] > 1]
    if not found and not header and (named := _named_matrices(within, matrices, leaves)):
        found = list(named)
        names = named[found[0]]
        header = [str(text).strip() for text in arrays.pop(names)]
        record.notes.append(f'Took the names of the columns of "{found[0]}" from "{names}".')
    if not found:
        shapes = ", ".join(f'"{name}" has {_width(within[name])} columns' for name in matrices[:10])
        raise RlmemError(f"name the columns of its matrix with header: {shapes}." if shapes else "it holds no table.")
    if len(found) > 1:
        raise SeveralTablesError("variables", found)
    columns: Columns = {}
    if header:
        columns = dict(zip(header, _columns_of(within[found[0]]), strict=True))
    elif records:
        columns = _from_records(within[found[0]], record)
    else:
        found = vectors + [name for name in matrices if len(within[name]) == rows]
        # The name of a struct that holds them all says nothing.
        shared = found[0].rpartition(".")[0] + "."
        for name in found:
            short = name.removeprefix(shared) if all(other.startswith(shared) for other in found) else name
            parts = enumerate(_columns_of(within[name]), 1) if name in matrices else ()
            columns |= {f"{short}_{place}": part for place, part in parts} or {short: within[name]}
        leaves = {name.removeprefix(shared): value for name, value in leaves.items()}
    if unused := [name for name in arrays if name not in found]:
        record.notes.append(f"Left out what does not fit the table's rows: {name_values('variables', unused)}.")
    rows = len(next(iter(columns.values()), ()))
    return columns | {
        name: [value] * rows for name, value in leaves.items() if not _length(value) and name not in columns
    }


def _named_matrices(within: dict[str, Any], matrices: list[str], leaves: dict[str, Any]) -> dict[str, str]:
    """For each matrix, the one variable that has a different text for each of its columns, and cannot name its rows."""
    texts = [name for name, value in leaves.items() if _length(value) and all(isinstance(x, str) for x in value)]
    texts = [name for name in texts if len({x.strip() for x in leaves[name]} - {""}) == len(leaves[name])]
    fitting = {
        matrix: [name for name in texts if len(within[matrix]) != len(leaves[name]) == _width(within[matrix])]
        for matrix in matrices
    }
    return {matrix: names[0] for matrix, names in fitting.items() if len(names) == 1}


def _columns_of(matrix: Any) -> list[Any]:
    return list(matrix.T) if isinstance(matrix, np.ndarray) else [list(column) for column in zip(*matrix, strict=True)]


def _from_records(elements: Sequence[Any], record: Record) -> Columns:
    """Each is a trial; or, if it has vectors of one length and little else, a participant or block with its trials."""
    trees = [dict(_leaves(_as_dict(element))) for element in elements]

    def holds_trials(tree: dict[str, Any]) -> bool:
        lengths = Counter(map(_length, tree.values()))
        singles = lengths.pop(0, 0)
        return any(_is_records(value) for value in tree.values()) or max(lengths.values(), default=0) >= max(2, singles)

    if not all(map(holds_trials, trees)):
        names = dict.fromkeys(name for tree in trees for name in tree)
        require_size(len(trees), len(names))
        return {name: [tree.get(name) for tree in trees] for name in names}
    own = Record()
    try:
        tables = [_table(tree | {ELEMENT: place}, None, (), own) for place, tree in enumerate(trees, 1)]
    except SeveralTablesError as error:
        raise RlmemError(f"each of its elements holds several tables: {name_values('fields', error.names)}.") from None
    record.notes += [
        *dict.fromkeys(own.notes),
        f'Stacked the trials of {len(trees):,} elements, numbered in "{ELEMENT}".',
    ]
    names = dict.fromkeys(name for table in tables for name in table)
    return {
        name: [cell for table in tables for cell in table.get(name, [None] * len(table[ELEMENT]))] for name in names
    }


def _sheet(columns: Columns) -> Sheet:
    if not columns:
        raise RlmemError("it holds no table.")
    rows = len(next(iter(columns.values())))
    require_size(rows, len(columns))
    return Sheet({plain_text(name).strip(): _cells(values) for name, values in columns.items()}, np.arange(rows) + 1)


def _cells(values: Sequence[Any] | np.ndarray) -> Cells:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.ndim == 1:
        return pa.chunked_array([pa.array(values.astype(float), from_pandas=True).cast(pa.string()).fill_null("")])
    return pa.chunked_array([[_text(value) for value in values]], pa.string())


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half of a character
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    return "" if value is None or value != value else label(value)
