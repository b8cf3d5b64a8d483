"""R in a process of its own, kept for later fits: embedded R fails in a thread, prints, and can crash its host.

That process runs this file. It is no `multiprocessing` child, which a worker of the user's own pool could not start.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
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
    jacobian = if (linear) unlist(model@Jac_list) else numeric(),
    parameter_covariance = if (linear) model@vcov_varpar else numeric(),
    said = as.character(said), has_hessian = as.numeric(linear || !is.null(model@optinfo$derivs)),
    versions = sprintf("lme4 %s in R %s", packageVersion("lme4"), getRversion())
  )
}
"""


_one_at_a_time = threading.Lock()
# By the ID of the process that started it, since a forked worker must not share its parent's pipes.
_servers: dict[int, subprocess.Popen] = {}


def ask(arguments: tuple) -> dict[str, Any]:
    """`fit_in_r` in the other process. Raises `EOFError` or `OSError` if that dies."""
    with _one_at_a_time:
        if os.getpid() not in _servers:
            pipe, command = subprocess.PIPE, [sys.executable, "-P", __file__]
            _servers[os.getpid()] = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
            )
        server = _servers[os.getpid()]
        assert server.stdin and server.stdout
        try:
            pickle.dump(arguments, server.stdin)
            server.stdin.flush()
            return pickle.load(server.stdout)
        except BaseException:
            _stop()  # after Ctrl-C too, or the next fit would get this one's answer
            raise


@atexit.register
def _stop() -> None:
    if server := _servers.pop(os.getpid(), None):
        server.kill()
        server.communicate()


def _serve() -> None:
    """Answer until the pipe closes. Whatever R prints goes nowhere."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        pickle.dump(fit_in_r(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


@cache
def _start() -> tuple[Any, Any]:
    """Start R, which needs no activated environment."""
    beside_python = Path(sys.prefix, "lib", "R")
    if beside_python.is_dir():
        os.environ.setdefault("R_HOME", str(beside_python))
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    from pymer4 import tidystats
    from rpy2 import robjects

    return tidystats, robjects


def fit_in_r(
    formula: str,
    columns: dict[str, np.ndarray],
    groups: list[str],
    function: str,
    arguments: dict[str, str],
    control: str,
) -> dict[str, Any]:
    """lme4's answer as flat arrays in R's column-major order, or `{"absent": why}`, or `{"failed": why}`."""
    try:
        tidystats, robjects = _start()
    except Exception as error:
        return {"absent": f"{type(error).__name__}: {error}"}
    r, vectors = robjects.r, {name: np.ascontiguousarray(column, dtype=float) for name, column in columns.items()}
    frame = robjects.DataFrame({name: robjects.FloatVector(vector) for name, vector in vectors.items()})
    # rlmem has checked that the model is identified. lme4 2.0 skips the Hessian of a large fit unless asked for it.
    usual = 'optimizer = "bobyqa", optCtrl = list(maxfun = 1e6), calc.derivs = TRUE, check.nobs.vs.nRE = "ignore"'
    code = arguments | {"control": f"lme4::{function}Control({', '.join(filter(None, [usual, control]))})"}
    weights = {"weights": robjects.FloatVector(vectors["weights"])} if "weights" in vectors else {}
    try:
        model = getattr(tidystats, function)(
            formula, frame, **weights, **{name: r(text) for name, text in code.items()}
        )
        answer = r(_READ_FIT)(model, robjects.StrVector(groups))
    except robjects.rinterface.embedded.RRuntimeError as error:
        return {"failed": str(error).rpartition(" : ")[2].strip()}
    return {str(name): np.array(list(part)) for name, part in zip(answer.names, answer, strict=True)}


if __name__ == "__main__":
    _serve()
