"""The steps of a run that failed. The run goes on past them, so that one mistake does not cost the finished fits."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.problems import failure_text
from rlmem.core.result import Result
from rlmem.pipeline.steps import Step, Work
from rlmem.report.document import FAILED
from rlmem.report.report import UnfinishedError
from rlmem.study.loading import LoadedStudy


class Failures:
    def __init__(self) -> None:
        self.errors: list[Exception] = []
        self.results: dict[str, Result] = {}
        self._origins: dict[str, Step] = {}

    def make(self, step: Step, study: LoadedStudy) -> None:
        """Make the step, unless it needs one that failed."""
        origins = [self._origins[name] for name in step.needs if name in self._origins]
        if origins:
            origin = self._origins[step.name] = origins[0]
            self.results[step.name] = _failed(
                f"{step.place}: not computed, as it needs {origin.place}.",
                f'This was not computed, as it needs "{origin.name}", which failed.',
            )
            return
        work = study.work
        with self.attempt(step.name, work), work.problems.at(step.place):
            work.made[step.name] = study.earlier.make(step, study.graph, work)
        if step.name in self.results:
            self._origins[step.name] = step

    @contextmanager
    def attempt(self, name: str, work: Work) -> Iterator[None]:
        """Until something has been computed there is nothing to lose, and an error stops the run at once."""
        try:
            yield
        except Exception as error:
            text = failure_text(error)
            if all(made.result is None for made in work.made.values()):
                raise
            self.errors.append(error)
            self.results[name] = _failed(text, "This failed.")

    def raise_unexpected(self, unfinished: UnfinishedError) -> None:
        """An error that is no fault of the user's keeps its traceback."""
        for error in self.errors:
            if not isinstance(error, RlmemError):
                error.add_note(unfinished.outcome)
                raise error from error.__cause__


def _failed(failure: str, note: str) -> Result:
    """Only the note goes on the page: an error may quote IDs, cells or folders."""
    return Result(kind=FAILED, table=pd.DataFrame(), summary={"failure": failure}, notes=(note,))
