"""Values that look like a code for "no response", and would be analysed as a time, a rating, an age or an answer."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.id_names import names_people, words_of
from rlmem.core.suspects import Suspect, with_suspects
from rlmem.data.formats.cell_types import is_numeral
from rlmem.data.keys import is_id_name

# Names are matched as lower-case words.
_TIME = re.compile(r"\b(rts?|latency|(reaction|response|resp|decision|choice) ?times?)\b")
_AGE = re.compile(r"\b(age|alter|edad|leeftijd)\b")
_RATING = re.compile(r"\b(ratings?|rated|conf|confidence|likert|slider|vas|sure|certainty|vividness|liking)\b")
_ANSWER = re.compile(r"\b(resp|responses?|choices?|chosen|keys?|answers?|button|action)\b")
_ACCURACY = re.compile(r"\b(cor|corr|correct|acc|accuracy|hit)$")
_RESPONSE = re.compile("|".join(f"(?:{kind.pattern})$" for kind in (_TIME, _RATING, _ANSWER, _ACCURACY)))
_PLANNED = re.compile(r"\b(cor|corr|correct|best|optimal|forced|free|max|min|prev|previous|last|next|lag) .")
# These can be negative, or 0, by right.
_DERIVED = re.compile(r"\b(z|c|log|ln|diff\w*|delta|cent\w+|scaled|std|resid\w*|change|effect|group|bin|sd|se|cat)\b")
_NO_RESPONSE = re.compile(
    r"(?i)\W*(none|n\W?a|nan|null|nil|undefined|miss(ed|ing)?|time[dsz]?\W?_?out|too\W?_?(slow|late)|nr|omit\w*"
    r"|no\W?_?(resp\w*|answer|choice|key|press)|not\W?_?(answered|given|available)|skip(ped)?|unanswered)\W*"
    r"|\?+|\."
)
_LARGE = (77, 88, 97, 98, 99, 666, 777, 888, 997, 998, 999, 7777, 8888, 9998, 9999, 99999, 999999)
USUAL_CODES = (-9, *_LARGE, *(-code for code in _LARGE))
MOST_CODES = 3
MOST_STEPS = 12  # of a rating scale
FAR = 5  # how many times further out than every other value a code must lie
RARE = 0.03  # of the rows: fewer -1s than this among 0s and 1s are no third outcome
MOST_MISSED = 0.25  # of the rows: a value that goes with more blanks than this marks a condition
SAME_ROWS = 0.9  # the share of either's rows that two columns must have in common
LEAST_ROWS = 3  # on fewer, an ordinary value could meet a blank by chance


def names_response(name: str) -> bool:
    """Whether a column is named for something that a person did: an answer, its time or accuracy, or a rating."""
    words = words_of(name)
    return bool(_RESPONSE.search(words)) and not _PLANNED.search(words)


def suspect_codes(name: str, values: pd.Series) -> list[str | float]:
    """The values of a column that seem to stand for "no value"."""
    if is_id_name(name) or names_people(name) or values.dtype.kind in "bmM":
        return []
    words = words_of(name)
    if values.dtype.kind in "iuf":
        return list(_number_codes("" if _DERIVED.search(words) else words, values.to_numpy(float, na_value=np.nan)))
    is_measure = any(kind.search(words) for kind in (_TIME, _AGE, _RATING))
    if not (is_measure or _ANSWER.search(words) or values[:100].astype(str).str.fullmatch(r"[-\d.]+").any()):
        return []
    texts = values.dropna().astype(str).value_counts()
    labels = [text for text in texts.index if not is_numeral(text)]
    mostly_numbers = len(texts) - len(labels) >= 2 and len(labels) <= MOST_CODES
    if is_measure and mostly_numbers:
        return list(labels)
    if mostly_numbers or _ANSWER.search(words) or (is_measure and len(labels) <= MOST_STEPS):
        # "None" can be the lowest step of a scale.
        steps = ["none"] if is_measure else []
        return [text for text in labels if _NO_RESPONSE.fullmatch(text) and text.lower() not in steps]
    return []


def _number_codes(words: str, values: np.ndarray) -> list[float]:
    is_time, is_age, is_rating = (bool(kind.search(words)) for kind in (_TIME, _AGE, _RATING))
    named = is_time or is_age or is_rating
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not (named or ends[0] == -1 or np.isin(ends, USUAL_CODES).any()):
        return []
    if is_time and ends[0] > 0 and ends[1] < min(_LARGE):  # in seconds, which are slow to sort
        return []
    values, times = np.unique(values[np.isfinite(values)], return_counts=True)
    whole, times = values[np.trunc(values) == values], times[np.trunc(values) == values]
    usual = list(whole[np.isin(whole, USUAL_CODES)])
    rest = values[~np.isin(values, usual)] if usual else values
    if not len(rest) or rest.min() == rest.max():
        return []
    low, high = rest.min(), rest.max()
    reach = max(abs(low), abs(high))
    is_scale = len(whole) <= MOST_STEPS + MOST_CODES and len(whole) == len(values)
    codes = [value for value in usual if abs(value) > FAR * reach or (-value in _LARGE and low >= 0)]
    if named:
        codes += [value for value in usual if value < FAR * min(low, 0)]
    if is_age:
        codes += [value for value in usual if value > high + 10]
    if named:
        negative = rest[rest < 0]
        # A scale from -2 to 2, or a time that was centred, has its mirror image above 0.
        one_sided = len(negative) <= MOST_CODES and np.isin(negative, whole).all()
        if len(negative) and one_sided and (not is_rating or high > 2 * -low or -low > 2 * high):
            codes += list(negative) if len(rest) > 3 or low != -high else []
    if (is_time or is_age) and 0 in whole and len(positive := rest[rest > 0]) > 1:
        # A gap tells a 0 for no response from the first step of a count.
        codes += [0.0] if is_time or positive[0] > 2 else []
    if is_time and len(whole) > MOST_STEPS:
        peak = np.sort(times[~np.isin(whole, [*usual, *codes])])[-1:].sum()
        codes += [value for value in usual if value >= 999 and times[whole == value][0] > 2 * peak + 2]
    if is_scale and (steps := rest[(rest >= 0) & (rest != 9)]).size >= 3 and (np.diff(steps) <= 2).all():
        codes += [9.0] if is_rating and 9 in whole and steps[-1] <= 7 else []
        codes += [-1.0] if -1 in whole and low == -1 and steps[0] == 1 and (np.diff(steps) == 1).all() else []
    if np.array_equal(rest, [-1, 0, 1]):
        below, *others = times[np.isin(whole, rest)]
        codes += [-1.0] if below < min(others) and (_ACCURACY.search(words) or below < RARE * times.sum()) else []
    return sorted(map(float, set(codes)))


def _codes_beside_gaps(name: str, data: pd.DataFrame, known: Mapping[str, list[str | float]]) -> list[float]:
    """Values outside all others of a column, on just the rows where another column is blank or has a `known` code.

    One that does not look like a code, as 0 or a deadline does not, counts only between two columns of responses.
    """
    if is_id_name(name) or names_people(name) or data[name].dtype.kind not in "iuf":
        return []
    values, responds = data[name].to_numpy(float, na_value=np.nan), names_response(name)

    def lacks(other: str, rows: Flags) -> int:
        cells = data[other][rows]
        return int((cells.isna() | cells.isin(known.get(other, []))).sum())

    found: list[float] = []
    for codes, usual in _outermost(values, responds):
        rows = np.isin(values, codes)
        if not (1 if usual else LEAST_ROWS) <= rows.sum() <= MOST_MISSED * len(rows):
            continue
        for other in (other for other in data if other != name and (usual or names_response(other))):
            both = lacks(other, rows)
            if both >= SAME_ROWS * rows.sum() and both >= SAME_ROWS * lacks(other, ~np.isnan(values)):
                found += codes
                break
    return found


def _outermost(values: Floats, responds: bool) -> Iterator[tuple[list[float], bool]]:
    """The whole numbers at each end of a column that varies without them, and whether they look like codes."""
    low, high = float(np.fmin.reduce(values, initial=np.inf)), float(np.fmax.reduce(values, initial=-np.inf))
    for end in (low, high):
        telling = end < 0 or end in (9, *_LARGE)
        if not (end.is_integer() and (telling or responds)):
            continue
        negative = pd.unique(values[values < 0]).tolist() if end == low else []
        several = 0 < len(negative) <= MOST_CODES and high != -low and all(x.is_integer() for x in negative)
        codes = negative if several else [end]
        rest = values[~np.isin(values, codes) & ~np.isnan(values)]
        if len(rest) and rest.min() < rest.max():
            # The last step of a count or of a signed scale lies next to its neighbour.
            usual = telling and (-1 in codes or np.abs(rest - end).min() > 1)
            if usual or responds:
                yield codes, bool(usual)


def screened(data: pd.DataFrame, columns: Iterable[str], as_written: Collection[str]) -> pd.DataFrame:
    """The table, with the suspects in `columns` marked on it. Those `as_written`, in lower case, have none."""
    codes = {name: suspect_codes(name, data[name]) for name in columns if name.casefold() not in as_written}
    further = {name: _codes_beside_gaps(name, data, codes) for name in codes}
    codes |= {name: list(dict.fromkeys([*codes[name], *sorted(found)])) for name, found in further.items()}
    return with_suspects(data, {name: Suspect(name, found, found) for name, found in codes.items() if found})
