"""Counting trials in a task whose hidden mean jumps now and then."""

import pandas as pd


def vaghi(trials: pd.DataFrame) -> pd.DataFrame:
    """`change` is 1 on a change point and on a block's first trial."""
    trials = trials.sort_values(["sub", "trial"])
    return trials.assign(since_change=_since(trials.change == 1, trials["sub"]))


def bruckner(trials: pd.DataFrame) -> pd.DataFrame:
    """The files number neither trials nor blocks: rows are in order, and `new_block` is 1 on a block's first."""
    starts = trials.new_block == 1
    return trials.assign(
        block=starts.groupby(trials.subj_num).cumsum(),
        trial=_since(starts, trials.subj_num) + 1,
        since_change=_since(starts | (trials.c_t == 1), trials.subj_num),
    )


def _since(event: pd.Series, participant: pd.Series) -> pd.Series:
    """Trials since the participant's last event: 0 on the event itself."""
    return event.groupby([participant, event.groupby(participant).cumsum()]).cumcount()
