"""Files whose rows would count twice, found by their values whatever their format or the order of their rows."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import name_values
from rlmem.data.keys import is_id_name

_NAMED_AS_COPY = re.compile(r"(?i)copy|kopie|copie|backup|\(\d+\)")
MANY = 10


def refuse_copies(data: pd.DataFrame, sizes: Mapping[Path, int], named: bool, ids: Collection[str]) -> dict[str, str]:
    """Returns a doubt where two people may have given the same answers, and only the files' names tell them apart."""
    files, counts = list(sizes), np.array(list(sizes.values()))
    starts = np.cumsum(counts) - counts
    hashable = data.astype({name: str for name, values in data.items() if values.dtype == object})
    hashes = pd.util.hash_pandas_object(hashable, index=False).to_numpy()
    # Each distinct row belongs to the longest file that has it, and among equals to the first.
    by_length = np.argsort(-counts, kind="stable")
    rank, distinct = np.argsort(by_length), pd.factorize(hashes)[0]
    owner = np.full(distinct.max() + 1, len(files))
    np.minimum.at(owner, distinct, np.repeat(rank, counts))
    borrowed = np.maximum.reduceat(owner[distinct], starts) < rank
    twins = pd.factorize(np.add.reduceat(hashes, starts))[0]
    has_ids = any(is_id_name(name) or name.casefold() in ids for name in data)
    doubts = {}
    for number in np.flatnonzero(borrowed):
        file, twin = files[number], files[np.argmax(twins == twins[number])]
        other = twin if twin != file else files[by_length[owner[distinct[starts[number]]]]]
        # Two people can give the same answers, but not with the same times.
        numbers = data[starts[number] : starts[number] + counts[number]].select_dtypes("number")
        certain = _NAMED_AS_COPY.search(file.name + other.name) or (numbers.diff().nunique() >= MANY).any()
        if twin != file and (certain or has_ids or not named):
            raise RlmemError(f"{other} and {file} are copies, so their rows would count twice. Leave one out.")
        if certain and (has_ids or counts[number] > 2 * MANY):
            raise RlmemError(f"The rows of {file} are also in {other}, and would count twice. Leave one out.")
        if twin != file:
            doubts["(copies)"] = f"Two files have the same content: {name_values('file', [other.name, file.name])}."
    return doubts
