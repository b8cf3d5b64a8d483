"""What happens to an error in a part of a study: in a run it ends that step, and a check collects them all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rlmem.core.errors import RlmemError


class LocatedError(RlmemError):
    """An error that already names its part of the study file."""


class BlockedError(Exception):
    """A check cannot look at this part, because one that it needs failed or awaits a fit."""


class Problems:
    def __init__(self, collect: bool = False) -> None:
        self.collect = collect
        self.found: dict[tuple[str, str], None] = {}
        self.blocked: dict[str, None] = {}
        self._lost_columns: set[str] = set()

    def add(self, place: str, message: str) -> None:
        if not self.collect:
            raise LocatedError(f"{place}: {message}" if place else message) from None
        # A column that an earlier problem kept from being made is no problem of its own.
        if not any(f'column "{column}"' in message for column in self._lost_columns):
            self.found[place, message] = None

    @contextmanager
    def at(self, place: str, makes: Iterable[str] = ()) -> Iterator[None]:
        """Run one part, which `makes` some columns. When collecting, a failure only skips the rest of the block."""
        try:
            yield
            return
        except LocatedError:
            raise
        except BlockedError:
            self.blocked[place] = None
        except RlmemError as error:
            self.add(place, str(error))
        self._lost_columns.update(makes)


def failure_text(error: Exception) -> str:
    """Why a step failed, for a run that goes on without it."""
    cause = error.__context__
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt):  # compiled code turns it into other errors, and it is no failed fit
            raise cause
        cause = cause.__context__
    return str(error) if isinstance(error, RlmemError) else f"{type(error).__name__}: {error}"
