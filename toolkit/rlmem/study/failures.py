"""A run that goes on past a failed step, so that one mistake does not cost the finished fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.report.document import Entry
from rlmem.report.report import UnfinishedError
from rlmem.study.file.schema import FigureSpec
from rlmem.study.graph import Made, Steps
from rlmem.study.problems import failure_text


class Run(Steps):
    """A step either succeeds whole or fails, and whatever needs a failed step fails with it."""

    @cached_property
    def errors(self) -> dict[str, Exception]:
        """By step. Those that needed a failed step come after it, and share its error."""
        return {}

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Until something has been computed there is nothing to lose, and an error stops the run at once."""
        try:
            yield
        except Exception as error:
            failure_text(error)  # raises a Ctrl-C in disguise
            if not self.results:
                raise
            self.errors.setdefault(name, error)

    def can_draw(self, figure: FigureSpec) -> bool:
        needed = (plot.arguments.get(key) for plot in figure.panels for key in ("data", "fit"))
        return not any(str(name).partition(".")[0] in self.errors for name in needed if name)

    def failed_entry(self, name: str, title: str) -> Entry:
        """Only the note goes on the page: an error may quote IDs, cells or folders."""
        origin = self._origin(name)
        if origin == name:
            failure, note = failure_text(self.errors[name]), "This failed."
        else:
            failure = f"{self.study.address(name)}: not computed, as it needs {self.study.address(origin)}."
            note = f'This was not computed, as it needs "{origin}", which failed.'
        return Entry(title, Result(kind="failed", table=pd.DataFrame(), summary={"failure": failure}, notes=(note,)))

    def raise_unexpected(self, unfinished: UnfinishedError) -> None:
        """An error that is no fault of the user's keeps its traceback."""
        for error in self.errors.values():
            if not isinstance(error, RlmemError):
                error.add_note(unfinished.outcome)
                raise error from error.__cause__

    def _origin(self, name: str) -> str:
        return next(step for step, error in self.errors.items() if error is self.errors[name])

    def _once(self, name: str, store: dict[str, Made], make: Callable[[str], Made]) -> Made:
        if name in self.errors:
            raise self.errors[name]
        depth, is_open = len(self._open), name in self._open
        try:
            return super()._once(name, store, make)
        except Exception as error:
            del self._open[depth:]
            if not is_open:  # in a circle of steps, the error gets its place on the way back
                self.errors[name] = error
            raise
