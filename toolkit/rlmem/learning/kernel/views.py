"""How the trial loop sees plain arrays as a model's `trial`, `memory` and `p`.

The fitters hand every model the same kinds of array, so that they are compiled once. Each function here takes a last
argument `like`, an example of what it returns, and exists twice: as Python, and as a few machine instructions.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from rlmem.core.array_types import Floats


class Fields:
    """A record whose fields are attributes, as they are in compiled code."""

    _title: str
    _record: Any

    def __init__(self, title: str, record: Any) -> None:
        vars(self).update(_title=title, _record=record)

    def __getattr__(self, name: str) -> Any:
        value = self._record[self._known(name)]
        if isinstance(value, np.void):
            return Fields(f"{self._title}.{name}", value)
        return value.item() if isinstance(value, np.integer | np.str_ | np.bool_) else value

    def __setattr__(self, name: str, value: Any) -> None:
        self._record[self._known(name)] = value

    __getitem__, __setitem__ = __getattr__, __setattr__

    def __dir__(self) -> list[str]:
        return list(self._record.dtype.names)

    def __repr__(self) -> str:
        return f"{self._title}({', '.join(f'{name}={self[name]}' for name in self._record.dtype.names)})"

    def _known(self, name: str) -> str:
        if name not in self._record.dtype.names:
            raise AttributeError(f'{self._title} has no "{name}"', name=str(name), obj=self)
        return name


def trial_at(rows: Any, t: int, like: np.dtype[Any]) -> Any:
    """Row `t` of the bytes of the records."""
    return Fields("trial", rows[t].view(like)[0])


def copy_of(trial: Any) -> Any:
    return Fields("trial", np.frombuffer(bytearray(trial._record.tobytes()), trial._record.dtype)[0])


def copy_to(target: Any, trial: Any) -> None:
    for name in dir(trial):
        target._record[name] = trial._record[name]


def state_at(work: Floats, first: int, options: int, like: Any) -> Any:
    """From `first` on: a record of numbers, or an array with a row for each option."""
    if like.dtype.names:
        return Fields("memory", work[first : first + like.itemsize // 8].view(like.dtype)[0])
    return work[first : first + options * int(np.prod(like.shape[1:]))].reshape(options, *like.shape[1:])


def named(parameters: Floats, first: int, like: Any) -> Any:
    return like._make(parameters[first : first + len(like)])


def as_outputs(returned: Any, like: tuple[float, ...]) -> Any:
    """What a step returned, as a tuple; `like` itself for None."""
    if returned is None:
        return like
    outputs = returned if isinstance(returned, tuple) else (returned,)
    if len(outputs) != len(like):
        raise TypeError(f"its step returned {len(outputs)} numbers, but its outputs name {len(like)}")
    return tuple(map(float, outputs))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    return cgutils.pointer_add(builder, fields.data, builder.mul(row, builder.extract_value(fields.strides, 0)))


@intrinsic
def _trial_at(typing: Any, rows: Any, t: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, rows, *arguments[:2])
        return builder.bitcast(address, context.get_value_type(like.dtype))

    return like.dtype(rows, types.intp, like), emit


@intrinsic
def _copy_of(typing: Any, trial: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        copy = cgutils.alloca_once(builder, context.get_data_type(trial))
        copy.align = 8
        cgutils.raw_memcpy(builder, copy, arguments[0], cgutils.intp_t(1), trial.size)
        return copy

    return trial(trial), emit


@intrinsic
def _copy_to(typing: Any, target: Any, trial: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cgutils.raw_memcpy(builder, arguments[0], arguments[1], cgutils.intp_t(1), trial.size)
        return context.get_dummy_value()

    return types.none(target, trial), emit


@intrinsic
def _state_at(typing: Any, work: Any, first: Any, options: Any, like: Any) -> Any:
    result = like.dtype if isinstance(like.dtype, types.Record) else types.Array(types.float64, like.ndim, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, work, *arguments[:2])
        if isinstance(result, types.Record):
            return builder.bitcast(address, context.get_value_type(result))
        row = cgutils.unpack_tuple(builder, context.make_array(like)(context, builder, arguments[3]).shape)[1:]
        array, number = context.make_array(result)(context, builder), cgutils.intp_t(8)
        strides = [*(builder.mul(size, number) for size in row), number]
        populate_array(array, address, [arguments[2], *row], strides, number, meminfo=None)
        return array._getvalue()

    return result(work, types.intp, types.intp, like), emit


@intrinsic
def _named(typing: Any, parameters: Any, first: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, parameters, *arguments[:2])
        return context.make_tuple(
            builder, like, [builder.load(cgutils.gep(builder, address, i)) for i in range(len(like))]
        )

    return like(parameters, types.intp, like), emit


@intrinsic
def _as_outputs(typing: Any, returned: Any, like: Any) -> Any:
    given = getattr(returned, "type", returned)
    single = isinstance(given, types.Number | types.Boolean)
    if given != types.none and not (len(like) == 1 if single else typing.can_convert(given, like)):
        raise TypingError(f"its step must return {len(like)} numbers, one for each of its outputs")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        optional = types.Optional(types.float64 if single else like)
        parts = context.make_helper(builder, optional, context.cast(builder, arguments[0], returned, optional))
        outputs = context.make_tuple(builder, like, [parts.data]) if single else parts.data
        return builder.select(cgutils.as_bool_bit(builder, parts.valid), outputs, arguments[1])

    return like(returned, like), emit


COMPILED = {
    "trial_at": _trial_at,
    "copy_of": _copy_of,
    "copy_to": _copy_to,
    "state_at": _state_at,
    "named": _named,
    "as_outputs": _as_outputs,
}
