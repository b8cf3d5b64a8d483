"""The samples that a test of location compares, worked out from its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.array_types import Floats, Integers
from rlmem.core.columns import complete_rows
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.participants import Participant, Repeats, find_repeats, require_participant
from rlmem.core.wording import count, label, name_values, quoted
from rlmem.formula.variables import group_codes, usable_rows


@dataclass(frozen=True)
class Samples:
    """What a test of location compares: one sample, two paired ones or several independent ones.

    `names` are those of columns, or else levels of `group`.
    """

    names: list[str]
    values: list[Floats]
    paired: bool
    description: str
    notes: list[str]
    group: str | None = None
    participant: str | None = None
    measure: str | None = None  # the column that is compared between the levels of `group`

    @property
    def term(self) -> str:
        return " - ".join(self.names)

    @property
    def scores(self) -> Floats:
        """The single sample, or the paired differences."""
        return self.values[0] - self.values[1] if self.paired else self.values[0]

    @property
    def independent(self) -> bool:
        return len(self.values) > 1 and not self.paired

    @property
    def n(self) -> int:
        return sum(map(len, self.values)) if self.independent else len(self.scores)


def check_design(columns: Names, group: str | None, levels: Sequence | None, participant: Participant) -> None:
    require_participant(participant)
    if not 1 <= len(as_list(columns)) <= (2 if group is None else 1):
        raise RlmemError("columns: name one column, or two paired columns and no group.")
    require_distinct([*as_list(columns), *as_list(group), *as_list(participant or None)])
    if levels is None:
        return
    if group is None:
        raise RlmemError("levels: these are values of a grouping column, so name that column as group.")
    _require_several(group, [label(level) for level in as_list(levels)])


def _require_several(group: str, levels: list[str]) -> None:
    if len(levels) < 2 or len(set(levels)) < len(levels):
        raise RlmemError(f"group: a comparison needs two or more different levels, not {name_values(group, levels)}.")


def take_samples(
    data: pd.DataFrame, columns: Names, group: str | None, levels: Sequence | None, stated: Participant
) -> Samples:
    """Work out the design of a test of location from its arguments. See `t_test`."""
    names = as_list(columns)
    repeats = _unstated_repeats(data, names, group, levels) if stated is None else None
    participant = repeats.column if repeats else stated or None
    rows, notes = usable_rows(data, names, [name for name in (group, participant) if name is not None])
    notes += repeats.notes if repeats else []
    averaged = "" if participant is None else f', averaged within each "{participant}"'
    if group is None:
        means = rows if participant is None else rows.groupby(group_codes(rows[participant])[0])[names].mean()
        description = quoted(names, " against ") + averaged
        values = [means[name].to_numpy() for name in names]
        return Samples([str(name) for name in names], values, len(names) == 2, description, notes, None, participant)

    codes, chosen = _choose_levels(rows[group], group, levels, notes)
    rows, codes = rows[codes >= 0], codes[codes >= 0]
    description = f'"{names[0]}" by "{group}"{averaged}'
    if participant is None:
        values = [rows[names[0]].to_numpy()[codes == code] for code in range(len(chosen))]
        return Samples(chosen, values, False, description, notes, group, participant, names[0])
    people, ids = group_codes(rows[participant])
    cells = rows[names[0]].groupby([people, codes]).mean().unstack().to_numpy()
    conditions = np.isfinite(cells).sum(axis=1)
    if conditions.max() == 1:
        values = [column[np.isfinite(column)] for column in cells.T]
        return Samples(chosen, values, False, description, notes, group, participant, names[0])
    whole = conditions == len(chosen)
    if whole.mean() < 0.5 or len(chosen) > 2:
        repeated = name_values(participant, (ids[index] for index in np.flatnonzero(conditions > 1)))
        raise RlmemError(
            f'More than one level of "{group}" occurs for {repeated}, but the design is not one of pairs. '
            "Correct the groups, choose two levels that most participants have, or fit a mixed model."
        )
    if not whole.all():
        lacking = name_values(participant, (ids[index] for index in np.flatnonzero(~whole)))
        notes.append(f'Dropped {count(int((~whole).sum()), "participant")} with one level of "{group}": {lacking}.')
    return Samples(chosen, list(cells[whole].T), True, description, notes, group, participant, names[0])


def _unstated_repeats(
    data: pd.DataFrame, names: list[str], group: str | None, levels: Sequence | None
) -> Repeats | None:
    used = complete_rows(data, [*names, *as_list(group)])[0]
    if levels is not None:
        used &= data[group].map(label).isin([label(level) for level in as_list(levels)]).to_numpy()
    repeats = find_repeats(data, None, used)
    if repeats is None or repeats.column in (group, *names):
        return None
    if repeats.guessed and group is not None and data[group][used].groupby(repeats.person).nunique().max() > 1:
        # The numbering may start afresh in each group, and then the pairs would be of strangers.
        raise RlmemError(
            f'The same values of "{repeats.column}" occur in several levels of "{group}". If they are the same people, '
            f'add participant="{repeats.column}" to pair them. If each row is another person, set participant to false.'
        )
    return repeats


def _choose_levels(
    values: pd.Series, group: str, levels: Sequence | None, notes: list[str]
) -> tuple[Integers, list[str]]:
    """Codes in the order of `levels`, with -1 for rows of other levels."""
    codes, found = group_codes(values)
    present = [label(level) for level in found]
    chosen = present if levels is None else [label(level) for level in as_list(levels)]
    for level in as_list(levels):
        require_choice("levels", label(level), present)
    _require_several(group, chosen)
    position = {level: index for index, level in enumerate(chosen)}
    codes = np.array([position.get(level, -1) for level in present])[codes]
    if (codes < 0).any():
        notes.append(f'Left out {count(int((codes < 0).sum()), "row")} with other levels of "{group}".')
    return codes, chosen
