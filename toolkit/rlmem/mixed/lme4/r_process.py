"""The part of `engine="lme4"` that runs beside R, in a process of its own. Only numbers come in and go out."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

# pymer4's model classes ignore `control` and `REML`, so its plain functions do the fitting and this reads the result.
_READ_FIT = """
function(model, groups) {
  said <- character()
  covariance <- withCallingHandlers(as.matrix(vcov(model)), warning = function(w) {
    said <<- c(said, conditionMessage(w))
    invokeRestart("muffleWarning")
  })
  checks <- model@optinfo$conv
  if (checks$opt != 0) said <- c(said, model@optinfo$message)
  said <- c(said, grep("boundary (singular)", unlist(checks$lme4$messages), fixed = TRUE, invert = TRUE, value = TRUE))
  modes <- lme4::ranef(model, condVar = TRUE)[groups]
  linear <- inherits(model, "lmerModLmerTest")
  list(
    coefficients = lme4::fixef(model), covariance = covariance, loglik = as.numeric(logLik(model)),
    sigma = sigma(model), singular = as.numeric(lme4::isSingular(model)),
    random = unlist(lme4::VarCorr(model)[groups]),
    effects = as.numeric(unlist(modes)), effect_covariances = unlist(lapply(modes, attr, "postVar")),
    jacobian = if (linear) unlist(model@Jac_list) else 0, parameter_covariance = if (linear) model@vcov_varpar else 0,
    said = as.character(said), has_hessian = as.numeric(linear || !is.null(model@optinfo$derivs)),
    versions = sprintf("lme4 %s in R %s", packageVersion("lme4"), getRversion())
  )
}
"""


@cache
def _start() -> tuple[Any, Any]:
    """Start R. It needs no activated environment, and whatever it prints goes nowhere."""
    beside_python = Path(sys.prefix, "lib", "R")
    if beside_python.is_dir():
        os.environ.setdefault("R_HOME", str(beside_python))
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    from pymer4 import tidystats
    from rpy2 import robjects

    return tidystats, robjects


def fit_in_r(formula: str, columns: dict[str, np.ndarray], groups: list[str], settings: dict) -> dict[str, Any]:
    """lme4's answer as flat arrays in R's column-major order, or `{"absent": why}`, or `{"failed": why}`."""
    try:
        tidystats, robjects = _start()
    except Exception as error:
        return {"absent": f"{type(error).__name__}: {error}"}
    r, vectors = robjects.r, {name: np.ascontiguousarray(column, dtype=float) for name, column in columns.items()}
    frame = robjects.DataFrame({name: robjects.FloatVector(vector) for name, vector in vectors.items()})
    # rlmem has checked that the model is identified. lme4 2.0 skips the Hessian of a large fit unless asked for it.
    control = 'optimizer = "bobyqa", optCtrl = list(maxfun = 1e6), calc.derivs = TRUE, check.nobs.vs.nRE = "ignore"'
    try:
        if settings["family"] == "gaussian":
            model = tidystats.lmer(formula, frame, REML=settings["reml"], control=r(f"lme4::lmerControl({control})"))
        else:
            model = tidystats.glmer(
                formula,
                frame,
                family=r[settings["family"]](settings["link"]),
                nAGQ=settings["quadrature"],
                control=r(f"lme4::glmerControl({control}, tolPwrss = 1e-12)"),
            )
        answer = r(_READ_FIT)(model, robjects.StrVector(groups))
    except robjects.rinterface.embedded.RRuntimeError as error:
        return {"failed": str(error).rpartition(" : ")[2].strip()}
    return {str(name): np.array(list(part)) for name, part in zip(answer.names, answer, strict=True)}
