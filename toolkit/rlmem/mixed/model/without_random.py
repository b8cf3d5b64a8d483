"""A regression as a model with no random terms, which whatever serves mixed models can then serve too."""

from dataclasses import dataclass, fields

import pandas as pd

from rlmem.formula.terms import Formula
from rlmem.mixed.model.model import Model, specify
from rlmem.mixed.model.settings import Settings


@dataclass(frozen=True, kw_only=True)
class RegressionSettings(Settings):
    """`participant` is the column within which rows repeat, if they do. `errors` is as in `regression`."""

    errors: str
    participant: str | None = None

    def _check_random_terms(self, formula: Formula) -> None:
        """`regression` has refused any."""

    @property
    def further_columns(self) -> list[str]:
        return [] if self.participant is None else [self.participant]


class RegressionModel(Model):
    settings: RegressionSettings

    @property
    def tests(self) -> str:
        if self.settings.participant is not None:
            return f'''t tests with errors clustered by "{self.settings.participant}" (CR2) and Satterthwaite's df'''
        if self.family.dispersions:
            return "t tests with HC3 errors" if self.settings.errors == "hc3" else "t tests"
        if self.is_classic or self.family.has_row_noise:
            return "Wald z tests"
        return "t tests with errors scaled by the estimated dispersion (quasi-likelihood)"


def specify_regression(settings: RegressionSettings, data: pd.DataFrame) -> RegressionModel:
    model = specify(settings, data)
    return RegressionModel(**{field.name: getattr(model, field.name) for field in fields(model)})
