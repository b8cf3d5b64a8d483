"""The plot of a meta-analysis."""

from dataclasses import replace

import pandas as pd

from rlmem.core.result import Result
from rlmem.report.figures.result_plots import coefficients
from rlmem.report.panel import Panel


def forest(fit: Result) -> list[Panel]:
    """Each study's estimate and 95% interval, and below them the pooled ones."""
    rows = pd.concat([fit.details["studies"], fit.details["common_effect"], fit.table], ignore_index=True)
    (panel,) = coefficients(Result(table=rows.assign(term=rows.index.astype(str)), scale=fit.scale))
    names = [*fit.details["studies"].study, "Pooled: these studies", "Pooled: random effects"]
    return [replace(panel, y_ticks=names)]
